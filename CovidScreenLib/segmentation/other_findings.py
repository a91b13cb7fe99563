"""What the anatomy shows beside the lung mask: effusion, and what may be airless lung."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import Mask, Side
from CovidScreenLib.scans.working_grid import WorkingVolume
from CovidScreenLib.segmentation.anatomy import POSSIBLE, Anatomy, coarse
from CovidScreenLib.segmentation.protocol import Lungs

AIRLESS_ABOVE_HU = -300
"""No lung finder misses what is darker."""
SMALLEST_EFFUSION_ML = 30
"""Less is a layer of one or two coarse voxels, which cannot be told from the chest wall."""


@dataclass(frozen=True)
class Outside:
    """Millilitres on each side."""

    effusion_ml: dict[Side, float]
    perhaps_airless_ml: dict[Side, float]


def outside_of(lungs: Lungs, anatomy: Anatomy, volume: WorkingVolume) -> Outside:
    space = anatomy.lung + anatomy.effusion
    fluid: NDArray = _with_a_core((space > 0.5) & (anatomy.effusion > anatomy.lung))
    if fluid.any():
        fluid = fluid * (1 - coarse(lungs.share > 0.5, volume))
    doubtful = np.zeros_like(space)
    if lungs.judged is not None:
        free, airless = 1 - coarse(lungs.judged > 0.5, volume), anatomy.hu > AIRLESS_ABOVE_HU
        doubtful = free * _with_a_core((anatomy.lung > POSSIBLE) & (free > 0.5) & airless, 1)
    filled = np.flatnonzero((space > 0.5).any((0, 1)))
    on_right = np.arange(space.shape[2]) < ((filled[0] + filled[-1]) / 2 if len(filled) else 0)
    voxel_ml = volume.voxel_ml * volume.hu.size / space.size

    def by_side(share: NDArray) -> dict[Side, float]:
        columns = share.sum((0, 1)) * voxel_ml
        return {Side.RIGHT: float(columns[on_right].sum()), Side.LEFT: float(columns[~on_right].sum())}

    effusion = {side: ml * (ml >= SMALLEST_EFFUSION_ML) for side, ml in by_side(fluid).items()}
    return Outside(effusion, by_side(doubtful))


def _with_a_core(mask: Mask, reach: int | None = None) -> Mask:
    """What is at least three voxels thick, with what joins it up to `reach` voxels beyond, or without limit.

    A thinner shell is the coarse grid's blur along a healthy pleura.
    """
    until_nothing_changes = 0
    steps = until_nothing_changes if reach is None else reach + 1
    return scipy.ndimage.binary_dilation(scipy.ndimage.binary_erosion(mask), iterations=steps, mask=mask)
