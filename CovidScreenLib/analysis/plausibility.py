"""Warnings from the anatomy of a whole chest: a header that contradicts it, and a shallow breath."""

import numpy as np

from CovidScreenLib.lungs.morphology import bounding_box
from CovidScreenLib.vocabulary import Hounsfield, Labels, Mask, Spacing

SAMPLE_MM = 3
MIDLINE_BAND_MM = 20
BEYOND_LUNGS_MM = 15
CLEAR_MAJORITY = 1.3
WIDER_BASES = 1.05
SMALL_LUNGS_ML = 3_000
DENSE_LUNG_HU = -740


def anatomy_warnings(hu: Hounsfield, lungs: Labels, opacities: Labels, spacing: Spacing) -> list[str]:
    strides = [max(1, round(SAMPLE_MM / step)) for step in spacing]
    sample = tuple(slice(None, None, stride) for stride in strides)
    steps = np.multiply(spacing, strides)
    hu, lung, clear = hu[sample], lungs[sample] > 0, opacities[sample] == 0
    contradictions = {"back to front": _spine_is_in_front(hu, lung, steps), "upside down": _apices_are_below(lung)}
    warnings = []
    if found := " and ".join(name for name, present in contradictions.items() if present):
        warnings.append(f"By its header, the patient lies {found}. Right and left may be swapped.")
    healthy = hu[lung & clear]
    if lung.sum() * steps.prod() / 1000 < SMALL_LUNGS_ML and len(healthy) and np.median(healthy) > DENSE_LUNG_HU:
        warnings.append(
            "The lungs are small and dense, as in expiration. That can mimic ground glass or hide it: "
            "check the overlay."
        )
    return warnings


def _spine_is_in_front(hu: Hounsfield, lung: Mask, steps: np.ndarray) -> bool:
    slices, rows, columns = bounding_box(lung)
    middle, band = (columns.start + columns.stop) // 2, round(MIDLINE_BAND_MM / steps[2])
    beyond = round(BEYOND_LUNGS_MM / steps[1])
    strip = hu[slices, max(0, rows.start - beyond) : rows.stop + beyond, max(0, middle - band) : middle + band + 1]
    third = strip.shape[1] // 3 + 1
    front, back = strip[:, :third], strip[:, -third:]
    # A percentile, not a bone threshold, so that it holds where high HU values were cut off.
    bone_hu = np.percentile([front, back], 90)
    return bool(np.sum(front >= bone_hu) > CLEAR_MAJORITY * np.sum(back >= bone_hu))


def _apices_are_below(lung: Mask) -> bool:
    z, _, x = np.nonzero(lung)
    low, high = np.percentile(z, (15, 85))
    return bool(x[z >= high].std() > WIDER_BASES * x[z <= low].std())
