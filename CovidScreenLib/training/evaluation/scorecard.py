"""Every figure of the three papers, with intervals that respect patients, and the same as text, JSON and plots."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import metrics

from CovidScreenLib.core.files import replacing
from CovidScreenLib.training.engine.run_folder import write_json, write_text
from CovidScreenLib.training.evaluation.scores import macro_auc

RESAMPLES = 1000
CALIBRATION_BINS = 10

WORDS = {"auc": "AUC", "mcc": "MCC", "npv": "NPV", "f1": "F1", "brier": "Brier score", "weighted_f1": "weighted F1"}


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
    matrix = metrics.confusion_matrix(truth, chosen, labels=labels)
    per_class = {name: _one_against_rest(predictions, k) for k, name in enumerate(predictions.classes)}
    present = np.unique(truth)
    several = len(present) > 1
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, chosen, labels=labels, average="weighted", zero_division=0
    )
    figures: dict[str, Any] = {
        "cases": len(truth),
        "patients": len(set(predictions.patients)),
        "auc": float(np.mean([own["auc"] for own in per_class.values() if own["cases"]])) if several else None,
        "accuracy": float(metrics.accuracy_score(truth, chosen)),
        "balanced_accuracy": float(metrics.recall_score(truth, chosen, labels=present, average="macro")),
        "mcc": float(metrics.matthews_corrcoef(truth, chosen)) if several else None,
        "weighted_recall": float(recall),
        "weighted_precision": float(precision),
        "weighted_f1": float(f1),
    }
    if ordered:
        kappa = float(metrics.cohen_kappa_score(truth, chosen, labels=labels, weights="quadratic")) if several else None
        figures |= {"quadratic_kappa": kappa, "off_by_two": int((abs(truth - chosen) >= 2).sum())}
    if predictions.decided is None:
        confidence, accuracy, counts = reliability(predictions)
        figures["calibration_error"] = float(np.average(abs(confidence - accuracy), weights=counts))
        figures["brier"] = len(labels) * float(
            metrics.mean_squared_error(np.eye(len(labels))[truth], predictions.scores)
        )
    return figures | {"intervals": _intervals(predictions), "per_class": per_class, "confusion": matrix.tolist()}


def reliability(predictions: Predictions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean confidence, the accuracy and the cases of each occupied bin of confidence.

    scikit-learn's `calibration_curve` leaves out the cases, by which the calibration error weighs a bin.
    """
    confidence = predictions.scores.max(1)
    _, bins = np.unique(
        np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int), return_inverse=True
    )
    counts = np.bincount(bins)
    right = predictions.chosen == predictions.truth
    return np.bincount(bins, confidence) / counts, np.bincount(bins, right) / counts, counts


def _one_against_rest(predictions: Predictions, k: int) -> dict[str, Any]:
    actual, called = predictions.truth == k, predictions.chosen == k
    (precision, npv), (recall, specificity), (f1, _), _ = metrics.precision_recall_fscore_support(
        actual, called, labels=[True, False], zero_division=np.nan
    )
    has_both, calls_both = len(set(actual)) == 2, len(set(called)) == 2
    figures = {
        "recall": recall,
        "specificity": specificity,
        "precision": precision,
        "npv": npv,
        "f1": f1,
        "mcc": metrics.matthews_corrcoef(actual, called) if has_both and calls_both else np.nan,
        "auc": metrics.roc_auc_score(actual, predictions.scores[:, k]) if has_both else np.nan,
    }
    return {"cases": int(actual.sum())} | {name: None if np.isnan(x) else float(x) for name, x in figures.items()}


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
            draws.append(_headline_figures(sample))
    bounds = np.percentile(draws, (2.5, 97.5), axis=0).T.tolist()
    return dict(zip(("auc", "accuracy", "balanced_accuracy"), bounds, strict=True))


def _headline_figures(sample: Predictions) -> tuple[float, float, float]:
    """AUC, accuracy and balanced accuracy. scikit-learn takes 11 s over the resamples of 222 cases, and this 0.2 s."""
    is_right = sample.truth == sample.chosen
    recalls = [is_right[sample.truth == k].mean() for k in np.unique(sample.truth)]
    return macro_auc(sample.truth, sample.scores), float(is_right.mean()), float(np.mean(recalls))


