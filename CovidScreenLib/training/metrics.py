"""Every figure of the three papers, with intervals that respect patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import cohen_kappa_score, confusion_matrix, matthews_corrcoef

from CovidScreenLib.training.scores import auc, macro_auc

RESAMPLES = 1000
CALIBRATION_BINS = 10


@dataclass(frozen=True, eq=False)
class Predictions:
    classes: Sequence[str]
    truth: np.ndarray
    scores: np.ndarray
    """[case, class]: probabilities, unless `decided` is given."""
    patients: np.ndarray
    decided: np.ndarray | None = None
    """The classes chosen by a method that gives no probabilities."""

    @property
    def chosen(self) -> np.ndarray:
        return self.scores.argmax(1) if self.decided is None else self.decided

    def where(self, rows: np.ndarray) -> "Predictions":
        decided = None if self.decided is None else self.decided[rows]
        return Predictions(self.classes, self.truth[rows], self.scores[rows], self.patients[rows], decided)


def pooled(parts: Sequence[Predictions]) -> Predictions:
    truth, scores, patients = (
        np.concatenate([getattr(p, name) for p in parts]) for name in ("truth", "scores", "patients")
    )
    return Predictions(parts[0].classes, truth, scores, patients)


def measure(predictions: Predictions, ordered: bool = False) -> dict[str, Any]:
    """`ordered` classes are grades, which get a weighted kappa. A figure that the cases cannot give is None."""
    truth, chosen, labels = predictions.truth, predictions.chosen, list(range(len(predictions.classes)))
    matrix = confusion_matrix(truth, chosen, labels=labels)
    per_class = {name: _one_against_rest(predictions, k) for k, name in enumerate(predictions.classes)}
    present = [figures for figures in per_class.values() if figures["cases"]]
    several = len(present) > 1
    figures: dict[str, Any] = {"cases": len(truth), "patients": len(set(predictions.patients))}
    figures |= {
        "auc": macro_auc(truth, predictions.scores) if several else None,
        "accuracy": float(np.mean(truth == chosen)),
        "balanced_accuracy": _balanced_accuracy(predictions),
        "mcc": float(matthews_corrcoef(truth, chosen)) if several else None,
    }
    for name in ("recall", "precision", "f1"):
        figures[f"weighted_{name}"] = sum((each[name] or 0) * each["cases"] for each in present) / len(truth)
    if ordered:
        kappa = float(cohen_kappa_score(truth, chosen, labels=labels, weights="quadratic")) if several else None
        figures |= {"quadratic_kappa": kappa, "off_by_two": int((abs(truth - chosen) >= 2).sum())}
    if predictions.decided is None:
        confidence, accuracy, counts = reliability(predictions)
        figures["calibration_error"] = float(np.average(abs(confidence - accuracy), weights=counts))
        figures["brier"] = float(((predictions.scores - np.eye(len(labels))[truth]) ** 2).sum(1).mean())
    return figures | {"intervals": _intervals(predictions), "per_class": per_class, "confusion": matrix.tolist()}


def reliability(predictions: Predictions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean confidence, the accuracy and the cases of each occupied bin of confidence."""
    confidence = predictions.scores.max(1)
    _, bins = np.unique(
        np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int), return_inverse=True
    )
    counts = np.bincount(bins)
    right = predictions.chosen == predictions.truth
    return np.bincount(bins, confidence) / counts, np.bincount(bins, right) / counts, counts


def _balanced_accuracy(predictions: Predictions) -> float:
    truth = predictions.truth
    return float(np.mean([np.mean(predictions.chosen[truth == k] == k) for k in np.unique(truth)]))


def _one_against_rest(predictions: Predictions, k: int) -> dict[str, Any]:
    actual, called = predictions.truth == k, predictions.chosen == k
    hit, miss, alarm, clear = (
        int((a & c).sum()) for c, a in ((called, actual), (~called, actual), (called, ~actual), (~called, ~actual))
    )

    def ratio(part: float, whole: float) -> float | None:
        return part / whole if whole else None

    return {
        "cases": hit + miss,
        "recall": ratio(hit, hit + miss),
        "specificity": ratio(clear, clear + alarm),
        "precision": ratio(hit, hit + alarm),
        "npv": ratio(clear, clear + miss),
        "f1": ratio(2 * hit, 2 * hit + miss + alarm),
        "mcc": ratio(
            hit * clear - miss * alarm, ((hit + miss) * (hit + alarm) * (clear + miss) * (clear + alarm)) ** 0.5
        ),
        "auc": auc(actual, predictions.scores[:, k]) if actual.any() and not actual.all() else None,
    }


def _intervals(predictions: Predictions) -> dict[str, list[float]]:
    """95% intervals from resampling whole patients, since one patient's images are near copies."""
    _, owners = np.unique(predictions.patients, return_inverse=True)
    classes, patients = len(np.unique(predictions.truth)), owners.max() + 1
    if classes < 2 or patients <= classes:
        return {}
    random, draws = np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        times = np.bincount(random.integers(patients, size=patients), minlength=patients)
        sample = predictions.where(np.repeat(np.arange(len(owners)), times[owners]))
        if len(np.unique(sample.truth)) == classes:
            accuracy = np.mean(sample.truth == sample.chosen)
            draws.append((macro_auc(sample.truth, sample.scores), accuracy, _balanced_accuracy(sample)))
    bounds = np.percentile(draws, (2.5, 97.5), axis=0).T.tolist()
    return dict(zip(("auc", "accuracy", "balanced_accuracy"), bounds, strict=True))
