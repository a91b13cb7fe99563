"""Go through finished results, worst first, and accept, reject or correct each. Nothing here knows Slicer."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from CovidScreenLib import api
from CovidScreenLib.analysis.options import MaskSource
from CovidScreenLib.cohort.agreement import AGREEMENT
from CovidScreenLib.cohort.agreement import FORMAT as AGREEMENT_FORMAT
from CovidScreenLib.cohort.corrections import measure_correction, without_opacity_at
from CovidScreenLib.cohort.review_cases import RefusedCase, ReviewCase, case_of, read_case, worst_first
from CovidScreenLib.cohort.rewriting import outputs_in, require_our_masks, rewrite
from CovidScreenLib.cohort.table.contact_sheet import save_preview
from CovidScreenLib.cohort.table.overview import update_overview
from CovidScreenLib.cohort.table.rows import Row, rows_of
from CovidScreenLib.core.files import real_path
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.storage.batch_index import (
    BatchIndex,
    Entry,
    find_scans,
    is_batch_output,
    read_index,
    relative_path,
    scans_not_found,
    write_index,
)
from CovidScreenLib.storage.history import read_mark, remove_mark, write_mark
from CovidScreenLib.storage.lock import WAIT_FOR_A_WRITE_SECONDS, locked
from CovidScreenLib.storage.recognition import is_result_of
from CovidScreenLib.storage.records import read_record, write_record
from CovidScreenLib.storage.results import RESULT
from CovidScreenLib.storage.reviewed_cases import series_of

WAIT_FOR_A_REVIEWER_SECONDS = 30
"""Enough for a colleague's correction to be saved. A batch that is running holds the folder for much longer."""


class StaleOverview(Refusal):
    """The change is saved, but the batch's tables could not follow."""


def open_review(folder: str | Path, scans: str | Path | None = None) -> "Review":
    """Open a batch's output, one result folder, or the cases that disagree in the output of `agree`.

    `scans` is the cohort's folder, if it is no longer where the batch ran; for a result on its own, its scan.
    """
    folder = real_path(folder)
    if is_batch_output(folder):
        return Review(folder, read_index(folder), scans)
    if (folder / AGREEMENT).is_file():
        out, reasons = _disagreements_in(folder / AGREEMENT)
        return Review(out, read_index(out), scans, reasons)
    if not (folder / RESULT).is_file():
        raise Refusal(f"{folder} is not a batch's output, a result folder or the output of agree.")
    index = BatchIndex([])
    with suppress(Refusal):  # It is of no batch, or of one that has not finished.
        index = read_index(folder.parent)
    for entry in index.entries:
        if entry.name == folder.name and not entry.refusal:
            return Review(folder.parent, index, _cohort_of(scans, entry), {entry.name: None})
    return Review(folder, None, scans)


