"""The jobs on many cases, and on two visits."""

import tempfile
from pathlib import Path

import SimpleITK as sitk

import CovidScreenLib
from CovidScreenLib.core.installation import trouble_with_torch
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.gui.jobs.analysis import restored
from CovidScreenLib.gui.jobs.scans import grid_of
from CovidScreenLib.gui.protocol.contents import CohortTable, Compared, NewModel, SceneCase
from CovidScreenLib.gui.protocol.requests import Compare, FineTune, RunBatch
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.scans.scan import Scan, resample_labels


def batch(request: RunBatch, progress: Progress) -> CohortTable:
    cohort = CovidScreenLib.run_batch(request.folder, request.out, progress=progress, **request.options)
    return CohortTable(cohort.rows, len(cohort.passed_over))


def compare(request: Compare, progress: Progress) -> Compared:
    progress(0, "Gathering the two results")
    with tempfile.TemporaryDirectory() as scratch:
        earlier, then = _stored(request.earlier, Path(scratch) / "earlier")
        later, now = _stored(request.later, Path(scratch) / "later")
        out = request.out or scratch
        comparison = CovidScreenLib.compare(
            earlier, later, out, progress, scans=(then, now), overwrite=request.overwrite
        )
    change_map = resample_labels(comparison.change_map, grid_of(request.later.volume))
    content = {key: value for key, value in vars(comparison).items() if key != "change_map"}
    return Compared(content, sitk.GetArrayFromImage(change_map))


def _stored(visit: SceneCase | str, scratch: Path) -> tuple[Path, Scan | None]:
    if isinstance(visit, str):
        return Path(visit), None
    result = restored(visit)
    result.save(scratch, report=False)
    return scratch, result.scan


def fine_tune(request: FineTune, progress: Progress) -> NewModel:
    progress(0, "Loading PyTorch")
    if trouble := trouble_with_torch():
        raise Refusal("no_torch", "Fine-tuning needs PyTorch, but {trouble}.", trouble=trouble)
    from CovidScreenLib.training.segmenter.fine_tuning import fine_tune_segmenter

    own = read_model(request.model, "grader", "segmenter") if request.model else None
    start = own.path if own and own.kind == "segmenter" else "shipped"
    notices: list[str] = []
    tuned = fine_tune_segmenter(
        request.batch, request.out, start_from=start, device=request.device, progress=progress, notify=notices.append
    )
    return NewModel(str(tuned.model), tuned.helped, "\n".join(dict.fromkeys([*notices, tuned.verdict])))
