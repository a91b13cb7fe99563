"""A chest prepared so that any part of its lungs can be made airless, up to the chest wall and with no seam."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from CovidScreenLib.core.resampling import blur_within, resize
from CovidScreenLib.core.vocabulary import PIXEL_MM, Spacing
from CovidScreenLib.segmentation import morphology
from CovidScreenLib.training.segmenter.stacks import CHEST_VOXEL_MM

RIM_MM = 3.5
"""How far the image's blur mixes lung into the wall, within a slice."""
WALL_HU = (-110, 90)
"""From fat to enhanced liver. Bone is cut off, so that it does not spread into the lung."""
DENSEST_AERATED_HU = -650
REACH_MM = 4


def flooding_of(hu: NDArray, lung: NDArray, spacing: Spacing) -> tuple[NDArray, NDArray]:
    """`Field.FLOODING` and `Field.CONTENT`.

    A voxel on the pleura is a mixture of the lung beside it and the wall beside it. Only the lung's part is replaced.
    """
    inside = lung > 0.5
    core = ndimage.minimum_filter1d(morphology.erode(inside, RIM_MM / PIXEL_MM), 3, axis=0)
    reached = ndimage.maximum_filter1d(morphology.dilate(inside, RIM_MM / PIXEL_MM), 3, axis=0)
    wall = blur_within(hu.clip(*WALL_HU), ~reached & (hu > WALL_HU[0] - 50), spacing, REACH_MM)
    aerated = np.minimum(blur_within(hu, inside & (hu < DENSEST_AERATED_HU), spacing, REACH_MM), DENSEST_AERATED_HU)
    content = np.where(core, 1, reached * np.clip((wall - hu) / (wall - aerated), 0, 1))
    flooding = np.where(core | (content == 1), -hu, -content * aerated)
    return flooding, content


def chest_of(hu: NDArray, lung: NDArray, weight: NDArray, effusion: NDArray, spacing: Spacing) -> NDArray[np.float32]:
    """`[Field, z, y, x]`"""
    shape = [max(2, round(count * step / CHEST_VOXEL_MM)) for count, step in zip(hu.shape, spacing, strict=True)]
    return np.stack([resize(field, shape) for field in (hu, *flooding_of(hu, lung, spacing), lung, weight, effusion)])
