"""A result folder read with its reader's work: which result counts, what state it is in, and what it was made from."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.core.files import writing_to
from CovidScreenLib.core.fingerprints import digest, file_digest
from CovidScreenLib.core.formats import read_json, write_json
from CovidScreenLib.core.installation import __version__
from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.networks.models import SHIPPED
from CovidScreenLib.networks.weights import ModelFile, read_model
from CovidScreenLib.scans.reading import read_scan
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.storage.batch_index import BatchIndex
from CovidScreenLib.storage.folder import Ledger, held, read_ledger, write_ledger
from CovidScreenLib.storage.history import Action, History, Step, content_of, home_of, read_history
from CovidScreenLib.storage.results import (
    MASK_FILES,
    Provenance,
    is_result_of,
    read_findings,
    read_provenance,
    result_digest,
    series_of,
)
from CovidScreenLib.storage.trails import follow

MARK_FORMAT = 2
MARK = "review.json"
"""It repeats a result's latest mark in its folder, so that a copy of the folder carries it. The history is what counts:
this file is read only for a result that has none, which is such a copy, or one of 712be70."""


def read_mark(folder: Path, scan: str | None, result: str) -> Step | None:
    """`result` names the folder's content. A mark that was given for other masks is of no result."""

    def parse(content: dict[str, Any]) -> Step | None:
        if content.get("scan") not in (None, scan):
            return None
        action = Action.ACCEPT if content["accepted"] else Action.REJECT
        judged = result if content["masks"] == mask_digests(folder) else None
        return Step(action, content.get("reader"), content.get("time"), folder.name, str(content["note"]), judged)

    return read_json(folder / MARK, MARK_FORMAT, parse)


def repeat_mark(folder: Path, scan: str | None, mark: Step | None) -> None:
    """A file of that name that is not a mark is the user's, and stays."""
    with suppress(Refusal), writing_to(folder / MARK):
        read_json(folder / MARK, MARK_FORMAT, lambda content: content["masks"])
        if mark is None:
            (folder / MARK).unlink(missing_ok=True)
        else:
            verdict = {"accepted": mark.action is not Action.REJECT, "note": mark.note}
            circumstances = {"reader": mark.reader, "time": mark.time, "scan": scan, "masks": mask_digests(folder)}
            write_json(folder / MARK, MARK_FORMAT, verdict | circumstances)


def mask_digests(folder: Path) -> dict[str, str]:
    """Of the files, since we write the same masks as the same bytes."""
    return {name: file_digest(folder / name) for name in MASK_FILES if (folder / name).is_file()}


class ReviewState(StrEnum):
    UNREVIEWED = "unreviewed"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    CORRECTED = "corrected"
    OUTDATED = "outdated"
    """It was reviewed, but its scan or its masks have changed since."""

    @property
    def waits(self) -> bool:
        return self in (ReviewState.UNREVIEWED, ReviewState.OUTDATED)


