"""The 3D-CNN in torch: Hasan et al.'s base, and the stems with which any base grows to a larger input."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from CovidScreenLib.networks.grader.compact import CompactBase, Gate
from CovidScreenLib.networks.grader.spec import (
    CORRECTION,
    FORMAT_1_FILTERS,
    LEVELS,
    PAPER_FILTERS,
    SMALLEST_SHARE,
    InputSpec,
    Layout,
    Size,
    severity_of,
)

FORMAT_1_HIDDEN = 32
STEM_FILTERS = {Layout.CHEST: 16, Layout.LUNGS: 8}


class Stem(nn.Module):
    """Takes a larger input to `size`. It begins as plain resizing, so growing a network changes none of its answers."""

    def __init__(self, channels: int, filters: int, size: Size) -> None:
        super().__init__()
        self.size = size
        self.block = _block(channels, filters, (1, 2, 2))
        self.project = nn.Conv3d(filters, 1, 1)
        _xavier(self.block)
        for parameter in self.project.parameters():
            nn.init.zeros_(parameter)

    def forward(self, volumes: torch.Tensor) -> torch.Tensor:
        detail = resize(self.project(self.block(volumes)), self.size)
        image, masks = resize(volumes, self.size).tensor_split([1], 1)
        return torch.cat([image + detail, masks], 1)


class PaperBase(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        befores = (channels, *PAPER_FILTERS[:-1])
        self.blocks = nn.Sequential(*(_block(*pair, (2, 2, 2)) for pair in zip(befores, PAPER_FILTERS, strict=True)))
        self.dense = nn.Sequential(
            nn.Linear(PAPER_FILTERS[-1], 512), nn.ReLU(), nn.Dropout(0.5), nn.Linear(512, classes)
        )
        _xavier(self)

    def features(self, volumes: torch.Tensor) -> torch.Tensor:
        return self.blocks(volumes)

    def head(self, features: torch.Tensor, volumes: torch.Tensor) -> torch.Tensor:
        return self.dense(features.mean((2, 3, 4)))


class Format1Base(nn.Module):
    """The compact network of format 1, which reads the thresholded masks. Stored models have it; none is trained.

    Its maps are averaged over each lung and give that lung's severity. The worse places the scan on an ordered scale.
    """

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        pairs = zip((channels, *FORMAT_1_FILTERS[:-1]), FORMAT_1_FILTERS, strict=True)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv3d(*pair, 3, padding=1), nn.BatchNorm3d(pair[1]), nn.ReLU()) for pair in pairs
        )
        shares = 2 * (channels + 1 + sum(FORMAT_1_FILTERS))
        self.severity = nn.Sequential(
            nn.BatchNorm1d(shares), nn.Linear(shares, FORMAT_1_HIDDEN), nn.ReLU(), nn.Linear(FORMAT_1_HIDDEN, 1)
        )
        self.reads_mask = channels > 2
        self.boundaries = nn.Parameter(torch.zeros(classes - 1))

    def features(self, volumes: torch.Tensor) -> torch.Tensor:
        """The input's channels and every block's, on the input's grid."""
        maps, current = [volumes[:, :-1]], volumes
        for level, block in enumerate(self.blocks):
            current = block(functional.avg_pool3d(current, 2) if level else current)
            maps.append(functional.interpolate(current, volumes.shape[2:]) if level else current)
        return torch.cat(maps, 1)

    def head(self, features: torch.Tensor, volumes: torch.Tensor) -> torch.Tensor:
        lung = volumes[:, -1:].float()
        shares = (features * lung).sum((2, 3, 4)).relu() / lung.square().sum((2, 3, 4)).clamp(min=1)
        # Non-aerated lung is easily left out of the mask. It then shows only in how little of the box the lung fills.
        fill = lung.mean((2, 3, 4))
        larger = fill.view(-1, 2).amax(1).repeat_interleave(2)[:, None].clamp(min=SMALLEST_SHARE)
        shares = torch.cat([shares, fill, fill / larger], 1)
        # The logarithm lets the network tell none from a little as well as a quarter from a half.
        severity = self.severity(torch.cat([shares, (shares + SMALLEST_SHARE).log()], 1)).float()
        if self.reads_mask:
            severity = CORRECTION * severity + severity_of(shares[:, 1:2])
        worse = severity.view(-1, 2).amax(1, keepdim=True)
        return functional.pad((worse - self.boundaries).cumsum(1), (1, 0))


