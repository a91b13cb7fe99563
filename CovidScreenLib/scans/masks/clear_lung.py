"""Whether a label of an opacity mask is in truth clear lung, as where a tool numbers the lung 1 and its lesions 2."""

from typing import NamedTuple

import numpy as np

from CovidScreenLib.core.notices import Notice, Private, Refusal
from CovidScreenLib.core.resampling import every, strides_of
from CovidScreenLib.scans.gaps import LUNG_HU, lung_area_mm2
from CovidScreenLib.scans.masks.layers import MaskFile, NamedLabel
from CovidScreenLib.scans.scan import Scan

SAMPLE_MM = (15, 3, 3)
"""The smallest label that is judged still has some 700 voxels in this sample."""
SMALLEST_ML = 100
"""A smaller label cannot move a grade far, and may be a loose outline around faint ground glass."""
CLEAR_BELOW_HU = -780
"""A label's median. The faintest ground glass that readers outline is denser."""
PERHAPS_CLEAR_BELOW_HU = -690
"""Clear lung in low inspiration is darker than this, and even ground glass over both lungs is denser."""
WHOLE_LUNGS_FROM_SHARE = 0.8
"""Of the aerated lung. The share is a quick estimate, in which the trachea and bowel count as lung."""


class _Label(NamedTuple):
    name: str
    median_hu: float
    volume_ml: float


def check_for_clear_lung(file: MaskFile, segments: list[NamedLabel], scan: Scan) -> list[Notice]:
    """Refuses a label that is clear lung, and warns where one may be. With no `segments`, all labels count."""
    strides = strides_of(scan.spacing, SAMPLE_MM)
    sample = every(strides)
    hu, layers = scan.hu[sample], [layer[sample] for layer in file.layers]
    z_mm, y_mm, x_mm = np.multiply(scan.spacing, strides)
    parts = {f'the segment "{own.name}"': layers[own.layer] == own.label for own in segments}
    parts = parts or {f"label {value}": layers[0] == value for value in np.unique(layers[0]) if value}
    labels = [
        _Label(name, float(np.median(hu[part])), np.count_nonzero(part) * z_mm * y_mm * x_mm / 1000)
        for name, part in parts.items()
        if part.any()
    ]
    large = [label for label in labels if label.volume_ml >= SMALLEST_ML]
    if not large:
        return []
    darkest = min(large, key=lambda label: label.median_hu)
    aerated_mm2 = sum(lung_area_mm2(plane, scan.grid.spacing) for plane in scan.hu[sample[0]])
    labelled_mm2 = np.count_nonzero(np.any(list(parts.values()), 0) & (hu < LUNG_HU[1])) * y_mm * x_mm
    fills_lungs = labelled_mm2 > WHOLE_LUNGS_FROM_SHARE * aerated_mm2
    beside_opacities = any(label.median_hu > PERHAPS_CLEAR_BELOW_HU for label in labels)

    is_dark = darkest.median_hu < CLEAR_BELOW_HU
    if (is_dark and beside_opacities) or (fills_lungs and darkest.median_hu < PERHAPS_CLEAR_BELOW_HU):
        raise Refusal(
            "label_is_clear_lung",
            "{file} is not an opacity mask: {label} is clear lung, at {median_hu:.0f} HU. Take that label out, and "
            "use 1 for ground glass, 2 for consolidation and 3 for opacity of no stated type.",
            file=Private(file.name),
            label=darkest.name,
            median_hu=darkest.median_hu,
        )
    if not is_dark and not fills_lungs:
        return []
    return [
        Notice(
            "label_may_be_clear_lung",
            "In the given opacities, {label} {sign}, at {median_hu:.0f} HU. If it is clear lung, the involvement is "
            "too high: check the overlay.",
            label=darkest.name,
            sign="is as dark as clear lung" if is_dark else "fills most of the lungs",
            median_hu=darkest.median_hu,
        )
    ]
