"""One training or evaluation: where it writes, what it runs on, whom it tells, and its folds."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from torch import nn

from CovidScreenLib.core.installation import __version__, require
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.networks.torch_runtime import choose_device
from CovidScreenLib.networks.weights import ModelFile, read_model, write_model
from CovidScreenLib.training.engine.checkpoints import History
from CovidScreenLib.training.engine.loop import TrainingTask, fit
from CovidScreenLib.training.engine.process_group import ProcessGroup, join_process_group
from CovidScreenLib.training.engine.recipe import Recipe
from CovidScreenLib.training.engine.run_folder import EVALUATION_FILES, MODEL, TRAINING_FILES, run_folder

Part = TypeVar("Part")
Notify = Callable[[str], None]
"""Told at once, in a sentence, of a file that is skipped or a caveat."""


def warn(sentence: str) -> None:
    warnings.warn(sentence, stacklevel=2)


@dataclass(frozen=True)
class Run:
    folder: Path
    group: ProcessGroup
    progress: Progress = silent
    notify: Notify = warn

    @property
    def device(self) -> str:
        return self.group.device.type

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    def during(self, start: float, end: float = 1) -> "Run":
        """The part of the run that takes this share of its progress."""
        return replace(self, progress=portion(self.progress, start, end))

    def in_turn(self, folders: Sequence[str]) -> list["Run"]:
        """A run in each sub-folder, with an equal share of the progress. An empty name is this folder."""
        return [
            replace(self.during(number / len(folders), (number + 1) / len(folders)), folder=self.folder / name)
            for number, name in enumerate(folders)
        ]

    def folds(self, parts: Sequence[Part], final: Part | None = None, first: int = 1) -> list[tuple["Run", Part]]:
        """A run in fold1, fold2 and so on for each part to leave out; then one in this folder, for `final`."""
        plan = {f"fold{number}": part for number, part in enumerate(parts, first)}
        if final is not None:
            plan[""] = final
        return list(zip(self.in_turn(list(plan)), plan.values(), strict=True))

    def fit(self, network: nn.Module, task: TrainingTask, recipe: Recipe) -> History:
        return fit(network, task, recipe, self.folder, self.group, self.progress)

    def model(
        self, kind: str, tensors: dict[str, np.ndarray], settings: dict[str, Any], provenance: dict[str, Any]
    ) -> ModelFile:
        """This run's model, which can be scored and calibrated before it is saved."""
        return ModelFile(self.folder / MODEL, kind, settings, provenance | {"version": __version__}, tensors, sha256="")

    def save(self, model: ModelFile) -> Path:
        """All processes must call it."""
        if self.group.is_main:
            save_model(model)
        self.group.barrier()
        return model.path


def save_model(model: ModelFile) -> None:
    write_model(model.path, model.kind, model.tensors, model.settings, model.provenance)


@contextmanager
def training_run(
    out: str | Path,
    inputs: Iterable[object],
    device: str,
    overwrite: bool,
    progress: Progress,
    notify: Notify = warn,
    workers: int | None = None,
    names: Sequence[str] = TRAINING_FILES,
) -> Iterator[Run]:
    """`inputs` are never overwritten. Of several processes, only the first speaks."""
    group = join_process_group(device, workers)
    with run_folder(out, overwrite, inputs, names) as folder:
        yield Run(folder, group, progress, notify if group.is_main else lambda _: None)


@contextmanager
def evaluation_run(
    out: str | Path | None, inputs: Iterable[object], device: str, overwrite: bool, progress: Progress, notify: Notify
) -> Iterator[Run]:
    """With no `out`, its folder vanishes afterwards."""
    require("train", "Evaluation")
    group = ProcessGroup(choose_device(device))
    with run_folder(out, overwrite, inputs, EVALUATION_FILES) as folder:
        yield Run(folder, group, progress, notify)


def models_in(path: Path, kind: str) -> list[ModelFile]:
    """One model file; or, from a run's folder, its model and then those of its folds."""
    files = [*path.glob(MODEL), *sorted(path.glob(f"fold*/{MODEL}"))]
    return [read_model(file, kind) for file in files or [path]]
