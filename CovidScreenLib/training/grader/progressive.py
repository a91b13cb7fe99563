"""The 3D-CNN's two presets, and its training at each size in turn with the weights carried over."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.networks.calibration import Calibration
from CovidScreenLib.networks.grader.modules import Grader, views_of
from CovidScreenLib.networks.grader.spec import InputSpec, Layout
from CovidScreenLib.networks.grader.trained import CLASSES
from CovidScreenLib.networks.weights import tensors_of
from CovidScreenLib.training.data.cache import Entry
from CovidScreenLib.training.engine.classifying import OF_THE_PAPER, Augmentation, Feed
from CovidScreenLib.training.engine.process_group import ProcessGroup
from CovidScreenLib.training.engine.recipe import Precision, Recipe
from CovidScreenLib.training.engine.run import Run
from CovidScreenLib.training.grader.studies import TRUTH

DEFAULT_STAGES = {"paper": ("P4", "P5", "P6"), "compact": ("C1", "C2", "C3")}
# Shifts and turns would push a part of a closely boxed lung out of view, and with it a part of the grade.
COMPACT_AUGMENTATION_STRENGTH = 0.2
PAPER_PATIENCE, PAPER_DECAY = 15, 0.98
"""The paper lowers its rate exponentially, and does not say how fast."""
MOST_VOXELS_KEPT = 1000
"""A stage so small spends longer reading its views than learning from them, and they take 60 kB a study to keep."""
OUTLINE_WEIGHT = 4
"""Brings the mean loss of a voxel to that of the grade. More drowns the question of NOR in the large lesions."""


@dataclass(frozen=True)
class Stage:
    name: str
    size: tuple[int, int, int]
    """z, y, x."""
    views: int
    batch: int
    epochs: int
    rate: float


STAGES = {
    "paper": (
        Stage("P1", (9, 16, 16), 64, 32, 200, 1e-4),
        Stage("P2", (12, 32, 32), 32, 32, 200, 1e-4),
        Stage("P3", (15, 64, 64), 16, 16, 200, 1e-4),
        Stage("P4", (20, 128, 128), 8, 8, 200, 1e-4),
        Stage("P5", (27, 256, 256), 4, 4, 200, 1e-4),
        Stage("P6", (36, 512, 512), 1, 2, 200, 1e-4),
    ),
    "compact": (
        Stage("C1", (8, 12, 8), 1, 16, 16, 4e-3),
        Stage("C2", (16, 24, 16), 1, 16, 2, 1e-3),
        Stage("C3", (32, 48, 32), 1, 16, 1, 3e-4),
    ),
}


@dataclass(frozen=True)
class GraderSettings:
    """The keyword arguments of `train_grader`. None takes the preset's own."""

    preset: str = "compact"
    classes: int | None = None
    """2 or 4. None is 2 if a label says only that there is disease."""
    stages: Sequence[str] | None = None
    """Neighbouring sizes, smallest first. One alone trains without progressive resizing."""
    augmentations: Sequence[str] = OF_THE_PAPER
    lung_mask: bool | None = None
    opacity_mask: bool | None = None
    class_weights: bool = True
    epochs: int | None = None
    """For each stage."""
    batch: int | None = None
    mixed_precision: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        if self.preset not in STAGES:
            raise Refusal("unknown_preset", "The preset must be one of {presets}.", presets=list(STAGES))
        if self.classes not in (None, *CLASSES):
            raise Refusal("number_of_classes", "A grader has 2 or 4 classes.")
        names, chosen = [stage.name for stage in STAGES[self.preset]], list(self._stage_names)
        if not any(names[start : start + len(chosen)] == chosen for start in range(len(names))):
            raise Refusal("stages_apart", "The stages must be neighbours, in order, from {stages}.", stages=names)
        if unknown := sorted(set(self.augmentations) - set(Augmentation)):
            raise Refusal(
                "unknown_augmentation",
                "There is no augmentation '{name}'. Choose from {augmentations}, or none.",
                name=unknown[0],
                augmentations=list(Augmentation),
            )

    @property
    def _stage_names(self) -> Sequence[str]:
        return self.stages or DEFAULT_STAGES[self.preset]

    @property
    def is_paper(self) -> bool:
        return self.preset == "paper"

    @property
    def chosen_stages(self) -> list[Stage]:
        return [stage for stage in STAGES[self.preset] if stage.name in self._stage_names]

    @property
    def augmentation_strength(self) -> float:
        return 1.0 if self.is_paper else COMPACT_AUGMENTATION_STRENGTH

    def spec(self, stage: Stage | None = None) -> InputSpec:
        """The input of a stage, by default the last. Scans are prepared one size above the last, for its views."""
        stages, last = STAGES[self.preset], self.chosen_stages[-1]
        stage = stage or last
        pyramid = [each.size for each in reversed(stages[stages.index(stage) : stages.index(last) + 2])]
        opacity_mask = not self.is_paper if self.opacity_mask is None else self.opacity_mask
        lung_mask = self.is_paper if self.lung_mask is None else self.lung_mask
        layout = Layout.CHEST if self.is_paper else Layout.CONTEXT
        return InputSpec(layout, pyramid, stage.views, lung_mask, opacity_mask)

    def recipe(self, stage: Stage) -> Recipe:
        epochs, precision = (
            self.epochs or stage.epochs,
            Precision.MIXED_ON_CUDA if self.mixed_precision else Precision.FULL,
        )
        if self.is_paper:
            recipe = Recipe(epochs, stage.rate, decay_per_epoch=PAPER_DECAY, seed=self.seed)
        else:
            recipe = replace(Recipe.with_adamw(epochs, stage.rate, self.seed), largest_gradient_norm=1.0)
        return replace(recipe, patience=PAPER_PATIENCE, precision=precision)


