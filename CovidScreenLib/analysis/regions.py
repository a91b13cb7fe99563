"""Volumes, shares and densities of each lung and its regions."""

import math
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.analysis.findings import Region
from CovidScreenLib.analysis.measurements import extent_of
from CovidScreenLib.analysis.tally import Tally
from CovidScreenLib.core.resampling import every, strides_of
from CovidScreenLib.core.vocabulary import Hounsfield, Labels, Mask, Opacity, Side, Spacing
from CovidScreenLib.segmentation.morphology import Box

PERIPHERY_MM = 15
"""Subpleural lung is usually taken as the outer 1 to 2 cm."""
DEPTH_GRID_MM = 3
"""Distances on the scan's own grid would take seconds, for a border that is a convention anyway."""
LABELS = len(Opacity) + 1
CELLS = (3, 2, 2, LABELS)
"""A lung's voxels are tallied by third, half, depth under the pleura and opacity label. The side comes before these."""
LUNGS = {"right": np.s_[:1], "left": np.s_[1:], "total": np.s_[:]}
REGIONS: dict[str, Any] = {
    "whole": np.s_[:],
    "upper": np.s_[:, 2],
    "middle": np.s_[:, 1],
    "lower": np.s_[:, 0],
    "front": np.s_[:, :, 0],
    "back": np.s_[:, :, 1],
    "periphery": np.s_[:, :, :, 1],
    "centre": np.s_[:, :, :, 0],
}
REGION_WORDS = {
    "upper": "the upper third of the lung's height",
    "middle": "the middle third of the lung's height",
    "lower": "the lower third of the lung's height",
    "front": "what lies anterior to the lung's centre of mass",
    "back": "what lies posterior to the lung's centre of mass",
    "periphery": f"what lies within {PERIPHERY_MM} mm of the lung's surface",
    "centre": f"what lies over {PERIPHERY_MM} mm from the lung's surface",
}


def measure_regions(hu: Hounsfield, lungs: Labels, opacities: Labels, spacing: Spacing) -> list[Region]:
    counts, sums = np.stack([_tally(hu, lungs, opacities, spacing, side) for side in Side], 1)
    voxel_ml = float(np.prod(spacing)) / 1000
    return [
        _region(lung, region, counts[side][part], sums[side][part], voxel_ml)
        for lung, side in LUNGS.items()
        for region, part in REGIONS.items()
    ]


def _tally(hu: Hounsfield, lungs: Labels, opacities: Labels, spacing: Spacing, side: Side) -> NDArray:
    """One lung's count of voxels in each of CELLS, and their sum of HU."""
    counts, sums = tally = np.zeros((2, *CELLS))
    box = _box_of(lungs, side)
    if box is None:
        return tally
    own, density, labels = lungs[box] == side.value, hu[box], opacities[box]
    strides = strides_of(spacing, DEPTH_GRID_MM)
    is_peripheral, halves = _coarse_periphery(own, spacing, strides), _anterior_and_posterior(own)
    depth, rows, columns = own.shape
    for z in range(depth):
        third = int(3 * (z + 0.5) / depth)
        peripheral = is_peripheral[z // strides[0]].repeat(strides[2], 1).repeat(strides[1], 0)[:rows, :columns]
        for zone, in_zone in enumerate([own[z] & ~peripheral, own[z] & peripheral]):
            for half, part in enumerate(halves):
                found = labels[z, part][in_zone[part]].astype(np.intp)
                counts[third, half, zone] += np.bincount(found, minlength=LABELS)
                sums[third, half, zone] += np.bincount(found, density[z, part][in_zone[part]], LABELS)
    return tally


def _box_of(lungs: Labels, side: Side) -> Box | None:
    """The sides are bits, so OR keeps them apart. That is several times quicker than scipy's `find_objects`."""
    levels = np.flatnonzero(np.bitwise_or.reduce(lungs, (1, 2)) & side.value)
    if not len(levels):
        return None
    rows, columns = np.nonzero(np.bitwise_or.reduce(lungs, 0) & side.value)
    return tuple(slice(places.min(), places.max() + 1) for places in (levels, rows, columns))


def _coarse_periphery(own: Mask, spacing: Spacing, strides: list[int]) -> Mask:
    coarse = own[every(strides)]
    # A cut end of the lung is not pleura, but the sides of its box are.
    walled = np.pad(coarse, ((0, 0), (1, 1), (1, 1)))
    return scipy.ndimage.distance_transform_edt(walled, np.multiply(spacing, strides))[:, 1:-1, 1:-1] <= PERIPHERY_MM


def _anterior_and_posterior(own: Mask) -> tuple[slice, slice]:
    """The rows either side of the centre of mass."""
    by_row = own.view(np.uint8).sum(0, np.uint16).sum(1)
    first_posterior = math.ceil(np.average(np.arange(len(by_row)), weights=by_row))
    return slice(first_posterior), slice(first_posterior, None)


def _region(lung: str, region: str, counts: NDArray, sums: NDArray, voxel_ml: float) -> Region:
    counts, sums = (cells.reshape(-1, LABELS).sum(0) for cells in (counts, sums))
    return {"lung": lung, "region": region, **extent_of(Tally(voxel_ml, counts, sums))}
