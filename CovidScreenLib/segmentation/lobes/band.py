"""The image on either side of a fissure, straightened so that the fissure is a plane."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from CovidScreenLib.core.resampling import weights_at
from CovidScreenLib.core.vocabulary import Hounsfield, Labels, Mask, Side, Spacing
from CovidScreenLib.segmentation.lobes.fissures import Surface, from_plane, to_plane

STEP_MM = 1.5
"""Along and across a fissure."""
LEVEL_MM = 1.0
"""Through it."""
FINEST_MM = 1.45
"""Finer voxels are averaged, in whole numbers, to at most this. A fissure is no thinner than that in most scans."""


@dataclass(frozen=True, eq=False)
class LungImage:
    """The box around one lung, with columns STEP_MM apart."""

    hu: NDArray[np.int16]
    lung: Mask
    z: NDArray
    y: NDArray
    x: NDArray

    @classmethod
    def of(cls, hu: Hounsfield, lungs: Labels, spacing: Spacing, side: Side, points: NDArray) -> LungImage:
        low, high = (np.rint(end / spacing).astype(int) for end in (points.min(1), points.max(1)))
        merged = [max(1, int(FINEST_MM / step)) for step in spacing]
        slices, rows = (np.arange(low[axis], high[axis] - merged[axis] + 2, merged[axis]) for axis in (0, 1))
        x = np.arange(low[2] * spacing[2], (high[2] - merged[2] + 1) * spacing[2], STEP_MM)
        across = weights_at(x / spacing[2] - low[2], high[2] - low[2] + 1, merged[2]).T / (merged[0] * merged[1])
        box = slice(rows[0], rows[-1] + merged[1]), slice(low[2], high[2] + 1)
        image = np.empty((len(slices), len(rows), len(x)), np.int16)
        lung, columns = np.empty(image.shape, bool), np.rint(x / spacing[2]).astype(int)
        for number, first in enumerate(slices):
            lung[number] = lungs[first, box[0]][:: merged[1]].take(columns, 1) == side.value
            sums = np.zeros((len(rows), len(across)), np.float32)
            for level, row in np.ndindex(merged[0], merged[1]):
                sums += hu[first + level][box][row :: merged[1]]
            image[number] = sums @ across
        z, y = ((own + (merged[axis] - 1) / 2) * spacing[axis] for axis, own in enumerate((slices, rows)))
        return cls(image, lung, z, y, x)


@dataclass(frozen=True, eq=False)
class Slab:
    """A lung's image turned about x, so that a fissure's usual plane is level: `[along, across, height]`."""

    slope: float
    hu: NDArray[np.int16]
    lung: Mask
    along: NDArray
    across: NDArray
    lowest: NDArray
    """The height of the first level, for each `along`."""

    @classmethod
    def around(cls, surface: Surface, image: LungImage, reach_mm: float) -> Slab:
        near_lung = np.asarray(image.lung.any(2))
        z, y = np.nonzero(near_lung)
        places, _ = to_plane(surface.slope, image.z[z], image.y[y])
        along = np.arange(places.min(), places.max(), STEP_MM)
        heights = surface.on_grid(along, image.x)
        lowest = heights.min(1) - reach_mm
        levels = np.arange(0, np.ptp(heights, axis=1).max() + 2 * reach_mm + LEVEL_MM, LEVEL_MM)
        hu = np.zeros((len(along), len(image.x), len(levels)), np.int16)
        lung = np.zeros(hu.shape, bool)
        z_mm, y_mm = from_plane(surface.slope, along[:, None], lowest[:, None] + levels)
        (slices, up, z_inside), (rows, back, y_inside) = _between(z_mm, image.z), _between(y_mm, image.y)
        wanted = z_inside & y_inside
        wanted[wanted] = near_lung[slices[wanted], rows[wanted]]
        for number, inside in enumerate(wanted):
            z, y, dz, dy = slices[number, inside], rows[number, inside], up[number, inside], back[number, inside]
            below = image.hu[z, y] * (1 - dy) + image.hu[z, y + 1] * dy
            above = image.hu[z + 1, y] * (1 - dy) + image.hu[z + 1, y + 1] * dy
            hu[number].T[inside] = below + (above - below) * dz
            lung[number].T[inside] = image.lung[z + (dz[:, 0] > 0.5), y + (dy[:, 0] > 0.5)]
        return cls(surface.slope, hu, lung, along, image.x, lowest)

    def above(self, floor: Surface) -> Slab:
        """With no lung below another fissure."""
        heights = self.lowest[:, None] + np.arange(self.hu.shape[2]) * LEVEL_MM
        along, height = to_plane(floor.slope, *from_plane(self.slope, self.along[:, None], heights))
        rows = np.arange(along.min(), along.max() + 2)
        over = floor.on_grid(rows, self.across)[np.rint(along - rows[0]).astype(int)] < height[..., None]
        return replace(self, lung=self.lung & over.swapaxes(1, 2))

    def band(self, surface: Surface, reach_mm: float) -> tuple[NDArray[np.int16], Mask]:
        """The levels within `reach_mm` of a surface, and which of them are lung."""
        count = 2 * round(reach_mm / LEVEL_MM) + 1
        heights = surface.on_grid(self.along, self.across) - self.lowest[:, None]
        wanted = np.rint(heights / LEVEL_MM).astype(int) - count // 2
        first = np.clip(wanted, 0, self.hu.shape[2] - count)
        index = *np.indices(first.shape, sparse=True), first
        hu, lung = (sliding_window_view(own, count, 2)[index] for own in (self.hu, self.lung))
        lung[first != wanted] = False
        return hu, lung


def _between(places: NDArray, centres: NDArray) -> tuple[NDArray, NDArray, Mask]:
    """The voxel before each place, the share of the way to the next, and whether there are both."""
    index = (places - centres[0]) / (centres[1] - centres[0])
    before = np.floor(index).astype(int)
    return before, (index - before).astype(np.float32)[..., None], (before >= 0) & (before < len(centres) - 1)
