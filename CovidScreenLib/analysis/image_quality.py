"""Faults of the image itself: what voids the emphysema figures, and breathing blur.

"Our chests" are the 35 real scans of whole chests on which these limits were checked.
"""

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.vocabulary import AIR_HU, Hounsfield, Labels, Side, Spacing
from CovidScreenLib.segmentation.morphology import bounding_box

SAMPLED_SLICES = 8
"""Noise and the value of air are much the same throughout a scan, so a few slices tell them."""
EMPHYSEMA_BELOW_HU = -950
"""The threshold of the measurement `below_950_percent`."""
MOST_LOST_POINTS, MOST_LOST_SHARE = 3, 0.25
"""Of the percent below -950 HU, under a 3 x 3 median, which keeps true emphysema and removes noise. Our chests with
a soft kernel lose up to 2.6 points, and the two with a sharp one 5 and 10."""
MOST_PERCENTILE_SHIFT_HU = 20
"""Of the 15th percentile, under that median: up to 16 with a soft kernel, and from 24 with a sharp one."""
ROOM_AIR_HU, TRACHEAL_AIR_HU = (-1012, -950), (-985, -930)
"""The air's value is wrong only if both are out of range on the same side. In our chests room air reads -1000 to -952,
and the trachea, which scatter brightens, -1000 to -944."""
BEFORE_THE_SKIN_MM = 12
"""Room air is read this far from the chest, clear of the skin's blur."""
AROUND_THE_MIDLINE_MM = 30
"""The trachea is sought this far to either side, since it may lie off centre."""
EDGE_REACH_MM, EDGE_SAMPLE_MM, EDGE_STEP_MM = 24, 5, 3
"""A profile runs this far to either side of the edge, so that it ends beyond a breath's smear. Then the distance
between profiles, and the length over which a slope is taken, so that one noisy voxel is not the steepest."""
FEWEST_EDGE_SAMPLES = 50
"""Profiles. Fewer cover a patch of under 4 cm across, whose slant could pass for blur."""
MOST_BLUR_MM = 4.5
"""By which the lung's edge may be wider than a slice. Our chests reach 3.1, and a smear of 12 to 15 mm 5 to 9."""


def emphysema_void_because(hu: Hounsfield, lungs: Labels, spacing: Spacing) -> Notice | None:
    """The figures count the lung's darkest voxels, so noise or a shift of 20 HU can make or hide emphysema."""
    levels = np.flatnonzero(lungs.any((1, 2)))
    if not len(levels):
        return None
    sampled = levels[np.linspace(0.15 * len(levels), 0.9 * len(levels), SAMPLED_SLICES).astype(int)]
    planes, lung = hu[sampled], lungs[sampled] > 0
    box = bounding_box(lung, 1)
    room = _room_air_hu(planes[..., box[2]], spacing[1])
    if (air_hu := _wrong_air_hu(room, _tracheal_air_hu(hu, lungs, levels, box[1:], spacing[2]))) is not None:
        sentence = (
            "Air reads {air_hu:.0f} HU{or_less} in this scan and not -1000, so its Hounsfield units are too {way}. "
            "The emphysema figures are withheld, and other densities may be off too."
        )
        or_less, way = " or less" * (air_hu <= AIR_HU), "low" if air_hu < -1000 else "high"
        return Notice("air_value", sentence, air_hu=air_hu, or_less=or_less, way=way)
    if _owes_much_to_noise(planes[box], lung[box]):
        sentence = (
            "Noise or a sharp kernel would pass for emphysema in this scan, so the emphysema figures are withheld."
        )
        return Notice("noise", sentence)
    return None


def breathing_blur(hu: Hounsfield, lungs: Labels, spacing: Spacing, thickness_mm: float | None) -> Notice | None:
    """From the diaphragm and the front of the chest, which move most, and whose edge on the lung is sharp at rest."""
    blurs_mm = [
        _edge_width_mm(hu, lungs, side, spacing, axis) - max(spacing[axis], least_mm, EDGE_STEP_MM)
        for axis, least_mm in ((0, thickness_mm or 0), (1, 0))
        for side in Side
    ]
    if max(blurs_mm) <= MOST_BLUR_MM:
        return None
    sentence = (
        "The lungs' edges are blurred, as by breathing or other motion during the scan. Blur can look like ground "
        "glass or hide it: check the overlay, above all near the diaphragm."
    )
    return Notice("breathing_blur", sentence, blur_mm=max(blurs_mm))


