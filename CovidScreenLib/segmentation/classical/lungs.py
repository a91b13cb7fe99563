"""Our lung finder: air inside the body, less airways and gas, plus vessels and consolidation."""

from collections.abc import Sequence

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import AIR_HU, PIXEL_MM, Labels, Mask, Side
from CovidScreenLib.segmentation import morphology
from CovidScreenLib.segmentation.body import midline, side_map

EDGE_HU = -380
"""About halfway between lung and chest wall, which is where a blurred edge lies."""
EDGE_WIDTH_HU = 600
"""The share of lung falls from 1 to 0 over this range, which places the edge within a pixel."""
FREE_GAS_HU = -985
"""Free gas averages -1000 HU. Even emphysematous lung has vessels that raise its mean."""
NO_VESSEL_HU = -955
"""Any vessel lifts a pixel above this, so gas spreads from its core only below it."""
GAS_SPREAD_STEPS = 10
"""Of 3 mm each. Without a limit, gas would spread into emphysema beside it."""
VESSEL_MM = 4.6
"""A closing of this radius covers the vessels within the lung, and leaves the hilum out."""
LARGEST_HOLE_MM2 = 900
"""A hole up to 3 cm across is a vessel or an opacity. A larger one may be the diaphragm's dome."""
MARGIN_PIXELS = 8
"""Room for the closings."""


def unsupervised_lungs(hu: NDArray, body: Mask, slice_mm: float, lean: Sequence[float] = (0, 0)) -> NDArray[np.float32]:
    """How much each voxel of a working volume is lung, 0 to 1.

    `lean` is how far the patient's long axis runs along y and x for each millimetre along z, as under a tilted gantry.
    """
    shifts = np.outer(np.arange(len(hu)), _followed(np.multiply(lean, slice_mm / PIXEL_MM), body)).round().astype(int)
    corners, (depth, rows, columns) = shifts.max(0) - shifts, hu.shape
    places = [np.s_[z, top : top + rows, left : left + columns] for z, (top, left) in enumerate(corners)]
    shape = (depth, *np.add((rows, columns), corners.max(0)))
    upright_hu, upright_body = np.full(shape, AIR_HU, np.float32), np.zeros(shape, bool)
    for z, place in enumerate(places):
        upright_hu[place], upright_body[place] = hu[z], body[z]
    share = _upright_lungs(upright_hu, upright_body, slice_mm)
    return np.stack([share[place] for place in places])


def _followed(drift: NDArray, body: Mask) -> NDArray:
    """The header's drift in pixels a slice, where the body has it too: a patient may lie askew instead."""
    levels = np.flatnonzero(body.any((1, 2)))
    if len(levels) < 2 or not drift.any():
        return np.zeros(2)
    own = np.polyfit(levels, [scipy.ndimage.center_of_mass(body[z]) for z in levels], 1)[0]
    return drift * (np.abs(own - drift) < np.abs(own))


def _upright_lungs(hu: NDArray, body: Mask, slice_mm: float) -> NDArray[np.float32]:
    air = body & (hu < EDGE_HU)
    box = morphology.bounding_box(air, MARGIN_PIXELS)
    share = np.zeros(hu.shape, np.float32)
    lung = _lung_mask(hu[box], body[box], air[box], slice_mm)
    by_density = np.clip(0.5 + (EDGE_HU - hu[box]) / EDGE_WIDTH_HU, 0, 1)
    share[box] = np.where(lung == (by_density > 0.5), by_density, lung)
    return share


def _lung_mask(hu: NDArray, body: Mask, air: Mask, slice_mm: float) -> Mask:
    airways = large_airways(hu, air, midline(body, air))
    gas = _free_gas(hu, air)
    air = air & ~airways & ~gas
    # Erosion breaks the thin bridges that thick slices build from the lung to the bowel.
    cores = _lung_components(hu, morphology.erode(air, 1.5))
    sections = morphology.regions_in_plane(air)
    aerated = (morphology.count_by_region(sections, cores) > 0)[sections]
    sides = side_map(hu, aerated, body)
    lung = aerated | (pleural_consolidation(hu, aerated, sides, slice_mm) & ~gas)
    for side in Side:
        own = morphology.closing(lung & (sides == side), VESSEL_MM / PIXEL_MM)
        lung |= own | morphology.holes(own, LARGEST_HOLE_MM2 / PIXEL_MM**2)
    return lung & ~airways


