"""Dense lung on the pleura, which a threshold takes for chest wall."""

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import PIXEL_MM, Labels, Mask, Side
from CovidScreenLib.segmentation import morphology

BONE_HU = 150
"""Above soft tissue, so that the ribs are no dent."""
PARTLY_AERATED_HU = -25
"""Below muscle, liver and effusion, on average over a few pixels."""
TRAPPED_AIR_HU = -190
"""Darker than fat, so only air brings a voxel below it."""
LEAST_AIRY_SHARE = 0.08
"""Consolidation keeps some air bronchograms, and fat none."""
LEAST_BRACKETED_SHARE = 0.8
"""With lung above and below nearly all of it, a dent is not the diaphragm."""
LEAST_OUTLINE_ON_LUNG = 0.35
"""A dent that hardly borders the lung is chest wall inside the hull."""
LEAST_OUTLINE_ON_RIBS = 0.2
"""The heart and the hilum are dents too, but have no outline on the ribs."""
ON_HULL_PIXELS, ON_RIBS_PIXELS = 3, 7
"""An outline this near lies on it. The second is looser, as it is measured against the widest slice around."""
RIB_CAGE_SPAN_MM = 24
"""About from one rib to the next."""
THINNEST_DENT_MM = 3.2
"""A radius of two pixels. A thinner dent is the blur of the lung's edge."""
DEEPEST_DENT_MM = 45
"""Non-aerated tissue farther from the ribs is more likely the heart or the hilum."""


def pleural_consolidation(hu: NDArray, lung: Mask, sides: Labels, slice_mm: float) -> Mask:
    """Dents in a lung's convex hull that face the ribs, and either hold air or have lung above and below them.

    The heart and the hilum do not face the ribs; the liver and an effusion hold no air and have no lung below.
    """
    chest = convex_hull(lung)
    # At the bases the hull runs through the abdomen; the ribs are where the hull of the slices around is widest.
    widest = scipy.ndimage.maximum_filter1d(chest, 2 * round(RIB_CAGE_SPAN_MM / slice_mm) + 1, axis=0)
    on_hull, on_ribs = ~morphology.erode(chest, ON_HULL_PIXELS), ~morphology.erode(widest, ON_RIBS_PIXELS)
    on_lung = morphology.dilate(lung, 2)
    near_ribs = ~morphology.erode(chest, DEEPEST_DENT_MM / PIXEL_MM)
    partly_aerated = morphology.smooth_within(hu, ~lung, 2) < PARTLY_AERATED_HU
    trapped_air = hu < TRAPPED_AIR_HU
    found = np.zeros_like(lung)
    for side in Side:
        own = lung & (sides == side)
        dents = convex_hull(own) & ~lung & (hu < BONE_HU)
        bracketed = morphology.bracketed(own)
        for evidence, needs_air in ((partly_aerated, True), (bracketed & near_ribs, False)):
            candidate = morphology.opening(dents & evidence, THINNEST_DENT_MM / PIXEL_MM)
            regions, rim = morphology.regions_in_plane(candidate), candidate & ~morphology.erode(candidate, 1)
            accepted = morphology.mean_by_region(regions, on_lung, rim) > LEAST_OUTLINE_ON_LUNG
            costal = morphology.mean_by_region(regions, on_hull & (on_ribs | bracketed), rim)
            enclosed = morphology.mean_by_region(regions, bracketed, candidate) > LEAST_BRACKETED_SHARE
            accepted &= (costal > LEAST_OUTLINE_ON_RIBS) | (needs_air & enclosed & (costal > 0))
            if needs_air:
                accepted &= morphology.mean_by_region(regions, trapped_air, candidate & ~on_lung) > LEAST_AIRY_SHARE
            found |= dents & morphology.dilate(accepted[regions], THINNEST_DENT_MM / PIXEL_MM)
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
        planes = ConvexHull(np.concatenate([np.add(ends, (offset, 0, 0)) for offset in (-0.25, 0.25)])).equations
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