@dataclass
class Scorecard:
    ordered: bool = False
    figures: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By the title of each section."""
    remarks: list[str] = field(default_factory=list)
    predictions: dict[str, Predictions] = field(default_factory=dict)

    def add(self, title: str, predictions: Predictions) -> dict[str, Any]:
        self.predictions[title] = predictions
        self.figures[title] = measure(predictions, self.ordered)
        return self.figures[title]

    def add_folds(self, title: str, whole: Predictions, folds: list[Predictions]) -> dict[str, Any]:
        areas = [macro_auc(fold.truth, fold.scores) for fold in folds if len(set(fold.truth)) > 1]
        figures = self.add(title, whole)
        if len(areas) > 1:
            figures |= {"mean_fold_auc": float(np.mean(areas)), "sd_fold_auc": float(np.std(areas, ddof=1))}
        return figures

    def __str__(self) -> str:
        return "\n\n".join([*(_section(title, figures) for title, figures in self.figures.items()), *self.remarks])

    def save(self, folder: Path) -> None:
        for title, predictions in self.predictions.items():
            _plot(
                title,
                predictions,
                self.figures[title],
                folder / f"{re.sub(r'[^a-z0-9]+', '-', title.lower()).strip('-')}.png",
            )
        write_text(folder / "evaluation.txt", f"{self}\n")
        write_json(folder / "evaluation.json", {"sections": self.figures, "remarks": self.remarks})


def _words(key: str) -> str:
    return WORDS.get(key, key.replace("_", " ").replace("auc", "AUC"))


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def _section(title: str, figures: dict[str, Any]) -> str:
    lines = [title, "-" * len(title)]
    for key, value in figures.items():
        if not isinstance(value, dict | list):
            interval = figures["intervals"].get(key)
            lines.append(
                f"{_words(key):<20}{_number(value)}"
                + (" (95%: {:.3f} to {:.3f})".format(*interval) if interval else "")
            )
    per_class = figures["per_class"]
    table = [["", *map(_words, next(iter(per_class.values()))), *(f"as {name}" for name in per_class)]]
    for (name, own), row in zip(per_class.items(), figures["confusion"], strict=True):
        table.append([name, *map(_number, [*own.values(), *row])])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(lines + ["  ".join(map(str.rjust, row, widths)) for row in table])


def _plot(title: str, predictions: Predictions, figures: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure
    from sklearn.metrics import roc_curve

    names = [name.replace("$", r"\$") for name in predictions.classes]
    calibrated = predictions.decided is None
    figure = Figure(figsize=(12 if calibrated else 8, 4.2), layout="constrained")
    figure.suptitle(title, parse_math=False)
    roc, confusion, *calibration = figure.subplots(1, 3 if calibrated else 2)
    roc.plot((0, 1), (0, 1), ":", color="grey", label="chance")
    for k, own in enumerate(figures["per_class"].values()):
        if own["auc"] is not None:
            alarms, hits, _ = roc_curve(predictions.truth == k, predictions.scores[:, k])
            roc.plot(alarms, hits, label=f"{names[k]}: AUC {own['auc']:.3f}")
    roc.set(xlabel="1 - specificity", ylabel="recall")
    roc.legend(loc="lower right")
    matrix = np.array(figures["confusion"])
    confusion.imshow(matrix / np.maximum(matrix.sum(1, keepdims=True), 1), cmap="Blues", vmin=0, vmax=1.6)
    for (row, column), count in np.ndenumerate(matrix):
        confusion.text(column, row, count, ha="center", va="center")
    places = range(len(names))
    confusion.set(xticks=places, yticks=places, xticklabels=names, yticklabels=names, xlabel="called", ylabel="true")
    for axes in calibration:
        confidence, accuracy, counts = reliability(predictions)
        axes.plot((0, 1), (0, 1), ":", color="grey")
        axes.scatter(confidence, accuracy, 15 + 300 * counts / counts.sum())
        axes.set(xlabel="confidence", ylabel="accuracy")
    with replacing(path) as scratch:
        figure.savefig(scratch)
