"""Which of the opacity network's marks are nodules or masses, and so count as no pneumonia."""

import numpy as np
import scipy
from numpy.typing import NDArray

from CovidScreenLib.scans.working_grid import Continuity, WorkingVolume
from CovidScreenLib.segmentation.morphology import bounding_box
from CovidScreenLib.segmentation.protocol import OpacityChances

NODULE_ML = (0.25, 180)
"""Balls of 8 and of 70 mm. The network learnt none outside that range, and a larger one may be an airless lobe."""
LEAST_SHARE_OF_ITS_OPACITY = 1 / 3
"""A round core within a much larger opacity is the centre of a pneumonia."""
MOST_NODULES = 3
"""More than a few are no longer solitary: they may be a multifocal infection, which counts as pneumonia."""
RIM_VOXELS = (3, 5, 5)
"""Around a nodule, the blur of its edge."""


def nodules_apart(chances: OpacityChances, lung: NDArray, volume: WorkingVolume) -> tuple[NDArray, NDArray | None]:
    """The probability of opacity without the nodules, and that of the nodules if they can be looked for."""
    if chances.nodule is None or volume.continuity is not Continuity.VOLUME:
        return chances.opacity, None
    opaque = (lung > 0.5) & (chances.opacity > 0.5)
    box, nodules = bounding_box(opaque, max(RIM_VOXELS)), np.zeros(lung.shape, np.float32)
    cores = _solitary(opaque[box] & (chances.nodule[box] > 0.5), opaque[box], volume.voxel_ml)
    if not cores.any():
        return chances.opacity, nodules
    with_rim, opacity = scipy.ndimage.maximum_filter(cores, RIM_VOXELS), chances.opacity.copy()
    nodules[box] = with_rim * np.minimum(opacity[box], lung[box])
    opacity[box] *= ~with_rim
    return opacity, nodules


def _solitary(round_and_solid: NDArray, opaque: NDArray, voxel_ml: float) -> NDArray:
    cores, count = scipy.ndimage.label(round_and_solid)
    sizes = np.bincount(cores[round_and_solid], minlength=count + 1)
    kept = (sizes * voxel_ml >= NODULE_ML[0]) & (sizes * voxel_ml <= NODULE_ML[1])
    if not kept.any():
        return np.zeros_like(opaque)
    opacities, size_of_its_opacity = scipy.ndimage.label(opaque)[0], np.zeros_like(sizes)
    size_of_its_opacity[cores[round_and_solid]] = np.bincount(opacities[opaque])[opacities[round_and_solid]]
    kept &= sizes >= LEAST_SHARE_OF_ITS_OPACITY * size_of_its_opacity
    return kept[cores] if kept.sum() <= MOST_NODULES else np.zeros_like(opaque)
