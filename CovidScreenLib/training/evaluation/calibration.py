"""Calibrations, fitted to a network's answers for left-out patients. In each, every class counts alike."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.networks.calibration import Calibration, PlattScaling, log_odds_of_disease
from CovidScreenLib.training.evaluation.scores import SMALLEST_PROBABILITY, class_weights

TEMPERATURES = np.geomspace(0.25, 16, 121)
"""In steps of 3.5%. A few patients may make a network four times as sure, but no more."""
OUTLIER_PROBABILITY = 0.01
"""An error counts no further below this, or a few chests whose masks failed would flatten all other probabilities."""


def logits_of(probabilities: NDArray) -> NDArray:
    return np.log(np.maximum(probabilities.astype(np.float64), np.finfo(np.float32).tiny))


def fit_temperature(truth: NDArray, logits: NDArray, patients: int, floor: float = SMALLEST_PROBABILITY) -> Calibration:
    """The targets are softened as Platt does, so that a few patients, all graded rightly, cannot justify certainty."""
    classes = logits.shape[1]
    targets = (np.eye(classes)[truth] * patients + 1 / classes) / (patients + 1)
    weights = 1 / np.bincount(truth)[truth]

    def loss(calibration: Calibration) -> float:
        return float(-(targets * np.log(np.maximum(calibration.probabilities(logits), floor))).sum(1) @ weights)

    return min(map(Calibration, TEMPERATURES.tolist()), key=loss)


def fit_grades(truth: NDArray, logits: NDArray) -> Calibration:
    """Disease against NOR by a line, and the grades by a temperature. A chest that could as well be clear as mild gets
    even odds."""
    ill, classes = truth > 0, logits.shape[1]
    among_grades = Calibration()
    if classes > 2:
        among_grades = fit_temperature(truth[ill] - 1, logits[ill, 1:], int(ill.sum()), OUTLIER_PROBABILITY)
    weights = class_weights(truth, classes)[truth]
    return replace(among_grades, detection=_fit_line(log_odds_of_disease(logits), ill, weights, OUTLIER_PROBABILITY))


def fit_platt(truth: NDArray[np.bool_], log_odds: NDArray) -> PlattScaling | None:
    """With softened targets. None if a class is absent, or if the log odds speak against the truth."""
    if truth.all() or not truth.any() or log_odds[truth].mean() <= log_odds[~truth].mean():
        return None
    peers = np.where(truth, truth.sum(), (~truth).sum())
    sureness = (peers + 1) / (peers + 2)
    return _fit_line(log_odds, np.where(truth, sureness, 1 - sureness), 1 / peers)


def _fit_line(log_odds: NDArray, targets: NDArray, weights: NDArray, floor: float = 1e-300) -> PlattScaling:
    from scipy.optimize import minimize  # A bare training host fits only temperatures.

    def loss(line: NDArray) -> float:
        scaled = PlattScaling(*line).log_odds(log_odds)
        if_ill, if_healthy = np.minimum(np.logaddexp(0, [-scaled, scaled]), -np.log(floor))
        return float(np.average(targets * if_ill + (1 - targets) * if_healthy, weights=weights))

    slopes = (1e-3, 1 / TEMPERATURES[0])
    return PlattScaling(*minimize(loss, (1, 0), bounds=(slopes, (None, None))).x.tolist())
