"""How sure the opacity network is of each connected opacity."""

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.scans.working_grid import WorkingVolume

CONFIDENT = 0.7
"""Set between the mildest studies of MosMed and our clear chests; see docs/accuracy.md."""
READERS_CONFIDENCE, SUREST_OPACITY = 1.0, 0.99
"""What a reader draws or confirms is surer than anything that the network marks."""
FAINTEST_SHOWN = 0.2
"""Below this are specks that every healthy chest has, and that would bury the indeterminate opacities worth a look."""
LEAST_CONFIDENCE = ((0.005, 0.01, 0.05), (0, FAINTEST_SHOWN, CONFIDENT))
"""By an opacity's share of both lungs. The calibration has seen almost only small ones, and must not be trusted to
hide a consolidated lobe or even haze."""
SUREST = 0.999
"""Keeps the log odds finite."""
HAZE_UP_TO_HU, LEAST_CONTRAST_HU = -400, 20
"""Denser voxels count as this, so that a vessel adds little contrast. The floor keeps its logarithm finite."""
SOLID_ABOVE_HU = -250
"""Lung this dense holds too little air to be told from the tissue around it by its density."""


def bounded(confidences: NDArray, evidence: NDArray, lungs_ml: float) -> NDArray:
    return confidences.clip(np.interp(np.exp(evidence[:, 0]) / max(lungs_ml, 1), *LEAST_CONFIDENCE), SUREST_OPACITY)


def evidence_of(probability: NDArray, lung_probability: NDArray, volume: WorkingVolume) -> tuple[NDArray, NDArray]:
    """The opacities, numbered from 1, and a row for each.

    It holds the logarithm of the volume in mL, the network's mean log odds, the logarithm of the contrast to the
    patient's lung in 100 HU, and the solid share: a small solid opacity is more often a vessel or the diaphragm.
    """
    lung = lung_probability > 0.5
    opaque = lung & (probability > 0.5)
    components, count = scipy.ndimage.label(opaque)
    marked = np.flatnonzero(opaque)
    numbers, hu = components.take(marked) - 1, volume.hu.take(marked)
    sizes = np.bincount(numbers, minlength=count)

    def means(values: NDArray) -> NDArray:
        return np.bincount(numbers, values, count) / sizes

    lung_hu = np.median(volume.hu[lung][::7]) if count else 0
    contrast = np.maximum(means(np.minimum(hu, HAZE_UP_TO_HU)) - lung_hu, LEAST_CONTRAST_HU)
    # Solid tissue is surely opaque if it is lung, so there the question is whether it is lung.
    solid = hu > SOLID_ABOVE_HU
    of_opaque_lung = probability.take(marked) * np.where(solid, lung_probability.take(marked), 1)
    log_odds = means(scipy.special.logit(np.minimum(of_opaque_lung, SUREST)))
    columns = np.log(sizes * volume.voxel_ml), log_odds, np.log(contrast / 100), means(solid)
    return components, np.column_stack(columns)
