"""A quick estimate of the lung in one slice, for decisions that come before the lungs are segmented."""

import numpy as np
import scipy

from CovidScreenLib.core.vocabulary import Hounsfield, Mask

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
