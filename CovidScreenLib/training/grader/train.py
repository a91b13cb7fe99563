"""Training the 3D-CNN on graded studies."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from CovidScreenLib.core.installation import missing_from
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.networks.grader.trained import CLASSES
from CovidScreenLib.training.data.cache import Entry
from CovidScreenLib.training.data.splits import VALIDATION_SHARE, check_parts, folds_of, record_of, split
from CovidScreenLib.training.engine.run import Notify, Run, training_run, warn
from CovidScreenLib.training.evaluation.calibration import logits_of
from CovidScreenLib.training.grader.operating_point import at_operating_point
from CovidScreenLib.training.grader.progressive import GraderSettings, Trainer
from CovidScreenLib.training.grader.studies import in_classes, load_studies, most_classes

PREPARING_SHARE = 0.3


def train_grader(
    data: str | Path,
    out: str | Path,
    *,
    folds: int | None = None,
    cache: str | Path | None = None,
    prepare_only: bool = False,
    lungs: str | None = None,
    opacities: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = warn,
    **settings: Any,
) -> Path:
    """Train the 3D-CNN, and return its model file or, with `prepare_only`, the cache.

    `data` is MosMed, a folder per grade, a table or a cache. `folds` are cross-validated first, and their figures
    written to `out`. `lungs` and `opacities` name `analyze`'s methods. `settings` are the fields of `GraderSettings`.
    """
    chosen, methods = GraderSettings(**settings), {"lungs": lungs, "opacities": opacities}
    with training_run(out, [data], device, overwrite, progress, notify) as run:
        cache, preparing = Path(cache or run.cache), run.during(0, 1 if prepare_only else PREPARING_SHARE)
        entries = load_studies(Path(data), chosen.spec(), methods, cache, preparing, workers)
        if prepare_only:
            return cache
        count = chosen.classes or most_classes(entries)
        entries, trainer = in_classes(entries, count), Trainer(chosen, CLASSES[count], run.group)
        if missing := [name for name in trainer.classes if all(entry.label != name for entry in entries)]:
            hint = "With only NOR and disease, use --classes 2." if count > 2 else ""
            raise Refusal("missing_grade", "No study is graded {grades}.", grades=" or ".join(missing), shell=hint)
        parts = folds_of(entries, folds, chosen.seed) if folds else []
        *trials, (model, _) = [
            (_train_one(trainer, rest, fold), test)
            for fold, (rest, test) in run.during(PREPARING_SHARE).folds(parts, final=(entries, []))
        ]
        if trials and missing_from("train"):
            run.notify("The folds are trained. For their figures, repeat the command with the 'train' extra installed.")
        elif trials and run.group.is_main:
            from CovidScreenLib.training.grader.evaluate import score_trials

            card = score_trials(trials, run.during(1))
            card.save(run.folder)
            run.notify(str(card))
    return model


def _train_one(trainer: Trainer, entries: Sequence[Entry], run: Run) -> Path:
    training, validation = split(entries, (1 - VALIDATION_SHARE, VALIDATION_SHARE), trainer.settings.seed)
    check_parts(trainer.classes, training, validation, run.notify)
    network = trainer.train(training, validation, run)
    counts = Counter(entry.label for entry in training)
    summary = (
        f"Trained on {len(training)} of the user's own studies "
        f"({', '.join(f'{counts[name]} {name}' for name in trainer.classes)}) "
        f"and calibrated on {len(validation)} more. Not validated on any other cohort."
    )
    calibration = trainer.feed().calibration(network, validation)
    deciding = at_operating_point(calibration, validation, logits_of(trainer.feed().predict(network, validation)))
    return trainer.save(network, run, calibration, deciding, {"summary": summary} | record_of(training, validation))
