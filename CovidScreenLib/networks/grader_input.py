"""A scan and its masks as the 3D-CNN's input: [channel, part, z, y, x], where a part is the chest or one lung."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from CovidScreenLib.vocabulary import Hounsfield, Labels, Side

WINDOW_HU = (-1000, 400)
SAMPLES_PER_VOXEL = 3
LUNG_MARGIN = 0.06
LEVELS = 255
GOLDEN_RATIO = 0.618034
Size = Sequence[int]
"""Voxels along z, y and x."""
Box = tuple[slice, ...]


class Layout(StrEnum):
    CHEST = "chest"
    """The whole field of view, as in the paper. Channels: the image, and perhaps the opacities."""
    LUNGS = "lungs"
    """The lungs in two boxes of one size, the left mirrored. The lung's mask is a further, last channel."""


@dataclass(frozen=True)
class InputSpec:
    layout: Layout
    ladder: Sequence[Size]
    """From the size at which a scan is prepared down to the network's, halving the plane at each step."""
    views: int
    lung_mask: bool
    opacity_mask: bool

    @classmethod
    def of(cls, settings: dict[str, Any]) -> "InputSpec":
        return cls(**settings["input"] | {"layout": Layout(settings["input"]["layout"])})

    @property
    def channels(self) -> list[int]:
        """Which of the prepared channels the network takes."""
        return [0, *([1] if self.opacity_mask else []), *([2] if self.layout is Layout.LUNGS else [])]

    def boxes(self, lungs: Labels) -> list[Box]:
        if self.layout is Layout.CHEST:
            return [tuple(slice(0, length) for length in lungs.shape)]
        # The sides are bits, so one quick pass finds both.
        plane = np.bitwise_or.reduce(lungs, 0)
        levels, rows = _span(lungs.max((1, 2))), _span(plane.any(1))
        right, left = (_span((plane & side).any(0)) for side in Side)
        width = max(right.stop - right.start, left.stop - left.start)
        across = (
            slice(max(right.stop - width, 0), right.stop),
            slice(left.start, min(left.start + width, len(plane[0]))),
        )
        return [(levels, rows, columns) for columns in across]

    def prepare(self, hu: Hounsfield, lungs: Labels, opacities: Labels) -> np.ndarray:
        """Image, opacities and lung, up to the last channel that is used, as bytes at the ladder's first size."""
        size, parts = self.ladder[0], []
        low, high = WINDOW_HU
        for side, box in zip(Side, self.boxes(lungs), strict=False):
            steps = [
                max((span.stop - span.start) // (SAMPLES_PER_VOXEL * n), 1) for span, n in zip(box, size, strict=True)
            ]
            sparse = tuple(
                slice(span.start + step // 2, span.stop, step) for span, step in zip(box, steps, strict=True)
            )
            lung = lungs[sparse] == side if self.layout is Layout.LUNGS else lungs[sparse] > 0
            image = (np.clip(hu[sparse], low, high).astype(np.float32) - low) / (high - low)
            channels = [image * lung if self.lung_mask else image, (opacities[sparse] > 0) & lung, lung]
            part = torch.stack([_resample(channel, size) for channel in channels[: max(self.channels) + 1]])
            parts.append(part.flip(-1) if side is Side.LEFT else part)
        return (torch.stack(parts, 1) * LEVELS).round().to(torch.uint8).numpy()

    def view(self, prepared: torch.Tensor, views: Sequence[int]) -> torch.Tensor:
        """A batch of prepared scans at the network's size. Views differ by a shift of the grid, within one voxel."""
        batch = prepared[:, self.channels].float() / LEVELS
        for size in self.ladder[1:-1]:
            batch = resize(batch, size)
        if any(views):
            offsets = torch.tensor([(view / self.views, view * GOLDEN_RATIO) for view in views]).add(0.5) % 1 - 0.5
            matrix = torch.eye(2, 3).repeat(len(batch), 1, 1)
            matrix[:, :, 2] = 2 * offsets / torch.tensor(self.ladder[-1][:0:-1])
            planes = batch.flatten(1, 3)
            with torch.autocast("cuda" if batch.is_cuda else "cpu", enabled=False):
                grid = functional.affine_grid(matrix.to(batch.device), list(planes.shape), align_corners=False)
                batch = functional.grid_sample(planes, grid, align_corners=False).view(batch.shape)
        return resize(batch, self.ladder[-1])


def resize(volumes: torch.Tensor, size: Size) -> torch.Tensor:
    """Linear resampling of the last three axes."""
    if tuple(volumes.shape[-3:]) == tuple(size):
        return volumes
    resized = functional.interpolate(volumes.flatten(1, -4), tuple(size), mode="trilinear")
    return resized.view(*volumes.shape[:-3], *size)


def _span(filled: np.ndarray) -> slice:
    places = np.flatnonzero(filled)
    if not len(places):
        return slice(0, len(filled))
    margin = round(LUNG_MARGIN * (places[-1] - places[0]))
    return slice(max(int(places[0]) - margin, 0), min(int(places[-1]) + 1 + margin, len(filled)))


def _resample(volume: np.ndarray, size: Size) -> torch.Tensor:
    """Linear, and averaged where it shrinks, which torch offers only in two dimensions."""
    depth, rows, columns = size
    tensor = torch.from_numpy(np.ascontiguousarray(volume, np.float32))
    planes = functional.interpolate(tensor[None], (rows, columns), mode="bilinear", antialias=True)
    stack = functional.interpolate(planes.flatten(2)[None], (depth, rows * columns), mode="bilinear", antialias=True)
    return stack.view(depth, rows, columns)