BASES: dict[Layout, type[PaperBase | Format1Base | CompactBase]] = {
    Layout.CHEST: PaperBase,
    Layout.LUNGS: Format1Base,
    Layout.CONTEXT: CompactBase,
}


class Grader(nn.Module):
    """Takes [batch, channel, part, z, y, x]. In training, a further channel may hold where the disease truly lies."""

    def __init__(self, layout: Layout, channels: int, classes: int) -> None:
        super().__init__()
        self.layout, self.channels = layout, channels
        self.stems = nn.ModuleList()
        self.base = BASES[layout](channels, classes)

    def grow(self, size: Size) -> None:
        """Put a stem in front of a network that takes `size`."""
        if self.layout is Layout.CONTEXT:
            self.stems.append(Gate(self.channels, size))
        else:
            self.stems.append(Stem(self.channels, STEM_FILTERS[self.layout], size))

    def at_base_size(self, batch: torch.Tensor) -> torch.Tensor:
        volumes = _by_part(batch[:, : self.channels]).contiguous(memory_format=torch.channels_last_3d)
        for stem in reversed(self.stems):
            volumes = stem(volumes).contiguous(memory_format=torch.channels_last_3d)
        return volumes

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        volumes = self.at_base_size(batch)
        return self.base.head(self.base.features(volumes), volumes)

    def with_outline_loss(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        assert isinstance(self.base, CompactBase)
        volumes = self.at_base_size(batch)
        z, y, x = volumes.shape[2:]
        truth = functional.adaptive_avg_pool3d(_by_part(batch[:, self.channels :]), (z, y, x))
        return self.base.with_outline_loss(volumes, truth)


def build_grader(settings: dict[str, Any]) -> Grader:
    spec = InputSpec.of(settings)
    network = Grader(spec.layout, len(spec.channels), len(settings["classes"]))
    for size in settings["stages"][:-1]:
        network.grow(size)
    return network


def views_of(spec: InputSpec, prepared: torch.Tensor, views: Sequence[int]) -> torch.Tensor:
    """`InputSpec.view` of each of a batch of prepared scans, on their device. A truth after the channels stays last."""
    batch = prepared[:, [*spec.channels, *range(max(spec.channels) + 1, prepared.shape[1])]].float() / LEVELS
    for size in spec.pyramid[1:-1]:
        batch = resize(batch, size)
    if any(views):
        offsets = torch.tensor([spec.offsets(view) for view in views])
        matrix = torch.eye(2, 3).repeat(len(batch), 1, 1)
        matrix[:, :, 2] = 2 * offsets / torch.tensor(spec.pyramid[-1][:0:-1])
        planes = batch.flatten(1, 3)
        with torch.autocast("cuda" if batch.is_cuda else "cpu", enabled=False):
            grid = functional.affine_grid(matrix.to(batch.device), list(planes.shape), align_corners=False)
            batch = functional.grid_sample(planes, grid, align_corners=False).view(batch.shape)
    return resize(batch, spec.pyramid[-1])


def resize(volumes: torch.Tensor, size: Size) -> torch.Tensor:
    """Linear resampling of the last three axes."""
    if tuple(volumes.shape[-3:]) == tuple(size):
        return volumes
    resized = functional.interpolate(volumes.flatten(1, -4), tuple(size), mode="trilinear")
    return resized.view(*volumes.shape[:-3], *size)


def _by_part(batch: torch.Tensor) -> torch.Tensor:
    return batch.transpose(1, 2).flatten(0, 1)


def _block(before: int, after: int, pool: tuple[int, int, int]) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv3d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool3d(pool, ceil_mode=True), nn.BatchNorm3d(after)
    )


def _xavier(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv3d | nn.Linear) and layer.bias is not None:
            nn.init.xavier_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
