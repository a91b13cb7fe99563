"""A method's accuracy, from patients that it never saw."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from CovidScreenLib.networks.models import with_anatomy
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.scans.working_grid import Continuity
from CovidScreenLib.segmentation.accuracy import Accuracy, FoundLesion, Validated
from CovidScreenLib.segmentation.confidence import CONFIDENT, evidence_of
from CovidScreenLib.segmentation.learned import Learned
from CovidScreenLib.segmentation.nodules import nodules_apart
from CovidScreenLib.segmentation.protocol import Chest
from CovidScreenLib.training.data.cases import Known, Subject
from CovidScreenLib.training.data.targets import nodules_in
from CovidScreenLib.training.segmenter.scoring import Score
from CovidScreenLib.training.simulation.hard_cases import ClearChest, with_round_lesions

SAFETY_FACTOR = 1.5
"""A few healthy chests understate the false positives of the next one."""
LOWEST_LIMIT_PERCENT = 0.5
COVERED_PERCENT = 90
UNMEASURED = Accuracy(detection_limit_percent=1.0, error_scale=2.0)
"""Cautious values for where the data has no healthy chest, or no case with both masks."""
PATIENTS_FOR_A_RANGE, HEALTHY_PATIENTS_FOR_A_LIMIT = 14, 8
"""As many as the shipped model was measured on."""
SMALLEST_ML = 0.1
"""Smaller specks are never listed, and there are so many that they would steer the fit."""
LEAST_OVERLAP = 0.2
"""Of an opacity with the reference, for it to count as real. Outlines of small, faint lesions agree no better."""
FEWEST_OF_EACH = 25
"""Real and false opacities, to fit five numbers."""
DIAMETERS_MM, CONTRASTS_HU = (8, 12, 16, 24, 32), (100, 200, 400)
TRIALS_A_CHEST = 3
RELIABLE = 0.9


@dataclass(frozen=True, eq=False)
class Candidates:
    """The opacities that a network marks before any calibration."""

    evidence: NDArray
    real: NDArray


def candidates_in(subject: Subject, model: ModelFile, device: str) -> Candidates | None:
    """None unless the subject is a volume in which every opacity is known. A real nodule counts neither way."""
    chest = Chest(subject.scan, with_anatomy(model), device)
    if chest.volume.continuity is not Continuity.VOLUME or (
        subject.opacities is None and not subject.case.has_no_pneumonia
    ):
        return None
    lung, components, evidence = _marked(chest, model)
    truth = chest.volume.share_of(subject.opacities > 0) if subject.opacities is not None else np.zeros(lung.shape)
    kept = evidence[:, 0] >= math.log(SMALLEST_ML)
    if subject.case.known in (Known.NODULES, Known.NO_PNEUMONIA):
        kept &= _means(nodules_in(chest.volume, lung), components) < LEAST_OVERLAP
    return Candidates(evidence[kept], (_means(truth, components) >= LEAST_OVERLAP)[kept])


def fitted_calibration(candidates: Sequence[Candidates]) -> tuple[float, ...] | None:
    from sklearn.linear_model import LogisticRegression

    real = np.concatenate([np.zeros(0, bool), *(some.real for some in candidates)])
    if min(real.sum(), (~real).sum()) < FEWEST_OF_EACH:
        return None
    fitted = LogisticRegression().fit(np.concatenate([some.evidence for some in candidates]), real)
    return tuple(round(float(value), 3) for value in (*fitted.intercept_, *fitted.coef_[0]))


def detection_rates(
    clear_chests: Iterable[tuple[Subject, ModelFile]], accuracy: Accuracy, device: str
) -> dict[tuple[float, float], float]:
    """By diameter and contrast, the share of implanted balls of ground glass that are found with confidence."""
    kinds: list[tuple[float, float]] = list(product(DIAMETERS_MM, CONTRASTS_HU))
    found = []
    for subject, model in clear_chests:
        host = ClearChest.of(subject)
        random = host.random()
        for _ in range(TRIALS_A_CHEST if host.is_whole else 0):
            scan, balls = with_round_lesions(host, kinds, random)
            chest = Chest(scan, with_anatomy(model), device)
            _, components, evidence = _marked(chest, model)
            sure = np.concatenate([[False], accuracy.confidence_in(evidence) >= CONFIDENT])
            found.append(
                [sure[components[chest.volume.nearest(np.argwhere(ball))]].mean() >= LEAST_OVERLAP for ball in balls]
            )
    return dict(zip(kinds, np.mean(found, 0).tolist(), strict=True)) if found else {}


def smallest_lesions(rates: dict[tuple[float, float], float]) -> tuple[FoundLesion, ...]:
    """For each contrast, the diameter from which every size that was tried is reliably found."""
    smallest = []
    for contrast in CONTRASTS_HU:
        missed = max((size for size in DIAMETERS_MM if rates.get((size, contrast), 0) < RELIABLE), default=0)
        if larger := [size for size in DIAMETERS_MM if size > missed]:
            smallest.append(FoundLesion(diameter_mm=larger[0], contrast_hu=contrast))
    return tuple(smallest)


def measured_accuracy(scores: Sequence[Score]) -> Accuracy:
    """The error scale, and the detection limit of a method that has no calibration."""
    scores = [score for score in scores if score.perturbation is None]
    limit, scale = UNMEASURED.detection_limit_percent, UNMEASURED.error_scale
    if false_positives := [max(score.involvement) for score in scores if score.healthy]:
        limit = max(LOWEST_LIMIT_PERCENT, math.ceil(10 * SAFETY_FACTOR * max(false_positives)) / 10)
    if errors := _scaled_errors(scores, limit):
        scale = math.ceil(100 * np.percentile(errors, COVERED_PERCENT)) / 100
    return Accuracy(limit, scale)


def without_false_precision(accuracy: Accuracy, scores: Sequence[Score], shipped: Accuracy) -> Accuracy:
    """What too few patients measured is no narrower than what the shipped model has. Adds how the model scored."""
    accuracy = replace(accuracy, validated=validated_by(scores))
    if len({score.patient for score in scores if _has_error(score)}) < PATIENTS_FOR_A_RANGE:
        errors = _scaled_errors(scores, UNMEASURED.detection_limit_percent)
        widest = max(accuracy.error_scale or 0, shipped.error_scale or 0, *errors)
        accuracy = replace(accuracy, error_scale=round(widest, 2))
    if len({score.patient for score in scores if score.healthy}) < HEALTHY_PATIENTS_FOR_A_LIMIT:
        limit = 0 if accuracy.calibration else max(accuracy.detection_limit_percent, UNMEASURED.detection_limit_percent)
        accuracy = replace(accuracy, detection_limit_percent=limit, smallest_lesions=())
    return accuracy


def validated_by(scores: Sequence[Score]) -> Validated:
    def mean(dice: list[float | None]) -> float | None:
        known = [value for value in dice if value is not None]
        return round(float(np.mean(known)), 3) if known else None

    return Validated(
        patients=len({score.patient for score in scores if score.diseased}),
        lung_dice=mean([score.lung_dice for score in scores]),
        opacity_dice=mean([score.opacity_dice for score in scores if score.diseased or score.single_slice]),
    )


def _has_error(score: Score) -> bool:
    return bool(score.true_involvement) and not score.single_slice


def _scaled_errors(scores: Sequence[Score], least_percent: float) -> list[float]:
    return [
        abs(found - true) / math.sqrt(max(found, least_percent))
        for score in filter(_has_error, scores)
        for found, true in zip(score.involvement[:2], score.true_involvement or (), strict=False)
    ]


def _marked(chest: Chest, model: ModelFile) -> tuple[NDArray, NDArray, NDArray]:
    share, probabilities, _ = Learned(model).predict(chest)
    return share > 0.5, *evidence_of(nodules_apart(probabilities, share, chest.volume)[0], share, chest.volume)


def _means(values: NDArray, components: NDArray) -> NDArray:
    inside = components > 0
    return np.array(
        ndimage.mean(values[inside], components[inside], np.arange(1, components.max() + 1)) if inside.any() else []
    )
