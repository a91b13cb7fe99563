from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from CovidScreenLib.core.installation import missing_from
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.networks.grader.trained import CLASSES
from CovidScreenLib.training.data.cache import Entry, Notify, warn
from CovidScreenLib.training.data.splits import VALIDATION_SHARE, check_parts, folds_of, record_of, split
from CovidScreenLib.training.engine.process_group import join_process_group
from CovidScreenLib.training.engine.run_folder import run_folder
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
    chosen, group = GraderSettings(**settings), join_process_group(device)
    notify = notify if group.is_main else lambda _: None
    with run_folder(out, overwrite, [data]) as folder:
        cache, methods = Path(cache or folder / "cache"), {"lungs": lungs, "opacities": opacities}
        preparing = portion(progress, 0, 1 if prepare_only else PREPARING_SHARE)
        entries = load_studies(Path(data), chosen.spec(), methods, cache, group, workers, preparing, notify)
        if prepare_only:
            return cache
        count = chosen.classes or most_classes(entries)
        entries, trainer = in_classes(entries, count), Trainer(chosen, CLASSES[count], group)
        if missing := [name for name in trainer.classes if all(entry.label != name for entry in entries)]:
            hint = " With only NOR and disease, use --classes 2." if count > 2 else ""
            raise Refusal(f"No study is graded {' or '.join(missing)}.{hint}")
        parts = folds_of(entries, folds, chosen.seed) if folds else []

        def run(number: int, own: Sequence[Entry], place: Path) -> Path:
            start, width = PREPARING_SHARE, (1 - PREPARING_SHARE) / (len(parts) + 1)
            return _train_one(
                trainer, own, place, portion(progress, start + number * width, start + (number + 1) * width), notify
            )

        trials = [(run(n, rest, folder / f"fold{n + 1}"), test) for n, (rest, test) in enumerate(parts)]
        model = run(len(parts), entries, folder)
        if trials and group.is_main:
            if missing_from("train"):
                notify(
                    "The folds are trained. For their figures, repeat the command where the 'train' extra is installed."
                )
            else:
                from CovidScreenLib.training.grader.evaluate import score_trials

                card = score_trials(trials, group.device, silent)
                card.save(folder)
                notify(str(card))
    return model


def _train_one(trainer: Trainer, entries: Sequence[Entry], folder: Path, progress: Progress, notify: Notify) -> Path:
    training, validation = split(entries, (1 - VALIDATION_SHARE, VALIDATION_SHARE), trainer.settings.seed)
    check_parts(trainer.classes, training, validation, notify)
    network, feed = trainer.train(training, validation, folder, progress), trainer.feed()
    counts = Counter(entry.label for entry in training)
    summary = (
        f"Trained on {len(training)} of the user's own studies "
        f"({', '.join(f'{counts[name]} {name}' for name in trainer.classes)}) "
        f"and calibrated on {len(validation)} more. Not validated on any other cohort."
    )
    return trainer.save(
        network,
        folder / "model.safetensors",
        feed.calibration(network, validation),
        {"summary": summary} | record_of(training, validation),
    )
