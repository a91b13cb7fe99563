"""How the shipped grader is made: from annotated chests and simulated disease, with no graded cohort."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from CovidScreenLib.core.installation import require
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.networks.calibration import Calibration
from CovidScreenLib.networks.grader.modules import Grader
from CovidScreenLib.networks.grader.trained import CLASSES
from CovidScreenLib.training.data.cache import Entry
from CovidScreenLib.training.data.splits import record_of
from CovidScreenLib.training.engine.run import Notify, Run, training_run, warn
from CovidScreenLib.training.evaluation.calibration import fit_grades, logits_of
from CovidScreenLib.training.evaluation.scorecard import Scorecard
from CovidScreenLib.training.grader.evaluate import (
    measured_predictions,
    predictions_of,
    remarks_on_ungraded,
    what_it_adds,
)
from CovidScreenLib.training.grader.operating_point import at_operating_point
from CovidScreenLib.training.grader.progressive import GraderSettings, Trainer
from CovidScreenLib.training.grader.simulated_cohort import Simulation
from CovidScreenLib.training.grader.studies import REAL, RESCANNED, SIMULATED, in_classes

SIMULATING_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class _Trial:
    run: Run
    network: Grader
    training: list[Entry]
    graded: list[Entry]
    logits: np.ndarray
    """For the left-out chests that are `graded`, uncalibrated."""


def train_on_simulations(
    data: str | Path,
    out: str | Path,
    segmenters: str | Path,
    rounds: int,
    *,
    cache: str | Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = warn,
    **settings: Any,
) -> Path:
    """Cross-validate in the folds of `segmenters`, then train on all patients and calibrate on the left-out results."""
    require("train", "Simulation")
    chosen = GraderSettings(**settings)
    with training_run(out, [data], device, overwrite, progress, notify) as run:
        if chosen.is_paper or run.group.size > 1:
            raise Refusal(
                "options_conflict", "Simulated chests have few slices. They train the compact preset, in one process."
            )
        trainer = Trainer(chosen, CLASSES[chosen.classes or 4], run.group, has_truth=True)
        simulation = Simulation(chosen.spec(), rounds, chosen.seed, Path(cache or run.cache), device)
        made = simulation.folds(Path(data), Path(segmenters), run.during(0, SIMULATING_SHARE).progress)
        parts = [in_classes(part, len(trainer.classes)) for part in made]
        *folds, (final, _) = run.during(SIMULATING_SHARE).folds(parts, final=[])
        trials = []
        for fold, test in folds:
            training = [entry for part in parts if part is not test for entry in part]
            network = trainer.train(training, [], fold)
            # A chest that the analysis does not grade gets no probabilities: it teaches, but is not scored.
            graded = [entry for entry in test if entry.facts["grade"]]
            trials.append(_Trial(fold, network, training, graded, logits_of(trainer.feed().predict(network, graded))))

        entries, calibration = [entry for part in parts for entry in part], _calibration(trials, trainer)
        graded = [entry for trial in trials for entry in trial.graded]
        deciding = at_operating_point(calibration, graded, np.concatenate([trial.logits for trial in trials]))
        for trial in trials:
            trainer.save(trial.network, trial.run, calibration, deciding, _provenance(trial.training, chosen))
        card, ungraded = _scored(trials, deciding or calibration, trainer), [e for e in entries if not e.facts["grade"]]
        card.remarks += remarks_on_ungraded(ungraded, len(entries) - len(ungraded))
        card.save(run.folder)
        run.notify(str(card))
        provenance = _provenance(entries, chosen) | {"left_out": card.figures}
        return trainer.save(trainer.train(entries, [], final), final, calibration, deciding, provenance)


def _calibration(trials: Sequence[_Trial], trainer: Trainer) -> Calibration:
    truth = trainer.feed().truth([entry for trial in trials for entry in trial.graded])
    return fit_grades(truth, np.concatenate([trial.logits for trial in trials]))


def _provenance(entries: Sequence[Entry], settings: GraderSettings) -> dict[str, Any]:
    real = sum(entry.source == REAL for entry in entries)
    summary = (
        f"Trained on {real} real chests of {len({entry.patient for entry in entries})} patients and on "
        f"{len(entries) - real} copies of them with simulated scanners and disease. "
        "Not validated on a clinically graded cohort."
    )
    if settings.spec().opacity_mask:
        summary += " It reads the opacities, so it is no independent check, and is calibrated only for learned ones."
    return {"summary": summary} | record_of(entries, [])


def _scored(trials: Sequence[_Trial], calibration: Calibration, trainer: Trainer) -> Scorecard:
    """One calibration serves all folds, or their differences would upset the ranking that the AUC measures.

    It cannot vouch for itself, so NOR against disease is also scored with each fold calibrated on the others.
    """
    entries, card = [entry for trial in trials for entry in trial.graded], Scorecard(ordered=True)
    probabilities = calibration.probabilities(np.concatenate([trial.logits for trial in trials]))
    for source in (SIMULATED, RESCANNED, REAL):
        own, rows = [e for e in entries if e.source == source], [e.source == source for e in entries]
        network = predictions_of(own, probabilities[rows], len(trainer.classes))
        measured = measured_predictions(own, network)
        card.add(f"3D-CNN, {source} chests of left-out patients", network)
        card.add(f"Measured grade, {source} chests of left-out patients", measured)
        card.remarks.append(f"Of the {source} chests, {what_it_adds(network, measured)}")
        for entry, favoured, is_far in zip(own, network.chosen, abs(network.chosen - network.truth) > 1, strict=True):
            if is_far:
                card.remarks.append(
                    f"Off by two: {entry.label} ({', '.join(entry.facts['traits']) or 'plain'}) called "
                    f"{trainer.classes[favoured]}, and measured {entry.facts['grade']}."
                )
    by_others = [
        _calibration([other for other in trials if other is not trial], trainer).probabilities(trial.logits)
        for trial in trials
    ]
    card.add("3D-CNN, NOR against disease, calibrated on other folds", predictions_of(entries, np.vstack(by_others), 2))
    return card
