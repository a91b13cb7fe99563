"""Warnings from the anatomy of a whole chest: a header that contradicts it, and unmarked lung that is dense."""

import numpy as np

from CovidScreenLib.lungs.morphology import bounding_box
from CovidScreenLib.vocabulary import Hounsfield, Labels, Mask, Side, Spacing

SAMPLE_MM = 3
MIDLINE_BAND_MM = 20
BEYOND_LUNGS_MM = 15
CLEAR_MAJORITY = 1.3
WIDER_BASES = 1.05
SMALL_LUNGS_ML = 3_000
DENSE_LUNG_HU = -740
UNEQUAL_DENSITY_HU = 70
LEAST_CLEAR_SHARE = 0.1


def anatomy_warnings(hu: Hounsfield, lungs: Labels, opacities: Labels, spacing: Spacing) -> list[str]:
    strides = [max(1, round(SAMPLE_MM / step)) for step in spacing]
    sample = tuple(slice(None, None, stride) for stride in strides)
    steps = np.multiply(spacing, strides)
    hu, lung, clear = hu[sample], lungs[sample] > 0, lungs[sample] * (opacities[sample] == 0)
    contradictions = {"back to front": _spine_is_in_front(hu, lung, steps), "upside down": _apices_are_below(lung)}
    warnings = []
    if found := " and ".join(name for name, present in contradictions.items() if present):
        warnings.append(f"By its header, the patient lies {found}. Right and left may be swapped.")
    density = {
        side.name.lower(): float(np.median(hu[clear == side]))
        for side in Side
        if np.count_nonzero(clear == side) > LEAST_CLEAR_SHARE * np.count_nonzero(lung)
    }
    dense = [
        name for name, own in density.items() if own > min(DENSE_LUNG_HU, min(density.values()) + UNEQUAL_DENSITY_HU)
    ]
    if dense and lung.sum() * steps.prod() / 1000 < SMALL_LUNGS_ML:
        warnings.append(
            "The lungs are small and dense, as in expiration. That can mimic ground glass or hide it: "
            "check the overlay."
        )
    elif dense:
        warnings.append(
            f"What is left unmarked of the {' and '.join(dense)} lung is unusually dense. If that is faint, diffuse "
            "ground glass and not a shallow breath, the involvement is too low: check the overlay."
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
