"""Voxels that hold no measurement: blank slices count as missing, and padding as outside the scan."""

from dataclasses import replace

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import AIR_HU, Hounsfield, Mask
from CovidScreenLib.scans.dicom.gaps import GAP_THAT_COULD_HIDE_LUNGS_MM, LEAST_LUNG_MM2, MOST_UNSEEN_MM
from CovidScreenLib.scans.lung_area import lung_area_mm2
from CovidScreenLib.scans.scan import Scan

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
