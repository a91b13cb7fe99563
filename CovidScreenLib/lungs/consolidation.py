"""Dense lung on the pleura, which a threshold takes for chest wall."""

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.lungs import morphology
from CovidScreenLib.scans.working_grid import PIXEL_MM
from CovidScreenLib.vocabulary import Labels, Mask, Side

BONE_HU = 150
TRAPPED_AIR_HU = -190
"""Darker than fat, so only air brings a voxel below it."""
LEAST_AIRY_SHARE = 0.1
LEAST_BRACKETED_SHARE = 0.7
LEAST_COSTAL_OUTLINE = 0.25
THINNEST_DENT_MM = 3.2
DEEPEST_DENT_MM = 45


def pleural_consolidation(hu: NDArray, lung: Mask, sides: Labels) -> Mask:
    """Dents in a lung's convex hull that face the ribs, and either hold air or have lung above and below them.

    The heart and the hilum do not face the ribs; the liver and an effusion hold no air and have no lung below.
    """
    chest = convex_hull(lung)
    beyond = ~morphology.erode(chest, 2)
    near_ribs = ~morphology.erode(chest, DEEPEST_DENT_MM / PIXEL_MM)
    clear_of_lung = ~morphology.dilate(lung, 2)
    found = np.zeros_like(lung)
    for side in Side:
        own = lung & (sides == side)
        dents = convex_hull(own) & ~lung & (hu < BONE_HU)
        dents = morphology.opening(dents, THINNEST_DENT_MM / PIXEL_MM)
        regions = morphology.regions_in_plane(dents)
        bracketed = np.logical_or.accumulate(own) & np.logical_or.accumulate(own[::-1])[::-1]
        airy = morphology.mean_by_region(regions, hu < TRAPPED_AIR_HU, dents & clear_of_lung) > LEAST_AIRY_SHARE
        enclosed = morphology.mean_by_region(regions, bracketed, dents) > LEAST_BRACKETED_SHARE
        costal = morphology.mean_by_region(regions, beyond, dents & ~morphology.erode(dents, 1)) > LEAST_COSTAL_OUTLINE
        found |= (costal & (airy | enclosed))[regions] & near_ribs
    return found


def convex_hull(mask: Mask) -> Mask:
    from scipy.spatial import ConvexHull, QhullError

    z, y = np.nonzero(mask.any(2))
    lines = mask[z, y]
    ends = np.concatenate([np.c_[z, y, lines.argmax(1)], np.c_[z, y, mask.shape[2] - 1 - lines[:, ::-1].argmax(1)]])
    if not len(ends):
        return mask
    try:
        # Thickening gives a single slice a volume.
        planes = ConvexHull(np.concatenate([ends + (0.25, 0, 0), ends - (0.25, 0, 0)])).equations
    except QhullError:
        return mask
    hull = np.zeros_like(mask)
    rows, columns = np.arange(mask.shape[1])[:, None], np.arange(mask.shape[2])
    slope = np.where(np.abs(planes[:, 2]) < 1e-9, 1e-9, planes[:, 2])
    for index in range(z.min(), z.max() + 1):
        limits = (1e-3 - planes[:, 3] - planes[:, 0] * index - planes[:, 1] * rows) / slope
        first, last = limits[:, slope < 0].max(1, keepdims=True), limits[:, slope > 0].min(1, keepdims=True)
        hull[index] = (columns >= first) & (columns <= last)
    return hull
