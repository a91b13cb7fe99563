"""The coarser grid on which lungs and opacities are found, so that time and results do not depend on resolution."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from CovidScreenLib.core.resampling import linear_weights, plane_at
from CovidScreenLib.core.threads import side_by_side
from CovidScreenLib.core.vocabulary import PIXEL_MM, Hounsfield, Labels, Mask, Spacing
from CovidScreenLib.scans.gaps import filled_levels

MERGED_SLICE_MM = 3.0
"""Thinner slices are averaged, in whole numbers, to at most this."""
SHORTEST_VOLUME_MM = 60
"""A shorter stack shows too little anatomy to go by, and is often a set of key images whose spacing is nominal."""
MOST_CHANGE_CM2_PER_MM = 40
"""The area that turns from air to tissue or back, along the body: up to 12 in real scans, 80 in unrelated slices."""
AIR_BELOW_HU = -400
"""About halfway between lung and soft tissue."""
NARROWEST_FIELD_MM, WIDEST_FIELD_MM = 120, 800
"""From less than one lung to a scanner's widest extended field of view."""


class Continuity(Enum):
    VOLUME = auto()
    SLAB = auto()
    UNRELATED = auto()
    """The slices do not continue one another. Like a slab's, each is taken by itself."""


@dataclass(frozen=True, eq=False)
class WorkingVolume:
    hu: NDArray[np.float32]
    slice_mm: float
    scan_shape: tuple[int, ...]
    levels: range
    """The scan's slices that it covers: all but blank ones at the ends."""
    merged: int
    """How many of the scan's slices each slice averages."""
    continuity: Continuity

    @classmethod
    def of(cls, hu: Hounsfield, spacing: Spacing, continuity: Continuity | None = None) -> WorkingVolume:
        levels = filled_levels(hu)
        filled = hu[levels.start : levels.stop]
        extents = np.multiply(hu.shape[1:], spacing[1:], dtype=float)
        # An impossible spacing is reported later; here it must not blow the volume up or shrink it to nothing.
        extents *= np.clip(extents.max(), NARROWEST_FIELD_MM, WIDEST_FIELD_MM) / extents.max()
        rows, columns = (max(1, round(extent / PIXEL_MM)) for extent in extents)
        continuity = continuity or _continuity(filled, spacing[0], extents.prod() / 100)
        merged = max(1, int(MERGED_SLICE_MM / spacing[0] + 1e-3)) if continuity is Continuity.VOLUME else 1
        return cls(_reduce(filled, merged, rows, columns), spacing[0] * merged, hu.shape, levels, merged, continuity)

    @property
    def spacing(self) -> Spacing:
        return self.slice_mm, PIXEL_MM, PIXEL_MM

    @property
    def voxel_ml(self) -> float:
        return self.slice_mm * PIXEL_MM**2 / 1000

    def share_of(self, mask: Mask) -> NDArray[np.float32]:
        """The share of each working voxel that a mask on the scan's grid fills."""
        return _reduce(mask[self.levels.start : self.levels.stop], self.merged, *self.hu.shape[1:])

    def enlarge(self, share: NDArray, within: NDArray | None = None) -> Mask:
        """Where a field of 0 to 1, interpolated to the scan's grid, is over a half. This places edges within voxels.

        Each slice is two matrix products, over only the box that can be filled and is `within`. For the lungs of 130
        slices that takes 0.1 s, and SimpleITK's resampling 0.7 s.
        """
        mask = np.zeros(self.scan_shape, bool)
        down, across = (linear_weights(*lengths) for lengths in zip(share.shape[1:], mask.shape[1:], strict=True))

        def fill(z: int) -> None:
            if within is not None and not within[z].any():
                return
            plane = plane_at(share, (z - self.levels.start + 0.5) / self.merged - 0.5)
            filled = plane > 0.5
            rows, columns = down @ filled.any(1) > 0, across @ filled.any(0) > 0
            if within is not None:
                rows, columns = rows & (within[z].max(1) > 0), columns & (within[z].max(0) > 0)
            if rows.any() and columns.any():
                box = _span(rows), _span(columns)
                over_half = _resampled(plane, down[box[0]], across[box[1]]) > 0.5
                mask[z][box] = over_half if within is None else np.logical_and(over_half, within[z][box])

        list(side_by_side(fill, self.levels))
        return mask

    def enlarge_labels(self, labels: NDArray, within: Mask) -> Labels:
        """The nearest label at each of the scan's voxels that is `within`, and 0 at the rest."""
        enlarged = np.zeros(self.scan_shape, np.uint8)
        from_rows, from_columns = map(_nearest_of_each, labels.shape[1:], self.scan_shape[1:])

        def fill(z: int) -> None:
            if within[z].any():
                rows, columns = _span(within[z].any(1)), _span(within[z].any(0))
                nearest = labels[(z - self.levels.start) // self.merged].take(from_columns[columns], 1)[from_rows[rows]]
                enlarged[z, rows, columns] = nearest * within[z, rows, columns]

        list(side_by_side(fill, self.levels))
        return enlarged

    def nearest(self, scan_indices: NDArray) -> tuple[NDArray, ...]:
        """The working voxel of each of the scan's voxels `[voxel, axis]`, as an index."""
        z, y, x = scan_indices.T
        level = np.clip((z - self.levels.start) // self.merged, 0, len(self.hu) - 1)
        from_rows, from_columns = map(_nearest_of_each, self.hu.shape[1:], self.scan_shape[1:])
        return level, from_rows[y], from_columns[x]

    def scan_centres(self) -> list[NDArray]:
        """Along each axis, the scan's voxel at the centre of each working voxel."""
        levels = self.levels.start + self.merged * np.arange(len(self.hu)) + self.merged // 2
        in_plane = map(_nearest_of_each, self.scan_shape[1:], self.hu.shape[1:])
        return [np.minimum(levels, self.levels.stop - 1), *in_plane]


def _continuity(hu: Hounsfield, slice_mm: float, field_cm2: float) -> Continuity:
    if len(hu) < 2 or len(hu) * slice_mm < SHORTEST_VOLUME_MM:
        return Continuity.SLAB
    lag = min(math.ceil(MERGED_SLICE_MM / slice_mm), len(hu) - 1)
    air = hu[::lag, ::4, ::4] < AIR_BELOW_HU
    change_cm2 = field_cm2 * np.median((air[1:] != air[:-1]).mean((1, 2)))
    return Continuity.UNRELATED if change_cm2 > MOST_CHANGE_CM2_PER_MM * lag * slice_mm else Continuity.VOLUME


def _span(filled: ArrayLike) -> slice:
    places = np.flatnonzero(filled)
    return slice(places[0], places[-1] + 1)


def _resampled(plane: NDArray, down: NDArray, across: NDArray) -> NDArray:
    """Leaves out the rows and columns that have no weight."""
    rows, columns = _span(down.max(0)), _span(across.max(0))
    return down[:, rows] @ plane[rows, columns] @ across[:, columns].T


def _nearest_of_each(working_count: int, scan_count: int) -> NDArray:
    return (2 * np.arange(scan_count) + 1) * working_count // (2 * scan_count)


def _reduce(volume: NDArray, merged: int, rows: int, columns: int) -> NDArray[np.float32]:
    """Pillow averages as it shrinks, in float32: 0.12 s for 130 slices, against 1.1 s to blur and resample in ITK."""

    def reduce_slice(start: int) -> NDArray:
        plane = volume[start : start + merged].mean(0, np.float32) if merged > 1 else volume[start].astype(np.float32)
        return np.asarray(Image.fromarray(plane).resize((columns, rows), Image.Resampling.BILINEAR))

    starts = range(0, len(volume), merged)
    reduced = np.empty((len(starts), rows, columns), np.float32)
    for index, plane in enumerate(side_by_side(reduce_slice, starts)):
        reduced[index] = plane
    return reduced