class Review:
    """Every call reads the folder afresh, and every change is saved before it returns."""

    def __init__(
        self,
        folder: Path,
        index: BatchIndex | None,
        scans: str | Path | None,
        chosen: dict[str, str | None] | None = None,
    ) -> None:
        """Use `open_review`. `chosen` limits the cases, and may give each its reason."""
        self.folder, self.is_batch = folder, index is not None
        self.scans = find_scans(folder, index, scans) if index else real_path(scans) if scans else None
        self._chosen = chosen
        self._loaded: dict[str, str] = {}
        if index and scans is not None:
            self._remember_scans()

    def cases(self) -> list[ReviewCase]:
        """Worst first. Of cases that disagree with a reader, the largest disagreement first."""
        if not self.is_batch:
            return [self.case(self.folder.name)]
        entries = {entry.name: entry for entry in self._index().entries}
        chosen = entries if self._chosen is None else self._chosen
        cases = [case_of(self.folder, entries[name]) for name in chosen if name in entries]
        if self._chosen is None:
            return worst_first(cases)
        return [self._with_reason(case) for case in cases if isinstance(case, ReviewCase)]

    def case(self, name: str) -> ReviewCase:
        if not self.is_batch and name == self.folder.name:
            return read_case(self.folder, self.scans.name if self.scans else "")
        case = case_of(self.folder, self._entry(name))
        if isinstance(case, RefusedCase):
            raise Refusal(f"{name} has no result to review. {case.reason}")
        return self._with_reason(case)

    def next_case(self) -> ReviewCase | None:
        return next((case for case in self.cases() if case.state.waits), None)

    def rows(self) -> list[Row]:
        """Of the whole batch, as in cohort.csv."""
        if not self.is_batch:
            return rows_of(self.folder.parent, BatchIndex([]), list(self.cases()))
        index = self._index()
        return rows_of(self.folder, index, [case_of(self.folder, entry) for entry in index.entries])

    def load(self, name: str, progress: Progress = silent) -> api.Result:
        """The stored result with its scan. A later change is refused if someone else has changed the result since."""
        case = self.case(name)
        require_our_masks(case.folder)
        result = api.open_result(case.folder, read_scan(self._scan_of(case), series_of(case.findings), progress))
        self._loaded[name] = case.revision
        return result

    def accept(self, name: str, note: str = "", seen: str | None = None) -> ReviewCase:
        """`seen` is the `revision` that the reviewer looked at."""
        with self._changing(name, seen) as case:
            require_our_masks(case.folder)
            write_mark(case.folder, accepted=True, note=note)
        return self.case(name)

    def reject(self, name: str, note: str = "", seen: str | None = None) -> ReviewCase:
        with self._changing(name, seen) as case:
            write_mark(case.folder, accepted=False, note=note)
        return self.case(name)

    def unmark(self, name: str) -> ReviewCase:
        """A correction stays."""
        with self._changing(name, None) as case:
            remove_mark(case.folder)
        return self.case(name)

    def correct(
        self,
        name: str,
        lungs: MaskSource | None = None,
        opacities: MaskSource | None = None,
        lobes: MaskSource | None = None,
        seen: str | None = None,
        progress: Progress = silent,
    ) -> ReviewCase:
        """Measure the case with these masks in place of its own, and save that as its result."""
        given = {"lungs": lungs, "opacities": opacities, "lobes": lobes}
        changed: dict[str, MaskSource] = {
            mask: Path(own) if isinstance(own, str) else own for mask, own in given.items() if own is not None
        }
        if not changed:
            raise Refusal("A correction needs a mask: lungs, opacities or lobes.")
        self._require_as_seen(self.case(name), seen)
        return self._correct(name, self.load(name, portion(progress, 0, 0.2)), changed, progress)

    def delete_opacity(
        self, name: str, position_lps_mm: Sequence[float], seen: str | None = None, progress: Progress = silent
    ) -> ReviewCase:
        """Correct the case by removing the connected opacity at that point, such as one of `lesions`."""
        self._require_as_seen(self.case(name), seen)
        earlier = self.load(name, portion(progress, 0, 0.2))
        return self._correct(name, earlier, {"opacities": without_opacity_at(earlier, position_lps_mm)}, progress)

    def save(self, name: str, result: api.Result, seen: str | None = None) -> ReviewCase:
        """Make a correction that is already measured the case's result."""
        if not result.edited:
            raise Refusal("These masks were not corrected. Accept the case instead.")
        with self._changing(name, seen, masks=True) as case:
            require_our_masks(case.folder)
            if not is_result_of(result.scan, case.folder, case.findings):
                raise Refusal(f"This correction is of another scan than {name}.")
            read_mark(case.folder)  # Refuses one that cannot be replaced, before anything is.
            record = read_record(self.folder, name) if self.is_batch else None
            rewrite(case.folder, result, record.outputs if record and record.outputs else outputs_in(case.folder))
            write_mark(case.folder, accepted=True, note=case.note)
            if record:
                save_preview(result, self.folder, name)
                write_record(self.folder, name, replace(record, pictured=result.involvement_percent["total"]))
            if name in self._loaded:
                self._loaded[name] = self.case(name).revision
        return self.case(name)

    def _correct(self, name: str, earlier: api.Result, masks: dict[str, MaskSource], progress: Progress) -> ReviewCase:
        case = self.case(name)
        models = [self.folder / path for path in self._index().models] if self.is_batch else []
        scan = self._scan_of(case)
        result = measure_correction(earlier, case.folder, scan, masks, models, portion(progress, 0.2, 0.8))
        progress(0.8, "Saving the correction")
        return self.save(name, result)

    @contextmanager
    def _changing(self, name: str, seen: str | None, masks: bool = False) -> Iterator[ReviewCase]:
        """Locks the batch and then the case, in the order in which a batch does."""
        folder = self.case(name).folder
        with locked(self.folder, WAIT_FOR_A_REVIEWER_SECONDS) if self.is_batch else nullcontext():
            with locked(folder, WAIT_FOR_A_WRITE_SECONDS):
                case = self.case(name)
                self._require_as_seen(case, seen)
                if self.is_batch:  # A batch of 0.1.0 has none yet, and is known only by the table that is replaced.
                    write_index(self.folder, self._index())
                yield case
            if self.is_batch:
                try:
                    update_overview(self._index(), self.folder, masks_changed=masks)
                except Refusal as refusal:
                    raise StaleOverview(f"{name} is saved, but the tables are not up to date. {refusal}") from refusal

    def _require_as_seen(self, case: ReviewCase, seen: str | None) -> None:
        if (seen or self._loaded.get(case.name, case.revision)) != case.revision:
            raise Refusal(f"The result of {case.name} has changed since it was opened. Open it again.")

    def _remember_scans(self) -> None:
        """If the folder is read-only or busy, they are asked for again next time."""
        assert self.scans
        path = relative_path(self.scans, self.folder)
        if path != self._index().scans:
            with suppress(Refusal), locked(self.folder, 0):
                write_index(self.folder, replace(self._index(), scans=path))

    def _index(self) -> BatchIndex:
        return read_index(self.folder)

    def _entry(self, name: str) -> Entry:
        for entry in self._index().entries if self.is_batch else ():
            if entry.name == name:
                return entry
        raise Refusal(f"{self.folder} has no case {name}.")

    def _scan_of(self, case: ReviewCase) -> Path:
        if self.scans is None:
            raise scans_not_found(self.folder)
        return self._entry(case.name).scan_in(self.scans, series_of(case.findings)) if self.is_batch else self.scans

    def _with_reason(self, case: ReviewCase) -> ReviewCase:
        if reason := (self._chosen or {}).get(case.name):
            return replace(case, priority=replace(case.priority, reason=reason))
        return case


def _cohort_of(scans: str | Path | None, entry: Entry) -> str | Path | None:
    """One case of a batch may be given its own scan."""
    parts = Path(entry.scan or entry.input).parts
    if scans is not None and parts and real_path(scans).parts[-len(parts) :] == parts:
        return real_path(scans).parents[len(parts) - 1]
    return scans


def _disagreements_in(path: Path) -> tuple[Path, dict[str, str | None]]:
    """The batch, and why each case is listed."""
    reasons: dict[str, list[str]] = {}
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > AGREEMENT_FORMAT:
            raise Refusal(f"{path} was written by a newer CovidScreen.")
        for disagreement in content["disagreements"]:
            reasons.setdefault(disagreement["case"], []).append(disagreement["reason"])
        out = real_path(path.parent / content["results"]) if content["results"] else None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Refusal(f"{path} is damaged, or is not CovidScreen's.") from error
    if out is None or not is_batch_output(out):
        raise Refusal(f"The batch that {path} is about was not found. Run agree again, on the same drive as the batch.")
    return out, {name: " ".join(own) for name, own in reasons.items()}
