"""What missing slices and uneven steps mean for a result."""

from dataclasses import replace

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import AIR_HU, Hounsfield, Mask
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.scans.stacking import Stacking, whole_steps

MOST_UNSEEN_MM = 15.5
"""Beyond the usual step. A lesion that changes the grade could hide in more."""
GAP_THAT_COULD_HIDE_LUNGS_MM = 100
LEAST_LUNG_MM2 = 500


def judge_gaps(stacking: Stacking, hu: Hounsfield) -> tuple[list[str], list[str]]:
    """Warnings and defects. A large gap is harmless only if neither slice beside it shows lung."""
    if stacking.is_even:
        return [], []
    steps = np.diff(stacking.heights)
    warnings, defects = [_unevenness(steps, stacking.usual_step)], []
    for before in np.flatnonzero(steps - stacking.usual_step > MOST_UNSEEN_MM):
        after = int(np.searchsorted(stacking.nearest, before + 1))
        gap = f"a gap of {steps[before]:.0f} mm after slice {before + 1} of {len(stacking.heights)}"
        lung = max(lung_area_mm2(pixels, stacking.grid.spacing) for pixels in hu[after - 1 : after + 1])
        if lung >= LEAST_LUNG_MM2 or steps[before] > GAP_THAT_COULD_HIDE_LUNGS_MM:
            defects.append(f"Slices are missing where there may be lung: there is {gap}. Export the series again.")
        else:
            warnings.append(f"There is {gap}, outside the lungs.")
    return warnings, defects


def _unevenness(steps: NDArray, usual: float) -> str:
    missing = (whole_steps(steps, usual) or 0) - len(steps)
    if missing > 0:
        found = "1 slice is missing" if missing == 1 else f"{missing} slices are missing"
    else:
        found = f"The steps between slices are uneven, from {steps.min():.3g} to {steps.max():.3g} mm"
    return f"{found}. The slices were placed at their true positions, and the nearest fills each gap."


SAMPLED_PIXELS = 64
"""Along each axis of a slice. Anything of a patient shows in so many."""
PADDING_UP_TO_HU = -990
"""Padding is stored as air or below, or as zero."""


def with_blanks_filled(scan: Scan) -> Scan:
    """Blank slices within the scan are replaced by the nearest, as missing ones are."""
    levels = filled_levels(scan.hu)
    blank = _are_blank(scan.hu)
    blank[: levels.start] = blank[levels.stop :] = False
    if not blank.any() or blank.all():
        return scan
    hu, defects = scan.hu.copy(), []
    for (run,) in scipy.ndimage.find_objects(scipy.ndimage.label(blank)[0]):
        before, after, middle = hu[run.start - 1], hu[run.stop], (run.start + run.stop + 1) // 2
        hu[run.start : middle], hu[middle : run.stop] = before, after
        unseen_mm = (run.stop - run.start) * scan.spacing[0]
        beside_lung = max(lung_area_mm2(pixels, scan.grid.spacing) for pixels in (before, after)) >= LEAST_LUNG_MM2
        if unseen_mm > (MOST_UNSEEN_MM if beside_lung else GAP_THAT_COULD_HIDE_LUNGS_MM):
            defects.append(
                f"Slices are blank where there may be lung: {unseen_mm:.0f} mm after slice {run.start} of {len(hu)}. "
                "Export the series again."
            )
    count = np.count_nonzero(blank)
    found = "1 slice is blank, and counts" if count == 1 else f"{count} slices are blank, and count"
    warning = f"{found} as missing. The nearest slice fills each gap."
    return replace(scan, hu=hu, warnings=(*scan.warnings, warning), defects=(*scan.defects, *defects))


def filled_levels(hu: Hounsfield) -> range:
    """From the first slice that shows anything to the last."""
    filled = np.flatnonzero(~_are_blank(hu))
    return range(filled[0], filled[-1] + 1) if len(filled) else range(len(hu))


def find_padding(hu: NDArray) -> Mask:
    """Perfectly even regions that reach the border of their slice. Measured air is never even."""
    candidate = (hu <= PADDING_UP_TO_HU) | (np.abs(hu) < 0.01)
    even = candidate.copy()
    for own, other in ((np.s_[:, 1:], np.s_[:, :-1]), (np.s_[..., 1:], np.s_[..., :-1])):
        same = np.abs(hu[own] - hu[other]) < 0.01
        even[own] &= same
        even[other] &= same
    in_plane = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))
    regions, count = scipy.ndimage.label(even, in_plane)
    on_border = np.zeros(count + 1, bool)
    on_border[regions[:, [0, -1]]] = on_border[regions[..., [0, -1]]] = True
    return on_border[regions] & even


def _are_blank(hu: Hounsfield) -> Mask:
    """Of one value, but for any padding around the scan's circle."""
    rows, columns = (max(1, length // SAMPLED_PIXELS) for length in hu.shape[1:])
    sample = hu[:, ::rows, ::columns]
    return ((sample == sample.max((1, 2), keepdims=True)) | (sample <= AIR_HU)).all((1, 2))


WORKING_PIXEL_MM = 2.0
TISSUE_ABOVE_HU = -300
GAS_BELOW_HU = -965


def lung_area_mm2(hu: Hounsfield, pixel_mm: tuple[float, ...]) -> float:
    """The area inside the body that is less dense than tissue and denser than bowel gas. `pixel_mm` has x first."""
    x, y = (max(1, round(WORKING_PIXEL_MM / step)) for step in pixel_mm[:2])
    smooth = scipy.ndimage.uniform_filter(hu[::y, ::x].astype(np.float32), 3)
    parts, count = scipy.ndimage.label(smooth > TISSUE_ABOVE_HU)
    if count == 0:
        return 0.0
    body = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    # Not a filled outline: a tight field of view may cut the chest wall open.
    inside = _between(body) | _between(body.T).T
    lung = scipy.ndimage.binary_opening(inside & (smooth > GAS_BELOW_HU) & (parts == 0), np.ones((5, 5)))
    return float(lung.sum() * x * y * pixel_mm[0] * pixel_mm[1])


def _between(body: Mask) -> Mask:
    return np.logical_or.accumulate(body) & np.logical_or.accumulate(body[::-1])[::-1]
