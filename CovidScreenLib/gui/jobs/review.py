"""The jobs of a review. Each opens it afresh, since a colleague or a rerun may have changed it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from CovidScreenLib.cohort.review import Review, StaleOverview, open_review
from CovidScreenLib.cohort.review_cases import RefusedCase, ReviewCase, batch_cases
from CovidScreenLib.core.notices import Audience, Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.gui.jobs.analysis import correction_of
from CovidScreenLib.gui.jobs.scans import data_of, grid_of, on_volume, scan_of
from CovidScreenLib.gui.protocol.contents import Address, Listing, Mark, Opened, Row, SavedCase, SceneCase, VolumeData
from CovidScreenLib.gui.protocol.requests import (
    AssessCase,
    CorrectCase,
    ListCases,
    MarkCase,
    OpenCase,
    UndoStep,
    UpdateTables,
)
from CovidScreenLib.scans.file_kinds import is_dicom_file
from CovidScreenLib.scans.scan import regrid
from CovidScreenLib.storage.batch_index import is_batch_output
from CovidScreenLib.storage.results import findings_as_json, read_masks


def list_cases(request: ListCases, progress: Progress) -> Listing:
    progress(0, "Reading the results")
    folder, review = Path(request.folder).resolve(), _open(request.folder, request.scans)
    rows, lost = list(map(_row, review.cases())), 0
    if is_batch_output(folder):
        rows += [_refused_row(case) for case in batch_cases(folder) if isinstance(case, RefusedCase)]
        lost = len(review.lost())
    scans, batch = str(review.scans) if review.scans else None, str(review.folder) if review.is_batch else None
    return Listing(str(folder), scans, batch, rows, lost)


def update_tables(request: UpdateTables, progress: Progress) -> None:
    progress(0.2, "Drawing the tables and PDFs")
    open_review(request.folder).refresh()


def open_case(request: OpenCase, progress: Progress) -> Opened:
    review = _open(request.folder, request.scans)
    case = review.case(request.name) if request.name else review.next_case() or next(iter(review.cases()), None)
    if case is None:
        raise Refusal("nothing_to_review", "{folder} has no result to open.", folder=Path(request.folder))
    result = review.load(case.name, progress)
    address = Address(request.folder, str(review.scans), case.name, case.revision)
    whole = SceneCase(data_of(result.scan), result.masks, findings_as_json(result))
    return Opened(address, whole, _row(case), case.priority.place_lps_mm)


def correct(request: CorrectCase, progress: Progress) -> SavedCase:
    address, volume = request.address, request.case.volume
    grid = scan_of(volume).grid
    masks = {name: regrid(request.case.masks[name], grid_of(volume), grid) for name in request.corrected}
    correction = correction_of(masks, request.told)
    return _step(
        address,
        request.reader,
        lambda review: review.apply(address.name, correction, seen=address.revision, progress=progress),
        volume,
    )


def assess(request: AssessCase, progress: Progress) -> SavedCase:
    progress(0.5, "Saving")
    address = request.address
    return _step(
        address, request.reader, lambda review: review.assess(address.name, seen=address.revision, **request.words)
    )


def mark(request: MarkCase, progress: Progress) -> SavedCase:
    progress(0.5, "Saving")
    address, decide = request.address, Review.accept if request.mark == Mark.ACCEPT else Review.reject
    return _step(address, request.reader, lambda review: decide(review, address.name, request.note, address.revision))


def undo(request: UndoStep, progress: Progress) -> SavedCase:
    progress(0.5, "Undoing")
    address = request.address
    return _step(
        address, request.reader, lambda review: review.undo(address.name, seen=address.revision), request.volume
    )


def _open(folder: str, scans: str | None, reader: str | None = None) -> Review:
    """A file dialog cannot choose a folder, so one slice stands for its series."""
    path = Path(scans) if scans else None
    return open_review(folder, path.parent if path and path.is_file() and is_dicom_file(path) else path, reader=reader)


def _step(
    address: Address, reader: str, take: Callable[[Review], ReviewCase], volume: VolumeData | None = None
) -> SavedCase:
    """With a `volume`, the answer has the stored masks on it."""
    review, trouble, masks = _open(address.folder, address.scans, reader), "", None
    try:
        case = take(review)
    except StaleOverview as stale:
        case, trouble = review.case(address.name), stale.notice.worded(Audience.PANEL)
    if volume:
        scan = scan_of(volume)
        masks = read_masks(case.folder, scan).map(lambda labels: on_volume(labels, scan, volume))
    return SavedCase(
        replace(address, revision=case.revision), _row(case), trouble, findings_as_json(case.findings), masks
    )


def _row(case: ReviewCase) -> Row:
    return {
        "case": case.name,
        "status": "analysed",
        "grade": case.findings.grade,
        "right_percent": case.findings.involvement_percent["right"],
        "left_percent": case.findings.involvement_percent["left"],
        "reason": case.priority.reason,
        "review": case.state,
        "waits": case.state.waits,
        "note": case.note,
        "reader": case.reader,
        "can_undo": case.can_undo,
    }


def _refused_row(case: RefusedCase) -> Row:
    unmeasured = dict.fromkeys(("grade", "right_percent", "left_percent"))
    return {"case": case.name, "status": "refused", "reason": case.reason, **unmeasured}