def _owes_much_to_noise(hu: Hounsfield, lung: NDArray) -> bool:
    z, y, x = np.nonzero(lung[:, 1:-1, 1:-1])
    if not len(z):
        return False
    every = slice(None, None, max(1, len(z) // 20_000))  # That many tell a share to a third of a point.
    around = np.lib.stride_tricks.sliding_window_view(hu, (3, 3), (1, 2))
    neighbours = around[z[every], y[every], x[every]].reshape(-1, 9)
    raw, smooth = neighbours[:, 4], np.sort(neighbours)[:, 4]
    raw_percent, smooth_percent = (100 * np.mean(values < EMPHYSEMA_BELOW_HU) for values in (raw, smooth))
    loses_much = raw_percent - smooth_percent > max(MOST_LOST_POINTS, MOST_LOST_SHARE * raw_percent)
    return bool(loses_much or np.percentile(smooth, 15) - np.percentile(raw, 15) > MOST_PERCENTILE_SHIFT_HU)


def _room_air_hu(planes: Hounsfield, pixel_mm: float) -> float | None:
    """Just in front of the chest, since farther out there may be padding."""
    rows = (planes > -500).argmax(1) - round(BEFORE_THE_SKIN_MM / pixel_mm)
    z, x = np.nonzero(rows >= 0)
    return float(np.median(planes[z, rows[z, x], x])) if len(z) else None


def _tracheal_air_hu(
    hu: Hounsfield, lungs: Labels, levels: NDArray, box: tuple[slice, ...], pixel_mm: float
) -> float | None:
    """The gas between the top fifth of the lungs, without its rim."""
    rows, columns = box
    middle, reach = (columns.start + columns.stop) // 2, round(AROUND_THE_MIDLINE_MM / pixel_mm)
    behind_the_sternum = slice(rows.start + (rows.stop - rows.start) // 6, rows.stop)
    part = levels[len(levels) * 4 // 5 :], behind_the_sternum, slice(max(middle - reach, 0), middle + reach + 1)
    gas = scipy.ndimage.binary_erosion((hu[part] < -700) & (lungs[part] == 0), np.ones((1, 3, 3)), 2)
    return float(np.median(hu[part][gas])) if gas.any() else None


def _wrong_air_hu(room: float | None, trachea: float | None) -> float | None:
    if room is None or trachea is None:  # Alone, the lowest value says nothing of the room: it may be blanked.
        alone = trachea if room in (None, AIR_HU) else room
        return None if alone is None or ROOM_AIR_HU[0] <= alone <= TRACHEAL_AIR_HU[1] else alone
    too_low = room < ROOM_AIR_HU[0] and trachea < TRACHEAL_AIR_HU[0]
    too_high = room > ROOM_AIR_HU[1] and trachea > TRACHEAL_AIR_HU[1]
    return room if too_low or too_high else None


def _edge_width_mm(hu: Hounsfield, lungs: Labels, side: Side, spacing: Spacing, axis: int) -> float:
    """Of the step from tissue to aerated lung where `axis` first enters one lung. 0 if there is too little of it.

    It is the step's height over its steepest slope. Where the wall slants it is wider, so the lower quartile counts.
    """
    sample = tuple(
        slice(None, None, max(1, round(EDGE_SAMPLE_MM / step)) if own != axis else 1)
        for own, step in enumerate(spacing)
    )
    hu, lung = np.moveaxis(hu[sample], axis, 0), np.moveaxis(lungs[sample], axis, 0) == side.value
    reach, lag = (max(1, round(length / spacing[axis])) for length in (EDGE_REACH_MM, EDGE_STEP_MM))
    entry = lung.argmax(0)
    lines = np.nonzero((lung.sum(0) > 3 * reach) & (entry >= reach))
    profiles = hu[entry[lines] + np.arange(-reach, reach + 1)[:, None], *lines].clip(-1000, 50).astype(np.float32)
    if profiles.shape[1] < FEWEST_EDGE_SAMPLES:
        return 0
    end = max(2, reach // 3)
    tissue, aerated = np.median(profiles[:end], 0), np.median(profiles[-end:], 0)
    steepest = np.maximum((profiles[:-lag] - profiles[lag:]).max(0), 1) / (lag * spacing[axis])
    widths = ((tissue - aerated) / steepest)[(tissue > -150) & (aerated < -600)]
    return float(np.quantile(widths, 0.25)) if len(widths) >= FEWEST_EDGE_SAMPLES else 0
