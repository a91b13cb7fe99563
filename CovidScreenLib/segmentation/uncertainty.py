"""How much of its masks the segmenter is unsure of, and where."""

from typing import TypedDict

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.scans.scan import Grid
from CovidScreenLib.scans.working_grid import WorkingVolume
from CovidScreenLib.segmentation.morphology import bounding_box
from CovidScreenLib.segmentation.protocol import Lungs

PLACE_MM = 20
"""Doubt is summed over a cube of this size, so that a doubtful patch outweighs the thin rim that every outline has."""


class Doubt(TypedDict):
    lung_ml: float | None
    """The volume that the network expects to have put on the wrong side of the lungs' outline. None if it drew none."""
    opacity_ml: float
    """Likewise for the opacities, within the lungs."""
    position_lps_mm: list[float] | None
    """Where most of both lies."""


def doubt_of(lungs: Lungs, opacity_chance: NDArray | None, volume: WorkingVolume, grid: Grid) -> Doubt | None:
    """`opacity_chance` is on the working grid, and None for a method that has none."""
    if opacity_chance is None or not (lungs.share > 0.5).any():
        return None
    box = bounding_box(lungs.share > 0.05)
    share = lungs.share[box]
    of_opacities = _chance_of_error(opacity_chance[box]) * (share > 0.5)
    of_lungs = _chance_of_error(share) if lungs.chances else None
    both = of_opacities if of_lungs is None else of_opacities + of_lungs
    position = None
    if both.any():
        index = np.add(_centre_of_most(both, volume), [span.start for span in box])
        position = grid.position(_on_the_scan(index, volume)).round(2).tolist()
    return Doubt(
        lung_ml=None if of_lungs is None else round(float(of_lungs.sum()) * volume.voxel_ml, 1),
        opacity_ml=round(float(of_opacities.sum()) * volume.voxel_ml, 1),
        position_lps_mm=position,
    )


def _chance_of_error(chance: NDArray) -> NDArray:
    return np.minimum(chance, 1 - chance)


def _centre_of_most(doubt: NDArray, volume: WorkingVolume) -> tuple:
    """A voxel that is doubtful itself. Squares, as one undecided voxel says more than ten that are nearly sure."""
    cube = [max(1, round(PLACE_MM / step)) for step in volume.spacing]
    around = scipy.ndimage.uniform_filter(doubt**2, cube, mode="constant")
    return np.unravel_index((around * doubt).argmax(), doubt.shape)


def _on_the_scan(index: NDArray, volume: WorkingVolume) -> NDArray:
    steps = [volume.merged, *np.divide(volume.scan_shape[1:], volume.hu.shape[1:])]
    centre = (index + 0.5) * steps + (volume.levels.start, 0, 0)
    return np.minimum(centre.astype(int), np.subtract(volume.scan_shape, 1))
