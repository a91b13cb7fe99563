"""Training a segmenter on a data folder, and measuring it on left-out patients."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from CovidScreenLib.core.installation import __version__
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.export.tables import write_table
from CovidScreenLib.networks.segmenter.spec import SPECS, Network
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.training.data.cache import Notify
from CovidScreenLib.training.data.training_set import TrainingSet
from CovidScreenLib.training.engine.process_group import ProcessGroup, join_process_group
from CovidScreenLib.training.engine.run_folder import MODEL, run_folder
from CovidScreenLib.training.segmenter.calibration import UNMEASURED
from CovidScreenLib.training.segmenter.fitting import fit_network, stored_tensors
from CovidScreenLib.training.segmenter.score_table import write_scores
from CovidScreenLib.training.segmenter.validation import Fold, Validation, validate

EPOCHS = 70
PARTS_OF_ONE_SPLIT = 5
PREPARING_SHARE = 0.05
FEWEST_CHESTS_FOR_ANATOMY = 20
"""Patients. The shipped anatomy network knows some 30, so one from fewer would be a step back."""


def train_segmenter(
    data: str | Path,
    out: str | Path,
    *,
    epochs: int = EPOCHS,
    folds: int | None = None,
    seed: int = 0,
    licence: str | None = None,
    device: str = "auto",
    workers: int | None = None,
    scans: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = print,
) -> Path:
    """Train one model with a fifth of the patients left out; or, with `folds`, cross-validate and then use them all.

    The left-out patients set the model's confidence and error range. Returns the model file.
    """
    group = join_process_group(device, workers)
    with run_folder(out, overwrite, [data]) as folder:
        cases = TrainingSet.of(Path(data), folder / "cache", portion(progress, 0, PREPARING_SHARE), notify, scans)
        _train(_Run(cases, epochs, seed, licence, group), folds, folder, progress, notify)
    return folder / MODEL


def _train(run: "_Run", folds: int | None, out: Path, progress: Progress, notify: Notify) -> None:
    group, parts = run.group, run.cases.parts(folds or PARTS_OF_ONE_SPLIT, each_is_scored=bool(folds))
    if Network.ANATOMY not in run.networks:
        notify(f"With under {FEWEST_CHESTS_FOR_ANATOMY} whole chests, the model will use the shipped anatomy network.")

    plan = (
        {out / f"fold{number}": part for number, part in enumerate(parts)} | {out: set()} if folds else {out: parts[0]}
    )
    share, trained = (1 - PREPARING_SHARE) / len(plan), []
    for number, (folder, left_out) in enumerate(plan.items()):
        start = PREPARING_SHARE + number * share
        trained.append(run.fit(folder, left_out, portion(progress, start, start + share)))
    if group.is_main:
        progress(1, "Scoring the left-out patients")
        validation = validate([fold for fold in trained if fold.left_out], group.device.type)
        _report(validation, out, notify)
        for fold in trained:
            fold.write(validation.accuracy)
    group.barrier()


def _report(validation: Validation, out: Path, notify: Notify) -> None:
    scores, accuracy = validation.scores, validation.accuracy
    write_scores(out / "validation.csv", scores)
    if rates := validation.detection_rates:
        columns = ("diameter_mm", "contrast_hu", "share_found")
        rows = [dict(zip(columns, (*kind, round(rate, 2)), strict=True)) for kind, rate in rates.items()]
        write_table(out / "detection.csv", columns, rows)
    if accuracy.calibration is None:
        notify(
            "Too few opacities were left out to calibrate a confidence in each, "
            f"so NOR means under {accuracy.detection_limit_percent}% of either lung."
        )
    if accuracy.caution:
        notify(f"Every result will say: {accuracy.caution}")


@dataclass(frozen=True)
class _Run:
    cases: TrainingSet
    epochs: int
    seed: int
    licence: str | None
    group: ProcessGroup

    @property
    def networks(self) -> list[Network]:
        whole = {stack.patients[0] for stack in self.cases.prepared.values() if stack.inflation_cm2}
        return list(Network) if len(whole) >= FEWEST_CHESTS_FOR_ANATOMY else [Network.OPACITY]

    def fit(self, folder: Path, left_out: Collection[str], progress: Progress) -> Fold:
        stacks = self.cases.stacks
        tensors: dict[str, np.ndarray] = {}
        for number, kind in enumerate(self.networks):
            own_folder = folder if kind is Network.OPACITY else folder / kind
            own_progress = portion(progress, number / len(self.networks), (number + 1) / len(self.networks))
            network = fit_network(kind, stacks, left_out, self.epochs, self.seed, own_folder, self.group, own_progress)
            tensors |= stored_tensors(kind, network)
        settings = {"networks": {kind: asdict(SPECS[kind]) for kind in self.networks}, "accuracy": asdict(UNMEASURED)}
        recipe = {"epochs": self.epochs, "seed": self.seed, "licence": self.licence, "version": __version__}
        provenance = self.cases.provenance(left_out) | recipe
        return self.cases.fold(
            ModelFile(folder / MODEL, "segmenter", settings, provenance, tensors, sha256=""), left_out
        )
