"""The few figures that training itself needs. It runs on hosts that have no scikit-learn, so they are in numpy."""

import numpy as np

SMALLEST_PROBABILITY = 1e-12
TEMPERATURES = np.geomspace(0.25, 16, 121)


def auc(positive: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a positive scores above a negative, with ties as half."""
    negatives = np.sort(scores[~positive])
    below = sum(np.searchsorted(negatives, scores[positive], side).sum() for side in ("left", "right")) / 2
    return float(below / (positive.sum() * len(negatives)))


def macro_auc(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """One class against the rest, averaged over the classes present. Not a number if only one is."""
    present = np.unique(truth)
    return float(np.mean([auc(truth == k, probabilities[:, k]) for k in present])) if len(present) > 1 else np.nan


def balanced_log_loss(truth: np.ndarray, probabilities: np.ndarray) -> float:
    losses = -np.log(np.maximum(probabilities[np.arange(len(truth)), truth], SMALLEST_PROBABILITY))
    return float(np.mean([losses[truth == k].mean() for k in np.unique(truth)]))


def tempered(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    powers = np.maximum(probabilities.astype(np.float64), np.finfo(np.float64).tiny) ** (1 / temperature)
    return powers / powers.sum(-1, keepdims=True)


def fit_temperature(
    truth: np.ndarray, probabilities: np.ndarray, patients: int, floor: float = SMALLEST_PROBABILITY
) -> float:
    """The temperature that best calibrates held-out predictions, with every class counting alike.

    The targets are softened as Platt does, so that a few patients, all graded rightly, cannot justify certainty. An
    error counts no further once the true class has less than `floor`.
    """
    classes = probabilities.shape[1]
    targets = (np.eye(classes)[truth] * patients + 1 / classes) / (patients + 1)
    weights = 1 / np.bincount(truth)[truth]

    def loss(temperature: float) -> float:
        logs = np.log(np.maximum(tempered(probabilities, temperature), floor))
        return float(-(targets * logs).sum(1) @ weights)

    return float(min(TEMPERATURES, key=loss))


def class_weights(truth: np.ndarray, classes: int) -> np.ndarray:
    return len(truth) / (classes * np.bincount(truth, minlength=classes))
