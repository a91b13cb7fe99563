"""Nodules and masses in a chest that is known to have no pneumonia, found by their shape. They are model-labelled."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from CovidScreenLib.core.resampling import resize
from CovidScreenLib.core.vocabulary import Mask
from CovidScreenLib.scans.working_grid import WorkingVolume
from CovidScreenLib.segmentation.morphology import bounding_box, opening

VOXEL_MM = 2
SOLID_ABOVE_HU, EDGE_HU = -350, -500
"""A lump's core, and halfway from it to the lung."""
RADIUS_MM = (4.4, 36)
"""Of the largest ball that fits inside: from thicker than a peripheral vessel to less than the heart."""
SHELL_FACTOR, SHELL_MARGIN_MM = 1.35, 5
"""A shell of this radius around that ball clears a lump that is somewhat oval."""
MOST_SOLID_SHELL = ((4.4, 5.6, 8, 14), (0.01, 0.08, 0.2, 0.45))
"""By radius. Only a large lump may lean on the wall, since a small one cannot then be told from a vessel's fork."""
MOST_SOLID_BOTH_WAYS = 0.05
"""Of the shell's opposite points. A vessel or the aorta leaves it on both sides, and a lump on one at most."""
DIRECTIONS = 40
REACH = 1.5
"""Of the ball's radius: solid tissue this near its centre belongs to the lump."""


def lumps_in(volume: WorkingVolume, lung: Mask) -> Mask:
    box = bounding_box(lung, 10)
    shape = [max(1, round(count * mm / VOXEL_MM)) for count, mm in zip(lung[box].shape, volume.spacing, strict=True)]
    hu, inside = resize(volume.hu[box], shape), resize(lung[box], shape) > 0.5
    solid = hu > SOLID_ABOVE_HU
    depth_mm = ndimage.distance_transform_edt(solid) * VOXEL_MM
    candidates = inside & (depth_mm > RADIUS_MM[0]) & (depth_mm < RADIUS_MM[1])
    centres = np.argwhere(candidates & (depth_mm > ndimage.maximum_filter(depth_mm, 3) - 0.8 * VOXEL_MM))
    radii_mm = depth_mm[*centres.T]

    balls = np.zeros(shape, bool)
    z, y, x = np.indices(shape, np.float32, sparse=True)
    found = _stand_free(centres, radii_mm, solid | ~inside)
    for centre, radius_mm in zip(centres[found], radii_mm[found], strict=True):
        squares = (z - centre[0]) ** 2 + (y - centre[1]) ** 2 + (x - centre[2]) ** 2
        balls |= squares < (REACH * radius_mm / VOXEL_MM) ** 2
    lumps = np.zeros_like(lung)
    lumps[box] = resize(balls, lung[box].shape) > 0.5
    return opening(lumps & lung & (volume.hu > EDGE_HU), 1.5)


def _stand_free(centres: NDArray, radii_mm: NDArray, not_aerated: Mask) -> Mask:
    directions = np.random.default_rng(0).standard_normal((DIRECTIONS, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    steps = directions * ((SHELL_FACTOR * radii_mm + SHELL_MARGIN_MM) / VOXEL_MM)[:, None, None]
    one_way, other_way = (
        ndimage.map_coordinates(not_aerated, (centres[:, None] + sign * steps).T, order=0, cval=True)
        for sign in (1, -1)
    )
    shell = (one_way.mean(0) + other_way.mean(0)) / 2
    return (shell <= np.interp(radii_mm, *MOST_SOLID_SHELL)) & ((one_way & other_way).mean(0) <= MOST_SOLID_BOTH_WAYS)
