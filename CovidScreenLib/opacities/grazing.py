import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.vocabulary import Mask

REACH_MM = 5
THINNEST_BLURRING_MM = 1.5


def grazed_by_pleura(opaqueness: NDArray, fall: float, lung: Mask, slice_mm: float) -> Mask:
    """Lung that looks opaque only because a thick slice cuts the diaphragm or the apex.

    It has no lung on one side of the slice, and on the other side lung whose `opaqueness` is lower by `fall`.
    """
    step = max(1, round(REACH_MM / slice_mm))
    grazed = np.zeros_like(lung)
    if slice_mm >= THINNEST_BLURRING_MM:
        for z in range(step, len(lung) - step):
            for outer, inner in ((z - step, z + step), (z + step, z - step)):
                grazed[z] |= ~lung[outer] & lung[inner] & (opaqueness[inner] < opaqueness[z] - fall)
    return grazed
