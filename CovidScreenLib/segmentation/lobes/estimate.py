"""Where the fissures usually lie in lungs of this shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.resampling import every, resize, strides_of, weights_at
from CovidScreenLib.core.vocabulary import Labels, Side, Spacing
from CovidScreenLib.networks.lobes.graph import INPUT_SHAPE, OUTPUT_SHAPE, fissure_sides
from CovidScreenLib.networks.weights import ModelFile
from CovidScreenLib.segmentation.lobes.fissures import Fissure, Surface, to_plane

SAMPLE_MM = 3.5
"""Every few voxels tell the lungs' shape and size: the lobe network's own voxels are about 6 mm."""
TAIL = 0.01
"""The box goes by all but this share of the lungs at each face, since tools differ most in the thin recesses."""
MARGIN = 0.14
"""Of the box's length, at each face. It takes the tails in again."""


@dataclass(frozen=True, eq=False)
class LungSample:
    labels: Labels
    """`Side` values."""
    strides: tuple[int, ...]
    steps: NDArray
    """In millimetres."""

    @classmethod
    def of(cls, lungs: Labels, spacing: Spacing) -> LungSample:
        strides = tuple(strides_of(spacing, SAMPLE_MM))
        return cls(np.ascontiguousarray(lungs[every(strides)]), strides, np.multiply(spacing, strides))

    def like(self, array: NDArray) -> NDArray:
        """The same voxels of another array on the scan's grid."""
        return array[every(self.strides)]

    @cached_property
    def points(self) -> dict[Side, NDArray]:
        """`[axis, point]` in millimetres."""
        return {side: np.array(np.nonzero(self.labels == side.value)) * self.steps[:, None] for side in Side}

    def volume_ml(self, side: Side) -> float:
        return float(self.points[side].shape[1] * self.steps.prod() / 1000)

    @cached_property
    def box(self) -> NDArray:
        """`[low and high, axis]` in millimetres: what the lobe network sees."""
        lung, ends = self.labels > 0, []
        for axis, step in enumerate(self.steps):
            areas = lung.sum(tuple({0, 1, 2} - {axis}))
            edges = (np.arange(len(areas) + 1) - 0.5) * step
            ends.append(np.interp([TAIL, 1 - TAIL], np.append(0, areas.cumsum()) / areas.sum(), edges))
        low, high = np.transpose(ends)
        return np.array([low - MARGIN * (high - low), high + MARGIN * (high - low)])

    def centres(self, shape: tuple[int, ...]) -> list[NDArray]:
        """Of `shape` voxels that fill the box, for each axis."""
        return [low + (np.arange(n) + 0.5) / n * (high - low) for low, high, n in zip(*self.box, shape, strict=True)]

    def shares_in_box(self, shape: tuple[int, ...]) -> NDArray[np.float32]:
        """`[side, z, y, x]`. Beyond the scan there is no lung."""
        weights = []
        for centres, step, count in zip(self.centres(shape), self.steps, self.labels.shape, strict=True):
            width = max(1, (centres[1] - centres[0]) / step)
            weights.append(weights_at(centres / step, count, width, zero_beyond=True))
        up, down, across = weights
        shares = np.zeros((len(Side), len(self.labels), *shape[1:]), np.float32)
        for z in np.flatnonzero(self.labels.any((1, 2))):
            shares[:, z] = [down @ (self.labels[z] == side.value).astype(np.float32) @ across.T for side in Side]
        return (up @ shares.reshape(len(Side), len(self.labels), -1)).reshape(len(Side), *shape)


STIFFNESS = 0.3
"""Enough to iron out the network's coarse voxels."""
REACH_MM = 150
"""Beyond the lung, where the network says nothing, a fissure goes on nearly straight."""
LEAST_LUNG_SHARE = 0.25
"""Of a voxel. The network was not taught what to say outside the lungs."""

Surfaces = dict[Fissure, Surface]


class LobesNotFound(Refusal):
    """The analysis goes on without them, and says why."""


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
            raise LobesNotFound(
                "unlike_lungs", "The lungs' outline is too unlike a lung's to tell where the lobes are."
            )
        along, height = to_plane(fissure.slope, z, y)
        level = np.average(height, weights=weights)
        plane = Surface.flat(fissure.slope, sample.points[fissure.side]).raised(level)
        surfaces[fissure] = plane.moved(along, x, height - level, weights, STIFFNESS, REACH_MM)
    return surfaces


def _crossings(above: NDArray, parted: NDArray, centres: list[NDArray]) -> tuple[NDArray, NDArray]:
    """The points `[axis, point]` where the probability passes a half, up or forwards, and their share of lung."""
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
