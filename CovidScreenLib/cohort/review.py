"""Go through finished results, worst first, and accept, reject or correct each. Nothing here knows Slicer."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from CovidScreenLib import api
from CovidScreenLib.analysis.assessment import Assessment, assessed
from CovidScreenLib.analysis.corrections import Correction
from CovidScreenLib.analysis.options import MaskSource
from CovidScreenLib.analysis.relabelling import Relabel
from CovidScreenLib.cohort.agreement import AGREEMENT
from CovidScreenLib.cohort.migration import migrated
from CovidScreenLib.cohort.review_cases import (
    LostWork,
    RefusedCase,
    ReviewCase,
    case_of,
    cohort_of,
    disagreements_in,
    lost_work,
    own_scan,
    read_case,
    worst_first,
)
from CovidScreenLib.cohort.table.contact_sheet import write_preview
from CovidScreenLib.cohort.table.overview import StaleOverview, follow_review, redraw
from CovidScreenLib.cohort.table.rows import Row, row_of
from CovidScreenLib.core.files import real_path
from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.networks.models import ModelPaths, model_paths
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.storage.batch_index import (
    BatchIndex,
    IndexEntry,
    find_scans,
    is_batch_output,
    read_index,
    scans_not_found,
    write_index,
)
from CovidScreenLib.storage.folder import held, recover
from CovidScreenLib.storage.history import Action, Step, account, new_step
from CovidScreenLib.storage.results import RESULT, is_result_of, open_analysis, series_of
from CovidScreenLib.storage.saving import record_step
from CovidScreenLib.storage.stored import StoredResult, models_of
from CovidScreenLib.storage.trails import trail_to


def open_review(
    folder: str | Path, scans: str | Path | None = None, *, reader: str | None = None, model: ModelPaths = None
) -> "Review":
    """Open a batch's output, one result folder, or the cases that disagree in the output of `agree`.

    `scans` is the cohort's folder, or a single result's scan, if that has moved. `model` is likewise the user's model
    that made the results. `reader` is recorded with each step, and is by default whoever is logged in.
    """
    folder = real_path(folder)
    if is_batch_output(folder):
        return Review(folder, read_index(folder), scans, None, reader, model)
    if (folder / AGREEMENT).is_file():
        out, reasons = disagreements_in(folder)
        return Review(out, read_index(out), scans, reasons, reader, model)
    recover(folder)
    if not (folder / RESULT).is_file():
        sentence = "{folder} is not a batch's output, a result folder or the output of agree."
        raise Refusal("nothing_to_review", sentence, folder=folder)
    index = BatchIndex([])
    with suppress(Refusal):  # It is of no batch, or of one that has not finished.
        index = read_index(folder.parent)
    for entry in index.entries:
        if entry.name == folder.name and not entry.refusal:
            return Review(folder.parent, index, cohort_of(scans, entry), {entry.name: None}, reader, model)
    return Review(folder, None, scans, None, reader, model)


class Review:
    """Every call reads its cases afresh, and every step is saved before it returns.

    A step may be given `seen`, the `revision` that the reader looked at, and is refused if that has changed since.
    """

    def __init__(
        self,
        folder: Path,
        index: BatchIndex | None,
        scans: str | Path | None,
        chosen: dict[str, str | None] | None,
        reader: str | None,
        model: ModelPaths,
    ) -> None:
        """Use `open_review`. `chosen` limits the cases, and may give each its reason."""
        self.folder, self.is_batch, self.reader = folder, index is not None, reader or account()
        self.scans = find_scans(folder, index, scans) if index else real_path(scans) if scans else own_scan(folder)
        self._chosen = chosen
        self._given_models = model_paths(model)
        self._loaded: dict[str, str] = {}
        if index and self.scans and scans is not None and trail_to(self.scans, folder) != index.scans:
            with suppress(Refusal), held(folder):  # If it is read-only, they are asked for again next time.
                write_index(folder, replace(self._index(), scans=trail_to(self.scans, folder)))

    def cases(self) -> list[ReviewCase]:
        """Worst first. Of cases that disagree with a reader, the largest disagreement first."""
        if self._chosen is None:
            return worst_first(self._all_cases())
        entries = {entry.name: entry for entry in self._index().entries}
        cases = [case_of(self.folder, entries[name]) for name in self._chosen if name in entries]
        return [self._with_reason(case) for case in cases if isinstance(case, ReviewCase)]

    def case(self, name: str) -> ReviewCase:
        if not self.is_batch and name == self.folder.name:
            return read_case(self.folder, self.scans.name if self.scans else "")
        case = case_of(self.folder, self._entry(name))
        if isinstance(case, RefusedCase):
            raise Refusal("no_result", "{case} has no result to review. {why}", case=Private(name), why=case.reason)
        return self._with_reason(case)

    def next_case(self) -> ReviewCase | None:
        return next((case for case in self.cases() if case.state.waits), None)

    def rows(self) -> list[Row]:
        """Of the whole batch, as in cohort.csv."""
        index = self._index()
        return [row_of(case, index) for case in self._all_cases()]

    def history(self, name: str) -> list[Step]:
        """Every step that was ever taken on the case's scan, oldest first."""
        return list(self.case(name).steps)

    def lost(self) -> list[LostWork]:
        """The work on scans that are no longer among the cases."""
        return lost_work(self.folder, self._all_cases())

    def load(self, name: str, progress: Progress = silent) -> api.Result:
        """The stored result with its scan. A later step is refused if someone else has changed the result since."""
        stored = StoredResult(self.case(name).folder)
        stored.require_unchanged_masks()
        result = api.Result(**vars(open_analysis(stored.source, self._scan_of(stored, progress))), model_files=None)
        self._loaded[name] = stored.revision
        with suppress(Refusal):  # Looking needs no model.
            result = replace(result, model_files=models_of(stored, self._index(), self._given_models))
        return result

    def accept(self, name: str, note: str = "", seen: str | None = None) -> ReviewCase:
        return self._mark(name, Action.ACCEPT, note, seen)

    def reject(self, name: str, note: str = "", seen: str | None = None) -> ReviewCase:
        return self._mark(name, Action.REJECT, note, seen)

    def unmark(self, name: str) -> ReviewCase:
        """A correction stays."""
        return self._mark(name, Action.UNMARK, "", None)

    def correct(
        self,
        name: str,
        lungs: MaskSource | None = None,
        opacities: MaskSource | None = None,
        lobes: MaskSource | None = None,
        seen: str | None = None,
        progress: Progress = silent,
        **more: Any,
    ) -> ReviewCase:
        """Measure the case with these masks in place of its own, and save that as its result.

        `more` are the `other_findings` and `missing_lobes` of `Result.correct`.
        """
        change = partial(api.Result.correct, lungs=lungs, opacities=opacities, lobes=lobes, **more)
        return self._corrected(name, seen, progress, change)

    def relabel(
        self, name: str, position_lps_mm: Sequence[float], to: str, seen: str | None = None, progress: Progress = silent
    ) -> ReviewCase:
        """Correct the case by calling the marked region at that point one of `Relabel`, such as "not lung"."""
        change = partial(api.Result.relabel, position_lps_mm=position_lps_mm, to=to)
        return self._corrected(name, seen, progress, change)

    def delete_opacity(
        self, name: str, position_lps_mm: Sequence[float], seen: str | None = None, progress: Progress = silent
    ) -> ReviewCase:
        """Correct the case by calling the opacity at that point, such as one of `lesions`, normal lung."""
        return self.relabel(name, position_lps_mm, Relabel.NORMAL_LUNG, seen, progress)

    def apply(
        self, name: str, correction: Correction, seen: str | None = None, progress: Progress = silent
    ) -> ReviewCase:
        """Several changes as one step."""
        return self._corrected(name, seen, progress, partial(api.Result.apply, correction=correction))

    def assess(self, name: str, seen: str | None = None, **words: Any) -> ReviewCase:
        """Sign the report, with any of `grade` and `reason`, `comment`, `co_rads` and `rsna` in place of any before."""
        assessment = Assessment(self.reader, **words)
        self._require_as_seen(StoredResult(self.case(name).folder), seen)
        return self._save(name, assessed(self.load(name), assessment), Action.ASSESS, None)

    def save(self, name: str, result: api.Result, seen: str | None = None) -> ReviewCase:
        """Make a result that the reader has corrected or assessed the case's own."""
        if not result.has_readers_work:
            raise Refusal("not_corrected", "This result was not corrected. Accept the case instead.")
        if result.edited:  # Refused if it can only have been measured with another model than the case's.
            models_of(StoredResult(self.case(name).folder), self._index(), self._given_models)
        return self._save(name, result, Action.CORRECT if result.edited else Action.ASSESS, seen)

    def undo(self, name: str, step: int | None = None, seen: str | None = None) -> ReviewCase:
        """Return to how the case was before a step of its `history`, by default the last one in force.

        That is a step too, so nothing is lost, and it can be undone in its turn.
        """
        with self._changing(name, seen) as stored:
            numbers = [own.number for own in (stored.history.in_force if step is None else stored.history.steps)]
            if not numbers or step not in (None, *numbers):
                raise Refusal("nothing_to_undo", "{case} has no such step to undo.", case=Private(name))
            undo = new_step(Action.UNDO, stored.folder, self.reader, undoes=step or numbers[-1])
            self._record(stored, undo)
        return self.case(name)

    def refresh(self) -> None:
        """Bring all of a batch's tables and PDFs up to date. Only in a large cohort does a step leave that undone."""
        if self.is_batch:
            redraw(self.folder, migrated(self.folder, self._index()))

    def _mark(self, name: str, action: Action, note: str, seen: str | None) -> ReviewCase:
        with self._changing(name, seen) as stored:
            if action is Action.ACCEPT:
                stored.require_unchanged_masks()
            self._record(stored, new_step(action, stored.folder, self.reader, note=note))
        return self.case(name)

    def _corrected(
        self, name: str, seen: str | None, progress: Progress, change: Callable[..., api.Result]
    ) -> ReviewCase:
        stored = StoredResult(self.case(name).folder)
        self._require_as_seen(stored, seen)
        models = models_of(stored, self._index(), self._given_models)
        earlier = self.load(name, portion(progress, 0, 0.2))
        result = change(earlier, model=models, progress=portion(progress, 0.2, 0.8))
        progress(0.8, "Saving the correction")
        return self._save(name, self._signed(result), Action.CORRECT, None)

    def _signed(self, result: api.Result) -> api.Result:
        """So that the report names this reader. A colleague's grade or comment keeps the colleague's name."""
        earlier, signature = Assessment.from_json(result.assessment), Assessment(self.reader)
        if earlier is None or earlier == Assessment(earlier.reader, earlier.time):
            return assessed(result, signature)
        return assessed(result, replace(earlier, time=signature.time)) if earlier.reader == self.reader else result

    def _save(self, name: str, result: api.Result, action: Action, seen: str | None) -> ReviewCase:
        with self._changing(name, seen) as stored:
            stored.require_unchanged_masks()
            if not is_result_of(result.scan, stored.source, stored.findings):
                raise Refusal("another_scan", "This correction is of another scan than {case}.", case=Private(name))
            self._record(stored, new_step(action, stored.folder, self.reader, note=stored.note), result)
        return self.case(name)

    def _record(self, stored: StoredResult, step: Step, result: api.Result | None = None) -> None:
        record_step(stored, step, result, lambda: self._scan_of(stored), write_preview if self.is_batch else None)

    @contextmanager
    def _changing(self, name: str, seen: str | None) -> Iterator[StoredResult]:
        """Only the case is locked. The tables follow once it is free again."""
        folder = self.case(name).folder
        index = migrated(self.folder, self._index())
        with held(folder):
            stored = StoredResult(folder)
            self._require_as_seen(stored, seen)
            yield stored
            if name in self._loaded:
                self._loaded[name] = StoredResult(folder).revision
        try:
            if self.is_batch:
                follow_review(self.folder, index, name)
        except Refusal as refusal:
            sentence = "{case} is saved, but the tables are not up to date. {why}"
            raise StaleOverview("stale_overview", sentence, case=Private(name), why=refusal.notice) from refusal

    def _require_as_seen(self, stored: StoredResult, seen: str | None) -> None:
        name = stored.folder.name
        if (seen or self._loaded.get(name, stored.revision)) != stored.revision:
            sentence = "The result of {case} has changed since it was opened. Open it again."
            raise Refusal("changed_since_seen", sentence, case=Private(name))

    def _scan_of(self, stored: StoredResult, progress: Progress = silent) -> Scan:
        return stored.scan_among(self._scan_paths(stored), progress)

    def _scan_paths(self, stored: StoredResult) -> Iterator[Path]:
        if self.scans is None:
            raise scans_not_found(self.folder)
        if not self.is_batch:
            return iter([self.scans])
        return self._entry(stored.folder.name).scans_in(self.scans, series_of(stored.findings))

    def _all_cases(self) -> list[ReviewCase | RefusedCase]:
        if not self.is_batch:
            return [self.case(self.folder.name)]
        return [case_of(self.folder, entry) for entry in self._index().entries]

    def _index(self) -> BatchIndex:
        return read_index(self.folder) if self.is_batch else BatchIndex([])

    def _entry(self, name: str) -> IndexEntry:
        for entry in self._index().entries:
            if entry.name == name:
                return entry
        raise Refusal("no_such_case", "{folder} has no case {case}.", folder=self.folder, case=Private(name))

    def _with_reason(self, case: ReviewCase) -> ReviewCase:
        if reason := (self._chosen or {}).get(case.name):
            return replace(case, priority=replace(case.priority, reason=reason))
        return case
