"""What the 3D-CNN and the slice networks share: augmentation, and a class-weighted task that is validated by AUC."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from CovidScreenLib.core.fingerprints import digest
from CovidScreenLib.networks.calibration import Calibration
from CovidScreenLib.training.data.cache import Entry
from CovidScreenLib.training.engine.loop import SCORE, TrainingTask
from CovidScreenLib.training.engine.process_group import ProcessGroup
from CovidScreenLib.training.evaluation.calibration import fit_temperature, logits_of
from CovidScreenLib.training.evaluation.scores import balanced_log_loss, class_weights, macro_auc

ANGLES_DEGREES, LARGEST_SHIFT, GAMMAS = (-25, -15, 10, 30), 0.2, (0.7, 1.7)
"""Hasan et al.'s. The shift is a share of the image's width."""
NOISE_SD, LARGEST_DISPLACEMENT, ELASTIC_KNOTS, LARGEST_ZOOM, PROBABILITY = 0.01, 0.02, 5, 0.2, 0.5
"""Our own, as the paper gives none: mild enough to leave a lesion as it looked, and not tuned."""
# A small validation set soon reaches an AUC of 1. The loss then decides which epoch is best.
TIE_BREAK = 1e-3
BATCH_NORM_SAMPLES = 96


class Augmentation(StrEnum):
    ROTATION = "rotation"
    SHIFT = "shift"
    GAMMA = "gamma"
    NOISE = "noise"
    ELASTIC = "elastic"
    MIRROR = "mirror"
    ZOOM = "zoom"


OF_THE_PAPER = (Augmentation.ROTATION, Augmentation.SHIFT, Augmentation.GAMMA, Augmentation.NOISE, Augmentation.ELASTIC)


def augment(batch: torch.Tensor, kinds: Collection[Augmentation], strength: float = 1.0) -> torch.Tensor:
    """Apply each of `kinds` to about half of `batch`: [item, channel, ..., y, x] in 0..1.

    Channel 0 is the image. The others are masks, which move with it but keep their values. `strength` scales the
    angles, shifts and gammas.
    """
    count, device = len(batch), batch.device

    def chosen(kind: Augmentation) -> torch.Tensor:
        return (torch.rand(count, device=device) < PROBABILITY).float() * (kind in kinds)

    def one_of(values: tuple[float, ...]) -> torch.Tensor:
        return torch.tensor(values, device=device)[torch.randint(len(values), (count,), device=device)]

    def uniform(*shape: int) -> torch.Tensor:
        return 2 * torch.rand(*shape, count, device=device) - 1

    # A grid in half precision would be off by whole pixels.
    with torch.autocast(device.type, enabled=False) if device.type != "mps" else torch.no_grad():
        if set(kinds) - {Augmentation.GAMMA, Augmentation.NOISE}:
            angle = torch.deg2rad(one_of(ANGLES_DEGREES) * strength * chosen(Augmentation.ROTATION))
            scale = 1 + LARGEST_ZOOM * uniform() * chosen(Augmentation.ZOOM)
            side = 1 - 2 * chosen(Augmentation.MIRROR)
            across, down = 2 * LARGEST_SHIFT * strength * uniform(2) * chosen(Augmentation.SHIFT)
            cos, sin = scale * angle.cos(), scale * angle.sin()
            matrix = torch.stack([side * cos, -sin, across, side * sin, cos, down], 1).view(count, 2, 3)
            knots = uniform(2, ELASTIC_KNOTS, ELASTIC_KNOTS) * chosen(Augmentation.ELASTIC)
            batch = _warp(batch, matrix, knots.movedim(-1, 0) if Augmentation.ELASTIC in kinds else None)
        image = batch[:, :1]
        each = (count,) + (1,) * (batch.ndim - 1)
        if Augmentation.GAMMA in kinds:
            image = image.clamp(min=0) ** (one_of(GAMMAS) ** (strength * chosen(Augmentation.GAMMA))).view(each)
        if Augmentation.NOISE in kinds:
            image = (image + torch.randn_like(image) * NOISE_SD * chosen(Augmentation.NOISE).view(each)).clamp(0, 1)
        return torch.cat([image, batch[:, 1:]], 1)


def _warp(batch: torch.Tensor, matrix: torch.Tensor, knots: torch.Tensor | None) -> torch.Tensor:
    planes = batch.flatten(1, -3)
    grid = functional.affine_grid(matrix, list(planes.shape), align_corners=False)
    if knots is not None:
        field = functional.interpolate(knots, planes.shape[-2:], mode="bicubic", align_corners=True).clamp(-1, 1)
        grid = grid + 2 * LARGEST_DISPLACEMENT * field.movedim(1, -1)
    return functional.grid_sample(planes, grid, align_corners=False).view(batch.shape)


@dataclass(frozen=True)
class Feed:
    """How entries reach a network."""

    load: Callable[[Sequence[Entry], Sequence[int]], torch.Tensor]
    """A view of each entry, as one batch on the device."""
    classes: Sequence[str]
    batch: int
    group: ProcessGroup
    views: int = 1
    with_further_loss: Callable[[Any, torch.Tensor], tuple[torch.Tensor, torch.Tensor]] | None = None
    """Runs a network in training, where more is known of an entry than its class. Gives the logits and that loss."""

    def truth(self, entries: Sequence[Entry]) -> np.ndarray:
        return np.array([self.classes.index(entry.label) for entry in entries])

    @torch.no_grad()
    def predict(self, network: nn.Module, entries: Sequence[Entry]) -> np.ndarray:
        """Each entry's probabilities, averaged over its views. The process group shares the work."""
        total = torch.zeros(len(entries), len(self.classes), device=self.group.device)
        for start in self.group.share(range(0, len(entries), self.batch)):
            some = entries[start : start + self.batch]
            for view in range(self.views):
                total[start : start + self.batch] += network(self.load(some, [view] * len(some))).float().softmax(1)
        return (self.group.total(total) / self.views).cpu().numpy()

    def calibration(self, network: nn.Module, validation: Sequence[Entry]) -> Calibration:
        patients = len({entry.patient for entry in validation})
        return fit_temperature(self.truth(validation), logits_of(self.predict(network, validation)), patients)

    def _settle_batch_norm(self, network: nn.Module, training: Sequence[Entry]) -> None:
        """Running averages lag far behind the weights in a short run, and describe augmented images in any."""
        rows = np.random.default_rng(0).permutation(len(training))[:BATCH_NORM_SAMPLES]
        batches = np.array_split(rows, max(len(rows) // self.batch, 1))
        update_bn((self.load([training[row] for row in some], [0] * len(some)) for some in batches), network)

    def task(
        self,
        training: Sequence[Entry],
        validation: Sequence[Entry],
        settings: dict[str, Any],
        augmentations: Collection[Augmentation],
        strength: float = 1.0,
        weigh_classes: bool = True,
    ) -> TrainingTask[np.ndarray]:
        truth, device = self.truth(training), self.group.device
        weights = class_weights(truth, len(self.classes)) if weigh_classes else np.ones(len(self.classes))
        weight = torch.tensor(weights, dtype=torch.float32, device=device)
        samples = len(training) * self.views
        # Batches of nearly equal size, as batch norm cannot learn from a last batch of one.
        count = max(min(math.ceil(samples / self.batch), samples // 2), 1) if self.batch > 1 else samples

        def loss(network: nn.Module, batch: np.ndarray) -> torch.Tensor:
            rows, views = np.divmod(batch, self.views)
            images = augment(self.load([training[row] for row in rows], views.tolist()), augmentations, strength)
            labels = torch.as_tensor(truth[rows], dtype=torch.long, device=device)
            logits, further = (
                self.with_further_loss(network, images) if self.with_further_loss else (network(images), 0)
            )
            # Torch's own mean divides by the weights, which cancels them in a small batch.
            return nn.functional.cross_entropy(logits.float(), labels, weight, reduction="sum") / len(rows) + further

        def validate(network: nn.Module) -> dict[str, float]:
            self._settle_batch_norm(network, training)
            if not validation:
                return {}
            truth, probabilities = self.truth(validation), self.predict(network, validation)
            auc, loss = macro_auc(truth, probabilities), balanced_log_loss(truth, probabilities)
            return {"validation_loss": loss, "validation_auc": auc, SCORE: auc - TIE_BREAK * loss}

        identity = settings | {
            "data": digest([[(e.facts["fingerprint"], e.label) for e in part] for part in (training, validation)]),
            "batch": self.batch,
            "views": self.views,
            "augmentations": [sorted(augmentations), strength],
            "class weights": weigh_classes,
        }
        return TrainingTask(
            lambda _, random: np.array_split(random.permutation(samples), count), count, loss, identity, validate
        )