def _free_gas(hu: NDArray, air: Mask) -> Mask:
    """A pneumothorax or bowel gas: darker, over a centimetre, than any lung."""
    core = morphology.erode(air & (hu < NO_VESSEL_HU), 3.2) & (
        scipy.ndimage.uniform_filter(hu, (1, 5, 5)) < FREE_GAS_HU
    )
    for _ in range(GAS_SPREAD_STEPS):
        core = morphology.dilate(core, 2) & (hu < NO_VESSEL_HU)
    return morphology.dilate(core, 2.3)


LUMEN_HU = -700
"""An airway's section ends here, before its wall lets it join the lung."""
OPEN_LUMEN_HU = -820
"""Its mean is darker than a small section of lung, which has vessels."""
LARGEST_SECTION_MM2 = 1100
"""Larger than the carina's section, and smaller than a lung's but at the apex."""
FARTHEST_FROM_MIDLINE_MM = 40
"""The main bronchi enter the lungs about this far out."""
TRACHEA_FROM_MIDLINE_MM = 15
"""A tube that never comes this near the midline is a lung's tip or bowel."""
LEAST_SHARE_OF_TRACHEA = 0.15
"""Thick slices break the airways into several tubes, so more than the largest is kept."""
WALL_MM = 3.2
"""Two pixels of wall and blur go with the lumen."""


def large_airways(hu: NDArray, air: Mask, midline: float) -> Mask:
    """The trachea and main bronchi: small, dark sections near the midline that stack up into a tube reaching it."""
    lumen = air & (hu < LUMEN_HU)
    sections = morphology.regions_in_plane(lumen)
    off_centre_mm = np.broadcast_to(np.abs(np.arange(hu.shape[2]) - midline) * PIXEL_MM, hu.shape)
    small = morphology.count_by_region(sections, lumen) * PIXEL_MM**2 < LARGEST_SECTION_MM2
    small &= morphology.mean_by_region(sections, hu, lumen) < OPEN_LUMEN_HU
    offsets = morphology.mean_by_region(sections, off_centre_mm, lumen)
    tubes = scipy.ndimage.label((small & (offsets < FARTHEST_FROM_MIDLINE_MM))[sections])[0]
    central = (small & (offsets < TRACHEA_FROM_MIDLINE_MM))[sections]
    sizes = morphology.count_by_region(tubes, central)
    airways = (sizes > LEAST_SHARE_OF_TRACHEA * sizes.max())[tubes]
    return morphology.dilate(airways, WALL_MM / PIXEL_MM) & (airways | ~lumen)


AERATED_HU = -400
"""Darker than any tissue without air."""
PURE_GAS_HU, MOST_PURE_GAS = -965, 0.55
"""Lung is never mostly as dark as this, and stomach and bowel gas is."""
LEAST_SHARE_OF_LARGEST = 0.03
"""Disease may cut a small part off a lung. Smaller components are gas."""
LEAST_SHARE_BESIDE_LARGEST = 0.3
"""Of a component, at the levels of the largest. Bowel lies mostly below the lungs."""
LEAST_AERATED_SHARE = 0.01
"""Any air at all."""
SMALLEST_COMPONENT_PIXELS = 40
"""About 1 square centimetre: in a scan with no lung, the largest speck must not pass for one."""


def _lung_components(hu: NDArray, candidate: Mask) -> Mask:
    """The connected components that can be lung: large, at the level of the largest, with some air but not pure gas."""
    components = scipy.ndimage.label(candidate)[0]
    sizes = morphology.count_by_region(components, candidate)
    aerated = morphology.count_by_region(components, candidate & (hu < AERATED_HU))
    textured = morphology.mean_by_region(components, hu < PURE_GAS_HU, morphology.erode(candidate, 2)) < MOST_PURE_GAS
    sizes = np.where(textured & (aerated > LEAST_AERATED_SHARE * sizes), sizes, 0)
    at_its_level = (components == sizes.argmax()).any((1, 2), keepdims=True)
    beside_largest = (
        morphology.count_by_region(components, candidate & at_its_level) > LEAST_SHARE_BESIDE_LARGEST * sizes
    )
    return (beside_largest & (sizes >= max(SMALLEST_COMPONENT_PIXELS, LEAST_SHARE_OF_LARGEST * sizes.max())))[
        components
    ]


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
    """Dense lung on the pleura, which a threshold takes for chest wall.

    It is the dents in a lung's convex hull that face the ribs, and either hold air or have lung above and below them.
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
