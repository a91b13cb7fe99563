"""The jobs on many cases, and on two visits."""

import tempfile
from pathlib import Path

import SimpleITK as sitk

import CovidScreenLib
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.gui.jobs.analysis import restored
from CovidScreenLib.gui.jobs.volumes import grid_of
from CovidScreenLib.gui.protocol.contents import Case, CohortTable, Compared
from CovidScreenLib.gui.protocol.requests import Compare, RunBatch
from CovidScreenLib.scans.scan import resample_labels


def batch(request: RunBatch, progress: Progress) -> CohortTable:
    cohort = CovidScreenLib.run_batch(request.folder, request.out, progress=progress, **request.options)
    return CohortTable(cohort.rows, len(cohort.passed_over))


def compare(request: Compare, progress: Progress) -> Compared:
    progress(0, "Gathering the two results")
    with tempfile.TemporaryDirectory() as scratch:
        earlier = _folder_of(request.earlier, Path(scratch) / "earlier")
        later = _folder_of(request.later, Path(scratch) / "later")
        out = request.out or scratch
        comparison = CovidScreenLib.compare(earlier, later, out, progress, overwrite=request.overwrite)
    change_map = resample_labels(comparison.change_map, grid_of(request.later.volume))
    content = {key: value for key, value in vars(comparison).items() if key != "change_map"}
    return Compared(content, sitk.GetArrayFromImage(change_map))


def _folder_of(visit: Case | str, scratch: Path) -> Path:
    if isinstance(visit, str):
        return Path(visit)
    restored(visit).save(scratch, report=False)
    return scratch