class StoredResult:
    """Reading writes nothing. The history comes first: after a kill the folder may lag behind it, and is then passed
    over for the history's copy.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._digest = result_digest(folder)  # First, so that a change in between makes it stale and not too new.
        self._findings = read_findings(folder)
        self._digest = self._digest or result_digest(folder)  # Reading has settled a swap that was killed.
        self._ledger = read_ledger(folder) or Ledger()
        self.fingerprint = self._findings.source["fingerprint"]
        self.provenance: Provenance = read_provenance(folder, self._ledger, self._digest, self._findings)
        self.trouble: Refusal | None = None
        """Why the work cannot be read."""
        self._saved = History(home_of(folder), self.fingerprint or f"earlier-{digest([self._digest, folder.name])}")
        try:
            self._saved = read_history(self._saved.home, self._saved.scan)
            self._unsaved = self._work_in_the_folder()
        except Refusal as refusal:
            self.trouble, self._unsaved = refusal, []
        self.history = self._saved.extended(self._unsaved)

    @cached_property
    def source(self) -> Path:
        """The folder that has the findings and masks that count."""
        return self._place_of(self.standing) if self.history.steps else self.folder

    @cached_property
    def findings(self) -> Findings:
        return self._findings if self.source == self.folder else read_findings(self.source)

    @property
    def revision(self) -> str:
        return (self._digest if self.source == self.folder else result_digest(self.source)) or ""

    @property
    def standing(self) -> str:
        return self.history.standing(self.automatic, self.provenance.choices) or self._shown

    @cached_property
    def automatic(self) -> str | None:
        """The name of the result that no reader has touched. None if it was not kept, as by earlier releases."""
        if self._is_kept(self.provenance.automatic):
            return self.provenance.automatic
        if not self._findings.has_readers_work:
            return self._shown
        return next((step.automatic for step in reversed(self.history.steps) if self._is_kept(step.automatic)), None)

    def automatic_findings(self) -> Findings | None:
        if not self.history.steps:
            return None if self._findings.has_readers_work else self._findings
        if self.automatic is None:
            return None
        return self.findings if self.automatic == self.standing else read_findings(self._place_of(self.automatic))

    @cached_property
    def verdict(self) -> Step | None:
        """The latest mark or correction in force. An assessment leaves an earlier mark as it is."""
        steps = self.history.in_force
        return next(
            (step for step in reversed(steps) if step.action is not Action.ASSESS), steps[-1] if steps else None
        )

    @cached_property
    def state(self) -> ReviewState:
        verdict, is_changed = self.verdict, any(step.changes_result for step in self.history.in_force)
        if self.trouble:  # It may hold a rejection, so the case must not pass for one that nobody has seen.
            return ReviewState.OUTDATED
        if verdict is None:
            was_reviewed = self.provenance.earlier_scan and not self.history.steps
            return ReviewState.OUTDATED if was_reviewed else ReviewState.UNREVIEWED
        if verdict.action is Action.UNMARK and not is_changed:
            return ReviewState.UNREVIEWED
        if not (is_changed or self._looks_the_same(verdict.result)):
            return ReviewState.OUTDATED
        if verdict.action is Action.REJECT:
            return ReviewState.REJECTED
        if self.changed_masks():
            return ReviewState.OUTDATED
        findings = self.findings
        is_corrected = findings.edited or findings.missing_lobes or findings.overruled
        return ReviewState.CORRECTED if is_corrected else ReviewState.ACCEPTED

    @property
    def note(self) -> str:
        if self.trouble:
            return "The reader's work on this case cannot be read."
        return self.verdict.note if self.verdict else ""

    @property
    def has_approved_masks(self) -> bool:
        """A reader who only overrules the grade may do so because the masks are wrong."""
        is_approved = self.state in (ReviewState.ACCEPTED, ReviewState.CORRECTED)
        return is_approved and (self.findings.edited or bool(self.verdict and self.verdict.action is Action.ACCEPT))

    def changed_masks(self) -> list[str]:
        """The folder's mask files that someone has changed by hand."""
        paths = [self.folder / name for name in MASK_FILES]
        return [path.name for path in paths if path.exists() and self._ledger.has_changed(path)]

    def require_unchanged_masks(self) -> None:
        for name in self.changed_masks():
            raise Refusal(
                "mask_changed",
                "{file} was changed, and is not the mask that result.json measures. Move it away, have the case "
                "analysed again, and give it as a correction.",
                file=Private(self.folder / name, name),
            )

    def scan_among(self, paths: Iterable[Path], progress: Progress = silent) -> Scan:
        """The first that the result is of."""
        sentence = "The scan of {case} is no longer there. Run the batch again."
        refusal = Refusal("scan_not_found", sentence, case=Private(self.folder.name))
        for path in paths:
            try:
                scan = read_scan(path, series_of(self.findings), progress)
                if is_result_of(scan, self.source, self.findings):
                    return scan
                sentence = "{folder} is the result of another scan than {file}, or that has changed since."
                refusal = Refusal("another_scan", sentence, folder=self.folder, file=path)
            except Refusal as unreadable:
                refusal = unreadable
        raise refusal

    def note_scans_place(self, trail: str) -> None:
        """For a scan that has moved."""
        with held(self.folder):
            if (ledger := read_ledger(self.folder)) and ledger.about:
                write_ledger(self.folder, replace(ledger, about=ledger.about | {"scan": trail}))

    def secure(self) -> History:
        """Put into the history whatever work only the folder holds. The caller holds the folder's lock."""
        if self.trouble and self.trouble.notice.values.get("file") != self.folder / MARK:
            raise self.trouble
        if self._unsaved:
            self.keep(self._shown)
            self._saved, self._unsaved = self._saved.append(self._unsaved), []
        return self._saved

    def keep(self, name: str | None) -> str | None:
        """Make sure that the history has a copy of this result."""
        return self._saved.keep(self.folder) if name and not self._is_kept(name) else name

    def repeat_mark(self) -> None:
        is_marked = self.verdict and self.verdict.action in (Action.ACCEPT, Action.REJECT, Action.CORRECT)
        holds = is_marked and not self.state.waits and self.source == self.folder
        repeat_mark(self.folder, self.fingerprint, self.verdict if holds else None)

    @cached_property
    def _shown(self) -> str:
        """The name of the result that the folder holds."""
        copy = self.provenance.copy_of
        return copy if copy and self._is_kept(copy) else content_of(self.folder)

    def _work_in_the_folder(self) -> list[Step]:
        """That of an earlier release, or of a folder that was copied without its history."""
        found = []
        if self._findings.has_readers_work and self._shown not in {step.result for step in self._saved.steps}:
            action = Action.CORRECT if self._findings.edited else Action.ASSESS
            found.append(Step(action, None, None, self.folder.name, result=self._shown))
        has_mark = not self._saved.steps and (self.folder / MARK).exists()
        if has_mark and (mark := read_mark(self.folder, self.fingerprint, self._shown)):
            # A mark for other masks than the corrected ones came before them.
            found = [*found, mark] if mark.result else [mark, *(replace(step, note=mark.note) for step in found)]
        return found

    def _looks_the_same(self, judged: str | None) -> bool:
        """Another run may give the same masks and grade in a file that differs, if only by its version."""
        if judged is None or judged == self.standing:
            return judged is not None
        place = self._saved.home / judged
        return mask_digests(place) == mask_digests(self.source) and read_findings(place).grade == self.findings.grade

    def _place_of(self, name: str) -> Path:
        return self.folder if name == self._shown else self._saved.home / name

    def _is_kept(self, name: str | None) -> bool:
        return bool(name and (self._saved.home / name).is_dir())


