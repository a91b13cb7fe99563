"""How much of its masks the segmenter is unsure of, and where."""

from typing import TypedDict

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.resampling import strides_of
from CovidScreenLib.scans.scan import Grid
from CovidScreenLib.scans.working_grid import WorkingVolume
from CovidScreenLib.segmentation.morphology import bounding_box
from CovidScreenLib.segmentation.protocol import Lungs

PLACE_MM = 20
"""Uncertainty is summed over a cube of this size, so that a patch outweighs the thin rim that every outline has."""


class Uncertainty(TypedDict):
    lung_ml: float | None
    """The volume that the network expects to have put on the wrong side of the lungs' outline. None if it drew none."""
    opacity_ml: float
    """Likewise for the opacities, within the lungs."""
    position_lps_mm: list[float] | None
    """Where most of both lies."""


def uncertainty_of(
    lungs: Lungs, opacity_probability: NDArray | None, volume: WorkingVolume, grid: Grid
) -> Uncertainty | None:
    """`opacity_probability` is on the working grid, and None for a method that has none."""
    if opacity_probability is None or not (lungs.share > 0.5).any():
        return None
    box = bounding_box(lungs.share > 0.05)
    share = lungs.share[box]
    of_opacities = _probability_of_error(opacity_probability[box]) * (share > 0.5)
    of_lungs = _probability_of_error(share) if lungs.probabilities else None
    both = of_opacities if of_lungs is None else of_opacities + of_lungs
    position = None
    if both.any():
        index = np.add(_centre_of_most(both, volume), [span.start for span in box])
        position = grid.position(_on_the_scan(index, volume)).round(2).tolist()
    return Uncertainty(
        lung_ml=None if of_lungs is None else round(float(of_lungs.sum()) * volume.voxel_ml, 1),
        opacity_ml=round(float(of_opacities.sum()) * volume.voxel_ml, 1),
        position_lps_mm=position,
    )


def _probability_of_error(probability: NDArray) -> NDArray:
    return np.minimum(probability, 1 - probability)


def _centre_of_most(uncertainty: NDArray, volume: WorkingVolume) -> tuple:
    """A voxel that is uncertain itself. Squares, as one undecided voxel says more than ten that are nearly sure."""
    cube = strides_of(volume.spacing, PLACE_MM)
    around = scipy.ndimage.uniform_filter(uncertainty**2, cube, mode="constant")
    return np.unravel_index((around * uncertainty).argmax(), uncertainty.shape)


def _on_the_scan(index: NDArray, volume: WorkingVolume) -> NDArray:
    steps = [volume.merged, *np.divide(volume.scan_shape[1:], volume.hu.shape[1:])]
    centre = (index + 0.5) * steps + (volume.levels.start, 0, 0)
    return np.minimum(centre.astype(int), np.subtract(volume.scan_shape, 1))