@dataclass(frozen=True)
class Trainer:
    settings: GraderSettings
    classes: Sequence[str]
    group: ProcessGroup
    has_truth: bool = False
    """Whether the entries say where their disease lies."""

    def feed(self, stage: Stage | None = None) -> Feed:
        stage = stage or self.settings.chosen_stages[-1]
        spec = self.settings.spec(stage)

        kept: dict[Path, torch.Tensor] = {}

        def read(entries: Sequence[Entry], views: Sequence[int]) -> torch.Tensor:
            return views_of(spec, self._stacked(entries), views)

        def recall(entries: Sequence[Entry], views: Sequence[int]) -> torch.Tensor:
            if new := [entry for entry in entries if entry.file not in kept]:
                kept.update(zip((entry.file for entry in new), read(new, [0] * len(new)), strict=True))
            return torch.stack([kept[entry.file] for entry in entries])

        load = recall if stage.views == 1 and math.prod(stage.size) <= MOST_VOXELS_KEPT else read
        further = _with_outline_loss if self.has_truth else None
        return Feed(load, self.classes, self.settings.batch or stage.batch, self.group, stage.views, further)

    def _stacked(self, entries: Sequence[Entry]) -> torch.Tensor:
        """Bytes cross to the device; they become floats, views and augmentations there."""
        arrays = [entry.array("input") for entry in entries]
        if self.has_truth:
            arrays = [
                np.concatenate([own, entry.array(TRUTH)[None]]) for own, entry in zip(arrays, entries, strict=True)
            ]
        batch, device = torch.from_numpy(np.stack(arrays)), self.group.device
        return batch.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else batch.to(device)

    def train(self, training: Sequence[Entry], validation: Sequence[Entry], run: Run) -> Grader:
        """With no validation there is no early stopping."""
        settings, stages = self.settings, self.settings.chosen_stages
        spec, kinds = settings.spec(), [Augmentation(name) for name in settings.augmentations]
        torch.manual_seed(settings.seed)
        network = Grader(spec.layout, len(spec.channels), len(self.classes))
        for number, (stage, own) in enumerate(zip(stages, run.in_turn([each.name for each in stages]), strict=True)):
            if number:
                torch.manual_seed(settings.seed + number)
                network.grow(stages[number - 1].size)
            identity = {
                "classes": list(self.classes),
                "stages": [each.name for each in stages],
                "input": spec.stored(),
                "earlier stages": [asdict(settings.recipe(each)) for each in stages[:number]],
            }
            feed = self.feed(stage)
            task = feed.task(
                training, validation, identity, kinds, settings.augmentation_strength, settings.class_weights
            )
            recipe = settings.recipe(stage) if validation else replace(settings.recipe(stage), patience=None)
            replace(own, progress=_named(own.progress, stage.name)).fit(network, task, recipe)
        return network

    def save(
        self,
        network: Grader,
        run: Run,
        calibration: Calibration,
        deciding: Calibration | None,
        provenance: dict[str, Any],
    ) -> Path:
        """`deciding` is the calibration at the operating point, if the network has earned one."""
        settings = {
            "classes": list(self.classes),
            "input": self.settings.spec().stored(),
            "stages": [stage.size for stage in self.settings.chosen_stages],
            "decides": deciding is not None,
            **asdict(deciding or calibration),
        }
        return run.save(
            run.model("grader", tensors_of(network), settings, provenance | {"training": asdict(self.settings)})
        )


def _with_outline_loss(network: Grader, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    logits, entropy = network.with_outline_loss(batch)
    return logits, OUTLINE_WEIGHT * entropy


def _named(progress: Progress, name: str) -> Progress:
    return lambda fraction, step: progress(fraction, f"{name}: {step}")
