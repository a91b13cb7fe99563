"""Where a scan holds no measurement. Blank slices count as missing, and padding as outside the scan."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.vocabulary import AIR_HU, Hounsfield, Mask
from CovidScreenLib.scans.scan import Grid, Scan
from CovidScreenLib.scans.stacking import Stacking, whole_steps

MOST_UNSEEN_MM = 15.5
"""Beyond the usual step. A lesion that changes the grade could hide in more."""
GAP_THAT_COULD_HIDE_LUNGS_MM = 100
"""The slices on both sides of a longer gap may show no lung although it lies between them."""
LEAST_LUNG_MM2 = 500
"""More than the section of the trachea."""
SAMPLED_PIXELS = 64
"""Along each axis of a slice. Anything of a patient shows in so many."""
PADDING_UP_TO_HU = -990
"""Padding is stored as air or below, or as zero."""
LUNG_SAMPLE_MM = 2.0
"""At this size, the opening of 5 pixels removes air pockets under a centimetre across."""
LUNG_HU = (-965, -300)
"""Denser than bowel gas, and less dense than fat."""


def judge_gaps(stacking: Stacking, hu: Hounsfield) -> tuple[list[Notice], list[Notice]]:
    """Warnings and defects."""
    if stacking.is_even:
        return [], []
    steps = np.diff(stacking.heights)
    warnings, defects = [_unevenness(steps, stacking.usual_step)], []
    for before in np.flatnonzero(steps - stacking.usual_step > MOST_UNSEEN_MM):
        after = int(np.searchsorted(stacking.nearest, before + 1))
        gap = Notice(
            "gap",
            "a gap of {gap_mm:.0f} mm after slice {slice} of {slices}",
            gap_mm=steps[before],
            slice=before + 1,
            slices=len(stacking.heights),
        )
        if _may_hide_lung(steps[before], hu[after - 1 : after + 1], stacking.grid):
            defects.append(
                Notice(
                    "gap_in_lungs",
                    "Slices are missing where there may be lung: there is {gap}. Export the series again.",
                    gap=gap,
                )
            )
        else:
            warnings.append(Notice("gap_outside_lungs", "There is {gap}, outside the lungs.", gap=gap))
    return warnings, defects


def _may_hide_lung(gap_mm: float, slices_beside: Iterable[Hounsfield], grid: Grid) -> bool:
    beside_lung = any(lung_area_mm2(pixels, grid.spacing) >= LEAST_LUNG_MM2 for pixels in slices_beside)
    return beside_lung or gap_mm > GAP_THAT_COULD_HIDE_LUNGS_MM


def _unevenness(steps: NDArray, usual: float) -> Notice:
    missing = (whole_steps(steps, usual) or 0) - len(steps)
    remedy = "The slices were placed at their true positions, and the nearest fills each gap."
    if missing > 0:
        return Notice(
            "slices_missing",
            "{count} {are} missing. {remedy}",
            count=missing,
            are="slice is" if missing == 1 else "slices are",
            remedy=remedy,
        )
    return Notice(
        "uneven_steps",
        "The steps between slices are uneven, from {least_mm:.3g} to {most_mm:.3g} mm. {remedy}",
        least_mm=steps.min(),
        most_mm=steps.max(),
        remedy=remedy,
    )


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
        if unseen_mm > MOST_UNSEEN_MM and _may_hide_lung(unseen_mm, (before, after), scan.grid):
            defects.append(
                Notice(
                    "blank_in_lungs",
                    "Slices are blank where there may be lung: {gap_mm:.0f} mm after slice {slice} of {slices}. "
                    "Export the series again.",
                    gap_mm=unseen_mm,
                    slice=run.start,
                    slices=len(hu),
                )
            )
    count = np.count_nonzero(blank)
    warning = Notice(
        "blank_slices",
        "{count} {are_blank} as missing. The nearest slice fills each gap.",
        count=count,
        are_blank="slice is blank, and counts" if count == 1 else "slices are blank, and count",
    )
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


def lung_area_mm2(hu: Hounsfield, pixel_mm: tuple[float, ...]) -> float:
    """A quick estimate for one slice, for decisions that come before segmentation. `pixel_mm` has x first."""
    x, y = (max(1, round(LUNG_SAMPLE_MM / step)) for step in pixel_mm[:2])
    smooth = scipy.ndimage.uniform_filter(hu[::y, ::x].astype(np.float32), 3)
    parts, count = scipy.ndimage.label(smooth > LUNG_HU[1])
    if count == 0:
        return 0.0
    body = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    # Not a filled outline: a tight field of view may cut the chest wall open.
    inside = _between(body) | _between(body.T).T
    lung = scipy.ndimage.binary_opening(inside & (smooth > LUNG_HU[0]) & (parts == 0), np.ones((5, 5)))
    return float(lung.sum() * x * y * pixel_mm[0] * pixel_mm[1])


def _between(body: Mask) -> Mask:
    return np.logical_or.accumulate(body) & np.logical_or.accumulate(body[::-1])[::-1]
