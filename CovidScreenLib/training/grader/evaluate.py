"""The 3D-CNN and the measured grade, scored on the same studies."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from CovidScreenLib.analysis.grade import MILD_UP_TO_PERCENT, MODERATE_UP_TO_PERCENT
from CovidScreenLib.core.installation import SHIPPED_GRADER
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.networks.grader.trained import CLASSES, TrainedGrader
from CovidScreenLib.networks.weights import read_model
from CovidScreenLib.training.data.cache import Entry
from CovidScreenLib.training.data.splits import unseen
from CovidScreenLib.training.engine.run import Notify, Run, evaluation_run, warn
from CovidScreenLib.training.evaluation.scorecard import Predictions, Scorecard
from CovidScreenLib.training.grader.studies import in_classes, load_studies, most_classes

PREPARING_SHARE = 0.9
PAPER_AUC = {4: "0.893 +/- 0.035", 2: "0.914 +/- 0.049"}


def evaluate_grader(
    data: str | Path,
    model: str | Path | None = None,
    *,
    out: str | Path | None = None,
    cache: str | Path | None = None,
    lungs: str | None = None,
    opacities: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = warn,
) -> Scorecard:
    """Score `model`, or the shipped one, on the patients of `data` that it was not trained on."""
    file, methods = read_model(model or SHIPPED_GRADER, "grader"), {"lungs": lungs, "opacities": opacities}
    with evaluation_run(out, [data, model], device, overwrite, progress, notify) as run:
        spec, preparing = TrainedGrader(file).spec, run.during(0, PREPARING_SHARE)
        entries = load_studies(Path(data), spec, methods, Path(cache or run.cache), preparing, workers)
        fair, remarks = unseen(entries, file.provenance)
        card = score_trials([(file.path, fair)], run.during(PREPARING_SHARE))
        if not card.figures:
            raise Refusal("none_graded", "{reason}", reason=" ".join(card.remarks))
        card.remarks[:0] = [*remarks, file.provenance.get("summary", "")]
        if out:
            card.save(run.folder)
    return card


def score_trials(trials: Sequence[tuple[Path, Sequence[Entry]]], run: Run) -> Scorecard:
    """Each model on its own unseen studies, in four classes where model and labels have them, and in two.

    A study that the analysis does not grade gets no probabilities from it either, so it is not scored.
    """
    ungraded = [entry for _, test in trials for entry in test if entry.facts["grade"] is None]
    trials = [(path, [entry for entry in test if entry.facts["grade"] is not None]) for path, test in trials]
    entries, rows = [entry for _, test in trials for entry in test], []
    card = Scorecard(ordered=True, remarks=remarks_on_ungraded(ungraded, len(entries)))
    if not entries:
        return card
    for path, test in trials:
        grader = TrainedGrader(read_model(path, "grader"))
        for entry in test:
            rows.append(grader.probabilities(entry.array("input"), run.device))
            run.progress(len(rows) / len(entries), "Scoring")
    probabilities = np.array(rows)
    fold = np.repeat(np.arange(len(trials)), [len(test) for _, test in trials])
    for count in sorted({min(most_classes(entries), probabilities.shape[1]), 2}, reverse=True):
        network = predictions_of(entries, probabilities, count)
        folds = [network.where(fold == number) for number in range(len(trials))]
        measured = measured_predictions(entries, network)
        areas = {
            "3D-CNN": card.add_folds(f"3D-CNN, {count} classes", network, folds)["auc"],
            "measured grade": card.add(f"Measured grade, {count} classes", measured)["auc"],
        }
        ours = [f"{name} {area:.3f}" for name, area in areas.items() if area is not None]
        card.remarks.append(
            f"AUC in {count} classes: {', '.join([*ours, f'Hasan et al. on MosMed {PAPER_AUC[count]}'])}."
        )
        card.remarks.append(f"In {count} classes: {what_it_adds(network, measured)}")
    return card


def what_it_adds(network: Predictions, measured: Predictions) -> str:
    wrong, flagged = measured.chosen != measured.truth, network.chosen != measured.chosen
    return (
        f"the 3D-CNN favours another grade for {np.sum(flagged & wrong)} of the {np.sum(wrong)} whose measured grade "
        f"is wrong, and for {np.sum(flagged & ~wrong)} of the {np.sum(~wrong)} where it is right."
    )


def remarks_on_ungraded(ungraded: Sequence[Entry], scored: int) -> list[str]:
    """By label, since the figures flatter a method that declines the hardest grade."""
    if not ungraded:
        return []
    labels = ", ".join(f"{count} {label}" for label, count in Counter(entry.label for entry in ungraded).items())
    return [
        f"The analysis gives no grade to {len(ungraded)} of the {len(ungraded) + scored} studies ({labels}), "
        f"so they are not scored. Of one it says: {ungraded[0].facts['not_graded_because']}"
    ]


def predictions_of(entries: Sequence[Entry], probabilities: np.ndarray, count: int) -> Predictions:
    if count < probabilities.shape[1]:
        probabilities = np.stack([probabilities[:, 0], probabilities[:, 1:].sum(1)], 1)
    truth = np.array([CLASSES[count].index(entry.label) for entry in in_classes(entries, count)])
    return Predictions(CLASSES[count], truth, probabilities, np.array([entry.patient for entry in entries]))


def measured_predictions(entries: Sequence[Entry], like: Predictions) -> Predictions:
    """The measured grade as a classifier. For the AUC, a class scores how deep inside its band the worse lung lies."""
    count = len(like.classes)
    percent, limit = np.array([[e.facts["worse_percent"], e.facts["detection_limit_percent"]] for e in entries]).T
    edges = [-np.inf, *[limit, MILD_UP_TO_PERCENT, MODERATE_UP_TO_PERCENT][: count - 1], np.inf]
    depths = np.stack([np.minimum(percent - edges[k], edges[k + 1] - percent) for k in range(count)], 1)
    decided = np.array([min(list(Grade).index(entry.facts["grade"]), count - 1) for entry in entries])
    return replace(like, scores=depths, decided=decided)
