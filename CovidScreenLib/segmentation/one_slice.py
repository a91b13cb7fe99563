"""What a method that sees one slice cannot tell: for SPCNN, and for the segmenters of model format 1.

The detection limit of such a segmenter was measured with such steps, and would not hold without them.
"""

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import Mask
from CovidScreenLib.scans.working_grid import WorkingVolume
from CovidScreenLib.segmentation.anatomy import POSSIBLE
from CovidScreenLib.segmentation.morphology import count_by_region

DOME_REACH_MM = 5
"""A thick slice's blur of the diaphragm has ended this far from it."""
THINNEST_BLURRING_MM = 1.5
"""Thinner slices do not blur the diaphragm into the lung."""
NON_AERATED_ABOVE_HU = -250
"""Denser than ground glass, so that one slice cannot tell it from the liver or the stomach."""
DOME_FALL = 0.35
"""Of the probability of opacity. A blur fades by this much towards the lung, and a true opacity does not."""
ACROSS_SLICES_MM = 3.2
"""About a slice either way: a true opacity goes on in the next, and a vessel's blur does not."""
SMALLEST_OPACITY_ML = 0.7
"""A ball of 11 mm. With no confidence in single opacities, smaller ones cannot be told from vessels."""


def on_the_dome(opaqueness: NDArray, fall: float, lung: Mask, slice_mm: float) -> Mask:
    """Lung that looks opaque only because a thick slice cuts the diaphragm or the apex.

    It has no lung on one side of the slice, and on the other side lung whose `opaqueness` is lower by `fall`.
    """
    step = max(1, round(DOME_REACH_MM / slice_mm))
    grazed = np.zeros_like(lung)
    if slice_mm >= THINNEST_BLURRING_MM:
        for z in range(step, len(lung) - step):
            for outer, inner in ((z - step, z + step), (z + step, z - step)):
                grazed[z] |= ~lung[outer] & lung[inner] & (opaqueness[inner] < opaqueness[z] - fall)
    return grazed


def false_non_aerated_lung(hu: NDArray, anatomy: NDArray) -> Mask:
    """In one slice the diaphragm and a full stomach look like consolidation, so there the anatomy network decides."""
    return (hu > NON_AERATED_ABOVE_HU) & (anatomy < POSSIBLE)


def joined_across_slices(opacity: NDArray, lung: Mask, volume: WorkingVolume) -> NDArray:
    opacity = opacity * ~on_the_dome(opacity, DOME_FALL, lung, volume.slice_mm)
    smooth = opacity.copy()
    neighbour = np.exp(-0.5 * (volume.slice_mm / ACROSS_SLICES_MM) ** 2)
    for own, other in ((np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:])):
        smooth[own] += np.float32(neighbour / (1 + 2 * neighbour)) * (opacity[other] - opacity[own]) * lung[other]
    opaque = lung & (smooth > 0.5)
    components = scipy.ndimage.label(opaque)[0]
    specks = count_by_region(components, opaque) * volume.voxel_ml < SMALLEST_OPACITY_ML
    smooth[opaque] *= ~specks[components[opaque]]
    return smooth
