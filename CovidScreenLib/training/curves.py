"""A run's history as a table and, where matplotlib is installed, as curves."""

import csv
from importlib import util
from pathlib import Path

from CovidScreenLib.atomic import replacing
from CovidScreenLib.training.checkpoints import History

PANEL_INCHES = 3.2


def write_history(history: History, folder: Path) -> None:
    with replacing(folder / "history.csv") as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(history[0]))
        writer.writeheader()
        writer.writerows(history)


def draw_curves(history: History, folder: Path) -> None:
    if util.find_spec("matplotlib") is None:
        return
    from matplotlib.figure import Figure

    names = [name for name in history[0] if name != "epoch"]
    figure = Figure(figsize=(PANEL_INCHES * len(names), PANEL_INCHES), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names)), names, strict=True):
        axes.plot([row["epoch"] for row in history], [row[name] for row in history], marker=".")
        axes.set(xlabel="epoch", title=name.replace("_", " "))
    with replacing(folder / "curves.png") as scratch:
        figure.savefig(scratch)
