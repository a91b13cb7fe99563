"""The jobs of a review. Each opens it afresh, since a colleague or a rerun may have changed it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from CovidScreenLib.cohort.review import Review, StaleOverview, open_review
from CovidScreenLib.cohort.review_cases import RefusedCase, ReviewCase, batch_cases
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.gui.jobs.scans import data_of, grid_of, on_volume, scan_of
from CovidScreenLib.gui.protocol.contents import Address, Case, Listing, Mark, Measured, Opened, Row, Saved
from CovidScreenLib.gui.protocol.requests import CorrectCase, ListCases, MarkCase, OpenCase
from CovidScreenLib.scans.file_kinds import is_dicom_file
from CovidScreenLib.storage.batch_index import is_batch_output
from CovidScreenLib.storage.results import findings_as_json, read_masks


def list_cases(request: ListCases, progress: Progress) -> Listing:
    progress(0, "Reading the results")
    folder, review = Path(request.folder).resolve(), _open(request.folder, request.scans)
    rows = list(map(_row, review.cases()))
    if is_batch_output(folder):
        rows += [_refused_row(case) for case in batch_cases(folder) if isinstance(case, RefusedCase)]
    scans, batch = str(review.scans) if review.scans else None, str(review.folder) if review.is_batch else None
    return Listing(str(folder), scans, batch, rows)


def open_case(request: OpenCase, progress: Progress) -> Opened:
    review = _open(request.folder, request.scans)
    case = review.case(request.name) if request.name else review.next_case() or next(iter(review.cases()), None)
    if case is None:
        raise Refusal(f"{request.folder} has no result to open.")
    result = review.load(case.name, progress)
    address = Address(request.folder, str(review.scans), case.name, case.revision)
    whole = Case(data_of(result.scan), result.masks, findings_as_json(result))
    return Opened(address, whole, _row(case), case.priority.place_lps_mm)


def correct(request: CorrectCase, progress: Progress) -> tuple[Saved, Measured]:
    address, volume = request.address, request.case.volume
    review = _open(address.folder, address.scans)
    masks = {name: grid_of(volume).image(getattr(request.case.masks, name)) for name in request.corrected}
    case, trouble = _changed(
        review, address, lambda: review.correct(address.name, **masks, seen=address.revision, progress=progress)
    )
    scan = scan_of(volume)
    stored = read_masks(case.folder, scan).map(lambda labels: on_volume(labels, scan, volume))
    measured = Measured(findings_as_json(case.findings), stored)
    return Saved(replace(address, revision=case.revision), _row(case), trouble), measured


def mark(request: MarkCase, progress: Progress) -> Saved:
    progress(0.5, "Saving")
    address, review = request.address, _open(request.address.folder, request.address.scans)
    changes = {
        Mark.ACCEPT: lambda: review.accept(address.name, request.note, address.revision),
        Mark.REJECT: lambda: review.reject(address.name, request.note, address.revision),
        Mark.NONE: lambda: review.unmark(address.name),
    }
    case, trouble = _changed(review, address, changes[request.mark])
    return Saved(address, _row(case), trouble)


def _open(folder: str, scans: str | None) -> Review:
    """A file dialog cannot choose a folder, so one slice stands for its series."""
    path = Path(scans) if scans else None
    return open_review(folder, path.parent if path and path.is_file() and is_dicom_file(path) else path)


def _changed(review: Review, address: Address, change: Callable[[], ReviewCase]) -> tuple[ReviewCase, str]:
    try:
        return change(), ""
    except StaleOverview as stale:
        return review.case(address.name), str(stale)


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
    }


def _refused_row(case: RefusedCase) -> Row:
    unmeasured = dict.fromkeys(("grade", "right_percent", "left_percent"))
    return {"case": case.name, "status": "refused", "reason": case.reason, **unmeasured}
