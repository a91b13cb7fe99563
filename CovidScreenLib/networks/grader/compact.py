"""The compact 3D-CNN, which reads each lung in its surroundings together with the segmenter's probabilities."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from CovidScreenLib.networks.grader.spec import (
    COMPACT_FILTERS,
    EMPTY,
    GRADE_BOUNDARIES,
    LARGEST_LOG_WEIGHT,
    LEAST_EVIDENCE,
    MARKS,
    PRIOR_RANGE,
    ROOT_FLOOR,
    Channel,
    Size,
    log_weight_of_marks,
    lung_space,
    odds_of_disease,
    prior_of,
    severity_of,
)

GATE_FILTERS = 8


class Gate(nn.Module):
    """A stem that weighs the marks by the detail around them, and then shrinks. It begins by only shrinking."""

    def __init__(self, channels: int, size: Size) -> None:
        super().__init__()
        self.size = tuple(size)
        self.block = _block(_with_roots_count(channels), GATE_FILTERS, (1, 3, 3))
        self.project = _zeroed(nn.Conv3d(GATE_FILTERS, 1, 1))

    def forward(self, volumes: torch.Tensor) -> torch.Tensor:
        weight = 2 * self.project(self.block(_with_roots(volumes))).sigmoid()
        before, marks, lung = volumes.tensor_split([MARKS, -1], 1)
        return functional.interpolate(torch.cat([before, marks * weight, lung], 1), self.size, mode="trilinear")


class CompactBase(nn.Module):
    """Shaped like the grade's definition, so that a few hundred scans can train it.

    It corrects the segmenter's probability in each voxel, and weighs it as evidence. The evidence of both lungs
    decides between NOR and disease, and the worse lung's corrected share decides among the grades.
    """

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        width = COMPACT_FILTERS
        self.blocks = nn.ModuleList(
            [_block(_with_roots_count(channels), width, 1), _block(width, width, 3), _block(width, width, 3)]
        )
        self.merge = _block(3 * width, width, 1)
        self.project = _zeroed(nn.Conv3d(width, 2, 1))
        self.trust = nn.Parameter(torch.ones(2)) if channels == len(Channel) else None
        self.detection = nn.Parameter(torch.tensor([1.0, 0.0]))
        # Shifts of the grades' own. With two classes they would have no use, which stalls `torchrun`.
        self.boundaries = nn.Parameter(torch.zeros(classes - 2)) if classes > 2 else None

    def maps(self, volumes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The log odds that the lung in each voxel is diseased, and the logarithm of its weight as evidence."""
        here = self.blocks[0](_with_roots(volumes))
        near = self.blocks[1](here)
        far = functional.interpolate(self.blocks[2](functional.avg_pool3d(near, 2)), scale_factor=2)
        correction, log_weight = self.project(self.merge(torch.cat([here, near, far], 1))).float().split(1, 1)
        channels = volumes.float().split(1, 1)
        if self.trust is not None:
            log_weight = log_weight + log_weight_of_marks(channels, self.trust.unbind())
        prior = prior_of(channels) / (self.space(volumes) + EMPTY)
        return prior.clamp(*PRIOR_RANGE).logit() + correction, log_weight.clamp(max=LARGEST_LOG_WEIGHT)

    def space(self, volumes: torch.Tensor) -> torch.Tensor:
        return lung_space(volumes.float().split(1, 1))

    def features(self, volumes: torch.Tensor) -> torch.Tensor:
        return self.features_of(*self.maps(volumes), volumes)

    def features_of(self, log_odds: torch.Tensor, log_weight: torch.Tensor, volumes: torch.Tensor) -> torch.Tensor:
        """Each voxel's diseased lung, and its evidence."""
        diseased = log_odds.sigmoid() * self.space(volumes)
        return torch.cat([diseased, diseased * log_weight.exp()], 1)

    def head(self, features: torch.Tensor, volumes: torch.Tensor) -> torch.Tensor:
        diseased, evidence = features.sum((2, 3, 4)).view(-1, 2, 2).unbind(2)
        space = self.space(volumes).sum((1, 2, 3, 4)).view(-1, 2).clamp(min=1)
        share = evidence.sum(1, keepdim=True) / space.sum(1, keepdim=True)
        disease = odds_of_disease((share + LEAST_EVIDENCE).log()) * self.detection[0] + self.detection[1]
        if self.boundaries is None:
            return functional.pad(-disease, (0, 1))
        boundaries = severity_of(features.new_tensor(GRADE_BOUNDARIES)) + self.boundaries
        past_boundaries = severity_of((diseased / space).amax(1, keepdim=True)) - boundaries
        return torch.cat([-disease, functional.pad(past_boundaries.cumsum(1), (1, 0)).log_softmax(1)], 1)

    def with_outline_loss(self, volumes: torch.Tensor, truth: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The logits, and the cross-entropy of each voxel's probability against its truly diseased share."""
        (log_odds, log_weight), space = self.maps(volumes), self.space(volumes).detach()
        target = (truth / (space + EMPTY)).clamp(max=1)
        entropy = functional.binary_cross_entropy_with_logits(log_odds, target, space, reduction="sum")
        return self.head(self.features_of(log_odds, log_weight, volumes), volumes), entropy / space.sum()


def _with_roots(volumes: torch.Tensor) -> torch.Tensor:
    """A small opacity fills little of a voxel, and its root is easier to see."""
    joined = torch.cat([volumes, (volumes[:, MARKS:-1] + ROOT_FLOOR).sqrt()], 1)
    return joined.contiguous(memory_format=torch.channels_last_3d)


def _with_roots_count(channels: int) -> int:
    return 2 * channels - MARKS - 1


def _block(before: int, after: int, kernel: int | Sequence[int]) -> nn.Sequential:
    convolution = nn.Conv3d(before, after, kernel, padding="same", bias=False)  # type: ignore[arg-type]
    return nn.Sequential(convolution, nn.BatchNorm3d(after), nn.ReLU())


def _zeroed(layer: nn.Conv3d) -> nn.Conv3d:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