def scan_of(folder: Path) -> Scan | None:
    """The scan that a result is of, if it still lies where it did, seen from the result."""
    stored = StoredResult(folder)
    with suppress(Refusal):
        return stored.scan_among(follow(stored.provenance.scan, folder) if stored.provenance.scan else ())
    return None


def models_of(stored: StoredResult, index: BatchIndex, given: Sequence[Path]) -> tuple[Path, ...]:
    """The user's own. With another model in the place of one, a correction would change more than the reader did."""
    findings, provenance = stored.findings, stored.provenance
    used = {*findings.models.values(), *(stored.automatic_findings() or findings).models.values()}

    def fits(model: ModelFile) -> bool:
        return model.kind not in findings.models or model.sha256 in used

    trails, start = (provenance.models, stored.folder) if provenance.scan else (index.models, stored.folder.parent)
    found: dict[str, Path] = {}
    for path in [*given, *(path for trail in trails for path in follow(trail, start))]:
        with suppress(Refusal):
            if fits(model := read_model(path, *SHIPPED)):
                found.setdefault(model.kind, path)
    # An earlier version's shipped models are gone, and this version's take their place.
    shipped = [kind for kind in SHIPPED if kind not in found and findings.version == __version__]
    if len(found) < len(trails) or not all(fits(read_model(SHIPPED[kind], kind)) for kind in shipped):
        raise Refusal(
            "model_not_found",
            "A model that made this result is no longer where it was. Put it back, or analyse the scan again.",
            shell="open_review and Result.correct take its new place as model=.",
        )
    return tuple(found.values())
