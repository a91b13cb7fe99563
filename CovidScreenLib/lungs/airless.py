"""Airless lung against what looks like it in a single slice: the diaphragm's dome, the heart, a full stomach."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from CovidScreenLib.lungs import morphology
from CovidScreenLib.scans.working_grid import PIXEL_MM
from CovidScreenLib.vocabulary import Mask

AIRLESS_HU = -160
TRAPPED_AIR_HU = -250
AERATED_HU = -600
THINNEST_MM = 3.2
SMALL_ML = 8
LIKELY = 0.85
SURE, LEAST_SURE_SHARE = 0.95, 0.25
LEAST_BRACKETED_SHARE = 0.6
THICKEST_CAP_MM = 14
NARROWEST_CAP_MM2 = 500


def false_airless_lung(chance: NDArray, hu: NDArray, candidate: Mask, slice_mm: float) -> Mask:
    """Airless masses to drop from a network's lung.

    A small one must be likely. One without aerated lung above and below must be sure in part, or wholly if it is flat.
    """
    cores = morphology.opening(candidate & (hu > AIRLESS_HU), THINNEST_MM / PIXEL_MM)
    masses, false = ndimage.label(cores)[0], np.zeros_like(cores)
    aerated = candidate & (hu < AERATED_HU)
    for number, box in enumerate(ndimage.find_objects(masses), 1):
        mass, levels = masses[box] == number, box[0]
        own, footprint = chance[box][mass], mass.any(0)
        below, above = (aerated[part, *box[1:]].any(0) for part in (np.s_[: levels.start], np.s_[levels.stop :]))
        doubtful = len(own) * slice_mm * PIXEL_MM**2 < 1000 * SMALL_ML and own.mean() < LIKELY
        if np.mean(below & above, where=footprint) < LEAST_BRACKETED_SHARE:
            in_view = levels.start > 0 and levels.stop < len(hu)
            flat = len(own) * slice_mm / footprint.sum() < THICKEST_CAP_MM
            cap = in_view and flat and footprint.sum() * PIXEL_MM**2 > NARROWEST_CAP_MM2
            doubtful = doubtful or (cap and own.mean() < SURE) or np.mean(own > SURE) < LEAST_SURE_SHARE
        false[box] |= mass & doubtful
    return morphology.dilate(false, 2 * THINNEST_MM / PIXEL_MM) & (hu > TRAPPED_AIR_HU)
