"""Where the fissures usually lie in lungs of this shape."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.networks.lobes.graph import INPUT_SHAPE, OUTPUT_SHAPE, fissure_sides
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.scans.smooth_fields import resize
from CovidScreenLib.segmentation.lobes.fissures import Fissure
from CovidScreenLib.segmentation.lobes.lung_sample import LungSample
from CovidScreenLib.segmentation.lobes.surface import Surface, to_plane

STIFFNESS = 0.3
"""Enough to iron out the network's coarse voxels."""
REACH_MM = 150
"""Beyond the lung, where the network says nothing, a fissure goes on nearly straight."""
LEAST_LUNG_SHARE = 0.25
"""Of a voxel. The network was not taught what to say outside the lungs."""

Surfaces = dict[Fissure, Surface]


class LobesNotFound(Exception):
    """Its text tells a reader why."""


def estimate_fissures(sample: LungSample, model: ModelFile, folds: Sequence[int] | None = None) -> Surfaces:
    lungs = sample.shares_in_box(INPUT_SHAPE)
    above = dict(zip(Fissure, fissure_sides(model, lungs, folds), strict=True))
    surfaces = {}
    for fissure in Fissure:
        parted = resize(lungs[fissure.side - 1], OUTPUT_SHAPE)
        if fissure is Fissure.HORIZONTAL:
            parted *= above[Fissure.RIGHT_OBLIQUE]
        (z, y, x), weights = _crossings(above[fissure], parted, sample.centres(OUTPUT_SHAPE))
        if not len(weights):
            raise LobesNotFound("The lungs' outline is too unlike a lung's to tell where the lobes are.")
        along, height = to_plane(fissure.slope, z, y)
        level = np.average(height, weights=weights)
        plane = Surface.flat(fissure.slope, sample.points[fissure.side]).raised(level)
        surfaces[fissure] = plane.moved(along, x, height - level, weights, STIFFNESS, REACH_MM)
    return surfaces


def _crossings(above: NDArray, parted: NDArray, centres: list[NDArray]) -> tuple[NDArray, NDArray]:
    """The points `[axis, point]` where the chance passes a half, going up or forwards, and how much each is lung."""
    points, weights = [], []
    for axis, way in ((0, 1), (1, -1)):
        beyond = np.roll(above, -way, axis)
        share = np.minimum(parted, np.roll(parted, -way, axis))
        crossed = np.nonzero((above < 0.5) & (beyond >= 0.5) & (share > LEAST_LUNG_SHARE))
        places = np.array([own[index] for own, index in zip(centres, crossed, strict=True)])
        step = centres[axis][1] - centres[axis][0]
        places[axis] += way * step * (0.5 - above[crossed]) / (beyond[crossed] - above[crossed])
        points.append(places)
        weights.append(share[crossed])
    return np.hstack(points), np.hstack(weights)
