"""An evaluation's figures as text, JSON and plots."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from CovidScreenLib.core.files import replacing
from CovidScreenLib.training.engine.run_folder import write_json, write_text
from CovidScreenLib.training.evaluation.metrics import Predictions, measure, reliability
from CovidScreenLib.training.evaluation.scores import macro_auc

WORDS = {"auc": "AUC", "mcc": "MCC", "npv": "NPV", "f1": "F1", "brier": "Brier score", "weighted_f1": "weighted F1"}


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
