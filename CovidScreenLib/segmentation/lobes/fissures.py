"""The three fissures, each a smooth sheet: its height above the fissure's usual plane, as a cubic spline.

Places are in millimetres from the first voxel of an upright scan. In a plane's own terms, `along` runs posteriorly,
`across` is x, and `height` runs towards the upper lobe.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import Lobe, Side

OBLIQUE_DEGREES = 50
"""The usual slope of an oblique fissure, which falls towards the front."""


class Fissure(StrEnum):
    """In the order of the lobe network's outputs."""

    RIGHT_OBLIQUE = "right oblique"
    HORIZONTAL = "horizontal"
    LEFT_OBLIQUE = "left oblique"

    @property
    def side(self) -> Side:
        return Side.LEFT if self is Fissure.LEFT_OBLIQUE else Side.RIGHT

    @property
    def slope(self) -> float:
        """Of its usual plane against the axial one, in radians."""
        return 0.0 if self is Fissure.HORIZONTAL else math.radians(OBLIQUE_DEGREES)

    @property
    def lobes_above(self) -> tuple[Lobe, ...]:
        return _PARTED[self][0]

    @property
    def lobe_below(self) -> Lobe:
        return _PARTED[self][1]


_PARTED = {
    Fissure.RIGHT_OBLIQUE: ((Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE), Lobe.RIGHT_LOWER),
    Fissure.HORIZONTAL: ((Lobe.RIGHT_UPPER,), Lobe.RIGHT_MIDDLE),
    Fissure.LEFT_OBLIQUE: ((Lobe.LEFT_UPPER,), Lobe.LEFT_LOWER),
}


KNOT_MM = 15.0
"""Between the spline's knots: a fissure bends over centimetres, and what is finer is noise."""


@dataclass(frozen=True, eq=False)
class Surface:
    slope: float
    along_knots: NDArray
    across_knots: NDArray
    coefficients: NDArray

    @classmethod
    def flat(cls, slope: float, lung: NDArray) -> Surface:
        """The plane itself, with knots that span the points `[axis, point]` of a lung."""
        along, _ = to_plane(slope, lung[0], lung[1])
        knots = [np.arange(own.min() - KNOT_MM, own.max() + 2 * KNOT_MM, KNOT_MM) for own in (along, lung[2])]
        return cls(slope, knots[0], knots[1], np.zeros((len(knots[0]), len(knots[1]))))

    def on_grid(self, along: NDArray, across: NDArray) -> NDArray[np.float32]:
        heights = _basis(along, self.along_knots) @ self.coefficients @ _basis(across, self.across_knots).T
        return heights.astype(np.float32)

    def at(self, along: NDArray, across: NDArray) -> NDArray:
        return (_basis(along, self.along_knots) @ self.coefficients * _basis(across, self.across_knots)).sum(1)

    def raised(self, by: NDArray | float) -> Surface:
        """By a number of millimetres, or by one for each knot."""
        return replace(self, coefficients=self.coefficients + by)

    def moved(
        self, along: NDArray, across: NDArray, by: NDArray, weights: NDArray, stiffness: float, reach_mm: float
    ) -> Surface:
        """Raised at some points as nearly as `stiffness` allows. The change fades over `reach_mm` beyond them."""
        rows, columns = self.coefficients.shape
        design = _basis(along, self.along_knots)[:, :, None] * _basis(across, self.across_knots)[:, None]
        design = design.reshape(len(by), rows * columns) * np.sqrt(weights)[:, None]
        fading = (KNOT_MM / reach_mm) ** 2
        bending = (
            _roughness(rows, columns, 2, 0) + _roughness(rows, columns, 0, 2) + 2 * _roughness(rows, columns, 1, 1)
        )
        tilting = _roughness(rows, columns, 1, 0) + _roughness(rows, columns, 0, 1)
        penalty = bending + 2 * fading * tilting + fading**2 * np.eye(rows * columns)
        change = np.linalg.solve(design.T @ design + stiffness * penalty, design.T @ (by * np.sqrt(weights)))
        return self.raised(change.reshape(rows, columns))


def to_plane(slope: float, z: NDArray | float, y: NDArray) -> tuple[NDArray, NDArray]:
    """Along and height."""
    return y * math.cos(slope) + z * math.sin(slope), z * math.cos(slope) - y * math.sin(slope)


def from_plane(slope: float, along: NDArray, height: NDArray) -> tuple[NDArray, NDArray]:
    """z and y."""
    return height * math.cos(slope) + along * math.sin(slope), along * math.cos(slope) - height * math.sin(slope)


def _basis(places: NDArray, knots: NDArray) -> NDArray:
    """Cubic B-splines `[place, knot]`. Beyond the knots the surface goes on level."""
    distance = np.abs(np.clip(places, knots[1], knots[-2])[:, None] - knots) / KNOT_MM
    outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
    return (outer * outer * outer - 4 * inner * inner * inner) / 6


def _roughness(rows: int, columns: int, row_order: int, column_order: int) -> NDArray:
    """The quadratic form that sums the squared differences of these orders."""
    down, sideways = np.diff(np.eye(rows), row_order, axis=0), np.diff(np.eye(columns), column_order, axis=0)
    return np.kron(down.T @ down, sideways.T @ sideways)


SEEN_FROM_SHARE = 0.15
"""Many fissures are incomplete, and none shows at the hilum. Where there is none, noise gives a fifth of this."""
SEEN_WITHIN_MM = 2.0
"""About a voxel, and what smoothing the sheet costs."""
CARRIES_MM = 40.0
"""A fissure is so smooth that what is seen of it fixes its course about this far on."""


@dataclass(frozen=True, eq=False)
class Trace:
    surface: Surface
    seen_share: float = 0.0
    """Of its area."""
    seen_at: NDArray = field(default_factory=lambda: np.empty((2, 0)))
    """`[along and across, point]`."""

    @property
    def seen(self) -> bool:
        return self.seen_share >= SEEN_FROM_SHARE

    def margins(self, estimated_mm: float) -> NDArray | float:
        """For each knot: little where the fissure was seen, and up to the estimate's own error away from there."""
        if not self.seen:
            return estimated_mm
        along, across = self.surface.along_knots[:, None, None], self.surface.across_knots[:, None]
        distance = np.hypot(along - self.seen_at[0], across - self.seen_at[1]).min(2)
        return SEEN_WITHIN_MM + max(estimated_mm - SEEN_WITHIN_MM, 0) * np.minimum(distance / CARRIES_MM, 1)
