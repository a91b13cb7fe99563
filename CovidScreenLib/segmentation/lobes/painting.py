"""From fissures to a lobe for each voxel, and to the range of each lobe's figures when the fissures move."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import Labels, Lobe, Mask, Side, Spacing
from CovidScreenLib.segmentation.lobes.estimate import LungSample, Surfaces
from CovidScreenLib.segmentation.lobes.fissures import Fissure, Surface, to_plane

TABLE_MM = 0.5
"""Heights are looked up in a table with rows this far apart."""

Margins = Mapping[Fissure, NDArray | float]
"""Millimetres either way, for the whole fissure or at each of its knots."""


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


@dataclass(frozen=True)
class LobeRange:
    volume_ml: tuple[float, float]
    involvement_percent: tuple[float, float]


def count_voxels(lobes: Labels, opacities: Labels) -> NDArray:
    """`[all and opaque, lobe]`."""
    counts = np.zeros((2, len(Lobe) + 1))
    for plane, opacity in zip(lobes, opacities, strict=True):
        rows = plane.max(1) > 0
        counts += _counts(plane[rows], opacity[rows] > 0)
    return counts


def lobe_ranges(
    lobes: Labels, opacities: Labels, sample: LungSample, surfaces: Surfaces, shift: Margins, local: Margins
) -> dict[Lobe, LobeRange]:
    """A lobe's volume hangs on a fissure's mean `shift`. Its opacities may lie just where the error is `local`."""
    counts, voxels_a_sample, ranges = count_voxels(lobes, opacities), np.prod(sample.strides), {}
    for side in Side:
        opaque = sample.like(opacities)[sample.labels == side.value] > 0
        sheets = {own: _Sheet(surfaces[own], sample.points[side]) for own in Fissure if own.side is side}
        shifted = _changes({own: sheet.moved(shift[own]) for own, sheet in sheets.items()}, opaque)
        bent = _changes({own: sheet.moved(local[own], tilted=True) for own, sheet in sheets.items()}, opaque)
        volumes = np.maximum(counts[0] / voxels_a_sample + shifted[:, 0], 0) * sample.steps.prod() / 1000
        voxels, involved = np.maximum(counts + bent * voxels_a_sample, 0).swapaxes(0, 1)
        percents = np.minimum(100 * involved / np.maximum(voxels, 1), 100)
        percents = np.where(voxels > 0, percents, percents[0])
        for lobe in (own for own in Lobe if own.side is side):
            ranges[lobe] = LobeRange(_span(volumes[:, lobe]), _span(percents[:, lobe]))
    return ranges


class _Sheet:
    """A fissure, as seen from the sampled points of its lung."""

    def __init__(self, surface: Surface, points: NDArray) -> None:
        along, height = to_plane(surface.slope, points[0], points[1])
        self.surface, self.first = surface, np.array([[along.min()], [points[2].min()]])
        self.millimetres = np.rint([along, points[2]] - self.first).astype(int)
        self.clearance = (height - self._at_points(surface)).astype(np.float32)

    def moved(self, margins: NDArray | float, tilted: bool = False) -> list[Mask]:
        """Which points lie below it: first as it is, then raised and lowered, and perhaps tilted in four ways."""
        margin = self._at_points(replace(self.surface, coefficients=np.zeros_like(self.surface.coefficients) + margins))
        moves = [margin]
        for place in self.millimetres if tilted else ():
            moves.append(margin * np.clip((place - place.mean()) / place.std(), -1, 1))
        return [self.clearance < 0, *(self.clearance < way * move for move in moves for way in (-1, 1))]

    def _at_points(self, surface: Surface) -> NDArray:
        along, across = (
            first + np.arange(own.max() + 1) for first, own in zip(self.first, self.millimetres, strict=True)
        )
        return surface.on_grid(along, across)[tuple(self.millimetres)]


def _changes(below: Mapping[Fissure, list[Mask]], opaque: Mask) -> NDArray:
    """`[combination of moves, all and opaque, lobe]`, against the first."""
    moves = (dict(zip(below, sides, strict=True)) for sides in itertools.product(*below.values()))
    counts = np.array([_counts(lobes_by_sides(sides), opaque) for sides in moves])
    return counts - counts[0]


def _counts(lobes: Labels, opaque: Mask) -> NDArray:
    everywhere = [0, *(np.count_nonzero(lobes == lobe.value) for lobe in sorted(Lobe))]
    return np.array([everywhere, np.bincount(lobes[opaque], minlength=len(Lobe) + 1)])


def _span(values: NDArray) -> tuple[float, float]:
    return float(values.min()), float(values.max())
