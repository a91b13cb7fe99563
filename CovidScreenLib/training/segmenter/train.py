"""Training a segmenter on a data folder, and measuring it on left-out patients."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
from torch import nn

from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.export.tables import write_table
from CovidScreenLib.networks.segmenter.spec import SPECS, Network
from CovidScreenLib.training.data.training_set import TrainingSet
from CovidScreenLib.training.engine.run import Notify, Run, training_run
from CovidScreenLib.training.engine.run_folder import MODEL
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
    with training_run(out, [data], device, overwrite, progress, notify, workers) as run:
        cases = TrainingSet.of(Path(data), run.during(0, PREPARING_SHARE), scans)
        trained = _train(cases, folds, epochs, seed, licence, run.during(PREPARING_SHARE))
        if run.group.is_main:
            progress(1, "Scoring the left-out patients")
            validation = validate([fold for fold in trained if fold.left_out], run.device)
            _report(validation, run.folder, notify)
            for fold in trained:
                fold.write(validation.accuracy)
        run.group.barrier()
    return run.folder / MODEL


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


def _networks_for(cases: TrainingSet) -> list[Network]:
    whole = {stack.patients[0] for stack in cases.prepared.values() if stack.inflation_cm2}
    return list(Network) if len(whole) >= FEWEST_CHESTS_FOR_ANATOMY else [Network.OPACITY]


def _train(cases: TrainingSet, folds: int | None, epochs: int, seed: int, licence: str | None, run: Run) -> list[Fold]:
    parts, kinds = cases.parts(folds or PARTS_OF_ONE_SPLIT, each_is_scored=bool(folds)), _networks_for(cases)
    if Network.ANATOMY not in kinds:
        run.notify(f"With under {FEWEST_CHESTS_FOR_ANATOMY} whole chests, the shipped anatomy network will be used.")
    settings = {"networks": {kind: asdict(SPECS[kind]) for kind in kinds}, "accuracy": asdict(UNMEASURED)}
    trained: list[Fold] = []
    first_networks: dict[Network, nn.Module] = {}
    for fold, left_out in run.folds(parts, final=set(), first=0) if folds else [(run, parts[0])]:
        # The model on everyone goes on from the first fold's networks, which doubles its training at no cost.
        starts, own_seed = ({}, seed) if left_out else (first_networks, seed + 1)
        tensors: dict[str, np.ndarray] = {}
        for kind, own in zip(
            kinds, fold.in_turn(["" if kind is Network.OPACITY else kind for kind in kinds]), strict=True
        ):
            network = fit_network(kind, cases.stacks, left_out, epochs, own_seed, own, starts.get(kind))
            first_networks.setdefault(kind, network)
            tensors |= stored_tensors(kind, network)
        provenance = cases.provenance(left_out) | {"epochs": epochs, "seed": seed, "licence": licence}
        trained.append(Fold.of(fold.model("segmenter", tensors, settings, provenance), cases, left_out))
    return trained
