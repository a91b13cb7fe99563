"""Left-out results to a grader's calibration: one for NOR against disease, and one among the grades."""

from dataclasses import dataclass

import numpy as np

from CovidScreenLib.networks.grader.trained import Detection, calibrated
from CovidScreenLib.training.evaluation.scores import TEMPERATURES, class_weights, fit_temperature

TINY = 1e-30
FLOOR = 0.01
"""Without it, the few chests whose masks failed outright would flatten every other chest's probabilities."""
SHIFTS = np.linspace(-3, 3, 61)


@dataclass(frozen=True)
class Calibration:
    temperature: float
    detection: Detection | None = None

    def of(self, probabilities: np.ndarray) -> np.ndarray:
        return calibrated(np.log(probabilities.astype(float) + TINY), self.temperature, self.detection)


def fit_calibration(truth: np.ndarray, probabilities: np.ndarray) -> Calibration:
    """Every class counts alike, so a chest that could as well be clear as mild gets even odds."""
    ill, classes = truth > 0, probabilities.shape[1]
    temperature = fit_temperature(truth[ill] - 1, probabilities[ill, 1:], int(ill.sum()), FLOOR) if classes > 2 else 1.0
    log_odds = np.log(probabilities[:, 1:].sum(1, float) + TINY) - np.log(probabilities[:, 0].astype(float) + TINY)
    weights, towards_truth = class_weights(truth, classes)[truth], np.where(ill, 1, -1)

    def loss(detection: Detection) -> float:
        errors = np.logaddexp(0, -towards_truth * (detection.slope * log_odds + detection.shift))
        return float(np.minimum(errors, -np.log(FLOOR)) @ weights)

    choices = (Detection(float(1 / own), float(shift)) for own in TEMPERATURES for shift in SHIFTS)
    return Calibration(temperature, min(choices, key=loss))
