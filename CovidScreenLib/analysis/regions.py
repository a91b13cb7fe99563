"""Volumes, shares and densities of each lung and its regions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from CovidScreenLib.analysis.findings import Region
from CovidScreenLib.vocabulary import Hounsfield, Labels, Opacity, Side, Spacing

PERIPHERY_MM = 15
DEPTH_GRID_MM = 3
CELLS = (2, 3, 2, 2, 3)
"""Voxels are tallied by side, third, half, depth under the pleura and opacity label."""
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


def measure_regions(hu: Hounsfield, lungs: Labels, opacities: Labels, spacing: Spacing) -> list[Region]:
    counts, sums = _tally(hu, lungs, opacities, spacing)
    voxel_ml = float(np.prod(spacing)) / 1000
    return [
        _region(lung, region, counts[side][part], sums[side][part], voxel_ml)
        for lung, side in LUNGS.items()
        for region, part in REGIONS.items()
    ]


def _tally(hu: Hounsfield, lungs: Labels, opacities: Labels, spacing: Spacing) -> tuple[NDArray, NDArray]:
    counts, sums = np.zeros((2, *CELLS))
    strides = [max(1, round(DEPTH_GRID_MM / step)) for step in spacing]
    for index, box in enumerate(ndimage.find_objects(lungs, len(Side))):
        if box is None:
            continue
        own, density, labels = lungs[box] == index + 1, hu[box], opacities[box]
        depth, rows, columns = own.shape
        coarse = own[:: strides[0], :: strides[1], :: strides[2]]
        # A cut end of the lung is not pleura, but the sides of its box are.
        under_pleura = ndimage.distance_transform_edt(
            np.pad(coarse, ((0, 0), (1, 1), (1, 1))), np.multiply(spacing, strides)
        )[:, 1:-1, 1:-1]
        back = np.arange(rows)[:, None] >= np.average(np.arange(rows), weights=np.count_nonzero(own, (0, 2)))
        for z in range(depth):
            peripheral = (under_pleura[z // strides[0]] <= PERIPHERY_MM).repeat(strides[1], 0).repeat(strides[2], 1)
            cell = (labels[z] + np.uint8(3) * peripheral[:rows, :columns] + np.uint8(6) * back)[own[z]].astype(np.intp)
            third = int(3 * (z + 0.5) / depth)
            counts[index, third] += np.bincount(cell, minlength=12).reshape(CELLS[2:])
            sums[index, third] += np.bincount(cell, density[z][own[z]], 12).reshape(CELLS[2:])
    return counts, sums


def _region(lung: str, region: str, counts: NDArray, sums: NDArray, voxel_ml: float) -> Region:
    counts, sums = (cells.reshape(-1, CELLS[-1]).sum(0) for cells in (counts, sums))

    def measure(*labels: int) -> tuple[float, float, float | None]:
        count = float(counts[list(labels)].sum())
        if not count:
            return 0.0, 0.0, None
        mean_hu = float(sums[list(labels)].sum()) / count
        return round(count * voxel_ml, 1), round(100 * count / float(counts.sum()), 2), round(mean_hu, 1)

    whole, opaque = measure(0, *Opacity), measure(*Opacity)
    ground_glass, consolidation = measure(Opacity.GROUND_GLASS), measure(Opacity.CONSOLIDATION)
    return Region(
        lung=lung,
        region=region,
        volume_ml=whole[0],
        mean_hu=whole[2],
        opacity_ml=opaque[0],
        involvement_percent=opaque[1],
        opacity_mean_hu=opaque[2],
        ground_glass_ml=ground_glass[0],
        ground_glass_percent=ground_glass[1],
        ground_glass_mean_hu=ground_glass[2],
        consolidation_ml=consolidation[0],
        consolidation_percent=consolidation[1],
        consolidation_mean_hu=consolidation[2],
    )
