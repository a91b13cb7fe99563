"""The whole state of a run in one model file, so that a kill at any moment leaves a state to resume from."""

import csv
import json
from dataclasses import dataclass, field, fields
from importlib import util
from pathlib import Path
from typing import Any

import numpy as np
import torch

from CovidScreenLib.core.files import replacing
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.networks.weights import read_model, tensors_of, write_model

KIND = "checkpoint"
History = list[dict[str, float]]
"""One row an epoch: epoch, rate, loss, and whatever validation returned."""
PANEL_INCHES = 3.2


@dataclass
class Position:
    """How far a run has come."""

    history: History = field(default_factory=list)
    steps: int = 0
    """Optimiser steps in the unfinished epoch; `batches` and `loss_sum` count likewise."""
    batches: int = 0
    loss_sum: float = 0.0
    scaler: dict[str, Any] = field(default_factory=dict)
    best_weights: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    identity: dict[str, Any]
    """The settings and data of the run. Only a run with the same may resume."""
    network: torch.nn.Module
    optimiser: torch.optim.Optimizer

    def save(self, position: Position) -> None:
        tensors = {f"network/{name}": array for name, array in tensors_of(self.network).items()}
        tensors |= {f"best/{name}": array for name, array in position.best_weights.items()}
        for index, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value.cpu().numpy() for name, value in state.items()}
        plain = {part.name: getattr(position, part.name) for part in fields(position) if part.name != "best_weights"}
        write_model(self.path, KIND, tensors, self.identity, plain)

    def restore(self) -> Position:
        """Load the network and optimiser from the file, if there is one."""
        if not self.path.exists():
            return Position()
        saved = read_model(self.path, KIND)
        identity = json.loads(json.dumps(self.identity))
        if changed := sorted(key for key in identity | saved.settings if identity.get(key) != saved.settings.get(key)):
            raise Refusal(
                "other_run",
                "{folder} holds a run that differs from this one in: {settings}. Repeat that run's command to resume "
                "it, or choose another output folder.",
                folder=self.path.parent,
                settings=changed,
            )

        def part(prefix: str) -> dict[str, np.ndarray]:
            return {name.removeprefix(prefix): a for name, a in saved.tensors.items() if name.startswith(prefix)}

        load_weights(self.network, part("network/"))
        state = self.optimiser.state_dict()
        for index, parameter in enumerate(self.network.parameters()):
            if moments := part(f"optimiser/{index}/"):
                state["state"][index] = {name: _laid_out_like(parameter, array) for name, array in moments.items()}
        self.optimiser.load_state_dict(state)
        return Position(**saved.provenance, best_weights=part("best/"))


def load_weights(network: torch.nn.Module, weights: dict[str, np.ndarray]) -> None:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def _laid_out_like(parameter: torch.Tensor, array: np.ndarray) -> torch.Tensor:
    """Another memory layout takes other kernels, which round differently."""
    tensor = torch.tensor(array)
    return torch.empty_like(parameter).copy_(tensor) if tensor.shape == parameter.shape else tensor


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
