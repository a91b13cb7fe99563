"""From fissures to a lobe for each voxel of the lungs."""

import numpy as np

from CovidScreenLib.core.vocabulary import Labels, Lobe, Mask, Side, Spacing
from CovidScreenLib.segmentation.lobes.estimate import Surfaces
from CovidScreenLib.segmentation.lobes.fissures import Fissure, Surface, to_plane

TABLE_MM = 0.5
"""Heights are looked up in a table with rows this far apart."""


def paint_lobes(lungs: Labels, spacing: Spacing, surfaces: Surfaces) -> Labels:
    lobes = np.zeros(lungs.shape, np.uint8)
    footprint = np.bitwise_or.reduce(lungs, 0)
    for side in Side:
        own = (footprint & side.value) > 0
        rows, columns = (slice(at[0], at[-1] + 1) for at in map(np.flatnonzero, (own.any(1), own.any(0))))
        tables = {f: _Table(surfaces[f], spacing, rows, columns) for f in Fissure if f.side is side}
        for z, plane in enumerate(lungs[:, rows, columns]):
            lung = plane == side.value
            if lung.any():
                below = {fissure: table.is_below(z) for fissure, table in tables.items()}
                lobes[z, rows, columns] += lobes_by_sides(below) * lung
    return lobes


def lobes_by_sides(below: dict[Fissure, Mask]) -> Labels:
    """From which voxels lie below each fissure of one lung. Its lobes are numbered from the top down."""
    if Fissure.LEFT_OBLIQUE in below:
        return np.uint8(Lobe.LEFT_UPPER) + below[Fissure.LEFT_OBLIQUE]
    lower = below[Fissure.RIGHT_OBLIQUE]
    return np.uint8(Lobe.RIGHT_UPPER) + (lower | below[Fissure.HORIZONTAL]) + lower


class _Table:
    def __init__(self, surface: Surface, spacing: Spacing, rows: slice, columns: slice) -> None:
        self.slope, self.slice_mm, self.y = surface.slope, spacing[0], np.arange(rows.start, rows.stop) * spacing[1]
        self.along = np.arange(surface.along_knots[0], surface.along_knots[-1], TABLE_MM)
        self.heights = surface.on_grid(self.along, np.arange(columns.start, columns.stop) * spacing[2])
        self.lowest, self.highest = self.heights.min(1), self.heights.max(1)

    def is_below(self, z: int) -> Mask:
        along, height = to_plane(self.slope, z * self.slice_mm, self.y)
        nearest = np.rint((along - self.along[0]) / TABLE_MM).astype(int).clip(0, len(self.along) - 1)
        below = np.zeros((len(height), self.heights.shape[1]), bool)
        below[height < self.lowest[nearest]] = True
        crossed = (self.lowest[nearest] <= height) & (height < self.highest[nearest])
        below[crossed] = self.heights[nearest[crossed]] > height[crossed, None].astype(np.float32)
        return below
