"""Writing a result to its folder, whoever asks: `analyze`, a batch or a review. A reader's work always outlasts it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.core.notices import Notice, Refusal
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.storage.folder import held
from CovidScreenLib.storage.history import Action, History, Step, home_of, new_step, read_history
from CovidScreenLib.storage.results import (
    Outputs,
    Provenance,
    ResultFolder,
    is_result_of,
    open_analysis,
    write_result,
)
from CovidScreenLib.storage.stored import StoredResult

MoreFiles = Callable[[Analysis, Path], None]
"""Writes further files of the result into the folder that it is given."""


@dataclass(frozen=True)
class SaveOutcome:
    omission: Notice | None
    """Why the DICOM objects were left out, if they were."""
    readers_result_stands: bool = False
    """The folder shows that one, and the new analysis is kept beside it."""


def save_result(
    analysis: Analysis, folder: ResultFolder, provenance: Provenance, more_files: MoreFiles | None = None
) -> SaveOutcome:
    """A reader's result is the next step of its scan's history. An automatic one gives way to what stands there."""
    folder.check()
    with held(folder.path):
        history, earlier = _history_of(analysis.scan, folder.path, provenance.choices)
        provenance = replace(provenance, earlier_scan=_reviewed_before(earlier, history))
        if analysis.has_readers_work:
            is_same_scan = earlier and earlier.history.scan == history.scan
            automatic = earlier.keep(earlier.automatic) if earlier and is_same_scan else None
            action = Action.CORRECT if analysis.edited else Action.ASSESS
            step = new_step(action, folder.path, automatic=automatic)
            return _write(analysis, folder, replace(provenance, automatic=automatic), more_files, (history, step))
        if not history.steps:
            return _write(analysis, folder, provenance, more_files)
        automatic = _kept(analysis, folder, history)
        standing = history.standing(automatic, provenance.choices) or automatic
        shown = analysis if standing == automatic else open_analysis(history.home / standing, analysis.scan)
        saved = _write(shown, folder, replace(provenance, automatic=automatic, copy_of=standing), more_files)
        return replace(saved, readers_result_stands=shown is not analysis)


def save_correction_again(
    scan: Scan, folder: ResultFolder, provenance: Provenance, more_files: MoreFiles | None = None
) -> bool:
    """For a scan that could not be analysed now. Returns whether it has a reader's result, which needs no analysis."""
    with held(folder.path):
        history, earlier = _history_of(scan, folder.path, provenance.choices)
        if (standing := history.standing(None, None)) is None:
            return False
        automatic = earlier.keep(earlier.automatic) if earlier and earlier.history.scan == history.scan else None
        provenance = replace(provenance, automatic=automatic, copy_of=standing)
        _write(open_analysis(history.home / standing, scan), folder, provenance, more_files)
        return True


def record_step(
    stored: StoredResult, step: Step, result: Analysis | None, scan: Callable[[], Scan], more_files: MoreFiles | None
) -> None:
    """A step of a review, with the `result` that it makes, if any. The caller holds the folder's lock.

    `scan` is called only if the step brings back another result, whose files have to be written.
    """
    history, before = stored.secure(), stored.standing
    automatic, choices = stored.keep(stored.automatic), stored.provenance.choices
    step = replace(step, automatic=automatic, choices=choices)
    provenance = replace(stored.provenance, automatic=automatic)
    folder = ResultFolder(stored.folder, asks_about_corrections=False)
    if result:
        _write(result, folder, provenance, more_files, (_history_of(result.scan, folder.path, choices)[0], step))
        return
    step = replace(step, result=None if step.undoes else stored.keep(before))
    after = history.extended([step]).standing(automatic, choices)
    if after is None:
        sentence = "The automatic result from before this correction was not kept. Have the scan analysed again first."
        raise Refusal("no_automatic_result", sentence, shell="analyze does that with --overwrite.")
    if after == before:
        history.append([step])
        StoredResult(folder.path).repeat_mark()
        return
    analysis = open_analysis(history.home / after, scan())
    history.append([step])
    _history_of(analysis.scan, folder.path, choices)  # The new files will name the scan, so its work must be filed so.
    _write(analysis, folder, replace(provenance, copy_of=after), more_files)


def _write(
    analysis: Analysis,
    folder: ResultFolder,
    provenance: Provenance,
    more_files: MoreFiles | None,
    made_by: tuple[History, Step] | None = None,
) -> SaveOutcome:
    """A step that made the result is in its history before the folder changes, so a kill in between loses nothing."""
    with folder.staged() as staging:
        omission = write_result(analysis, staging, provenance.outputs)
        if more_files:
            more_files(analysis, staging)
        if made_by:
            history, step = made_by
            provenance = replace(provenance, copy_of=history.keep(staging))
            history.append([replace(step, result=provenance.copy_of)])
        folder.about = provenance.as_json()
    StoredResult(folder.path).repeat_mark()
    return SaveOutcome(omission)


def _history_of(scan: Scan, folder: Path, choices: str | None) -> tuple[History, StoredResult | None]:
    """With the folder's earlier result, whose work is safe in a history once this returns."""
    try:
        earlier = StoredResult(folder)
    except Refusal:  # There is none, or it is damaged and will be moved aside.
        return read_history(home_of(folder), scan.fingerprint), None
    history = earlier.secure()
    is_unfiled = not earlier.fingerprint and history.steps and history.scan != scan.fingerprint
    if is_unfiled and is_result_of(scan, earlier.source, earlier.findings):
        history.pass_on(scan.fingerprint, choices)
        earlier = StoredResult(folder)
    return read_history(history.home, scan.fingerprint), earlier


def _reviewed_before(earlier: StoredResult | None, history: History) -> str | None:
    if earlier is None:
        return None
    is_of_another_scan = earlier.history.scan != history.scan
    return earlier.history.scan if is_of_another_scan and earlier.history.in_force else earlier.provenance.earlier_scan


def _kept(analysis: Analysis, folder: ResultFolder, history: History) -> str:
    with folder.scratch() as scratch:
        write_result(analysis, scratch, Outputs(report=False))
        return history.keep(scratch)
