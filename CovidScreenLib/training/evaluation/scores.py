"""The few figures that training itself needs. It runs on hosts that have no scikit-learn, so they are in numpy."""

import numpy as np

SMALLEST_PROBABILITY = 1e-12


def auc(positive: np.ndarray, scores: np.ndarray) -> float:
    """The probability that a positive scores above a negative, with ties as half."""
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


def class_weights(truth: np.ndarray, classes: int) -> np.ndarray:
    return len(truth) / (classes * np.bincount(truth, minlength=classes))
