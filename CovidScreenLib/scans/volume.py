"""Voxels as their file stores them, and the checks that every format shares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.scans.scan import Grid

HEADERS_SHARE = 0.2
READING_VOXELS = "Reading the slices"
"""The step of progress in which a reader mostly leaves Python's lock to others."""
LARGEST_SIZE = (1024, 1024, 3000)
LEAST_AXES_DETERMINANT = 0.5
NO_SPACING = "The header gives no voxel spacing, so the size of the lungs is unknown."
NO_ORIENTATION = "The header gives no orientation, so right and left may be swapped."


@dataclass(frozen=True, eq=False)
class Volume:
    voxels: NDArray
    """`[z, y, x]` on `grid`, with a fourth axis where a voxel has several values."""
    grid: Grid
    dimension: int = 3
    warnings: tuple[str, ...] = ()
    defects: tuple[str, ...] = ()
    metadata: dict[str, str] = field(default_factory=dict)
    owner: object = None
    """Keeps alive the image that `voxels` is a view of."""


def check_size(size: Sequence[int], name: str, components: int = 1) -> None:
    """Refuse, from the header alone, what is too large or is several volumes. `size` has x first."""
    shown = " x ".join(map(str, size))
    if math.prod(size) * components > math.prod(LARGEST_SIZE):
        raise Refusal(f"{name} is too large: {shown} voxels, where the limit is {' x '.join(map(str, LARGEST_SIZE))}.")
    if len(size) < 2 or min(size) < 1:
        raise Refusal(f"{name} holds no image: its size is {shown}.")
    if math.prod(size[3:]) > 1:
        raise Refusal(f"{name} has a fourth axis of length {math.prod(size[3:])}. Save one of its volumes by itself.")


def spatial_grid(size: Sequence[int], spacing: NDArray, origin: NDArray, axes: NDArray, name: str) -> Grid:
    """The three-dimensional grid of an image with two or more axes. A bare slice is axial and 1 mm thick."""
    count = min(len(size), 3)
    all_spacing, all_origin, all_axes = np.ones(3), np.zeros(3), np.eye(3)
    all_spacing[:count], all_origin[:count] = spacing[:count], origin[:count]
    all_axes[:count, :count] = axes[:count, :count]
    if not np.isfinite([*all_spacing, *all_origin, *all_axes.flat]).all():
        raise Refusal(f"{name} is damaged: its position or spacing is not a number.")
    if abs(np.linalg.det(all_axes)) < LEAST_AXES_DETERMINANT:
        if count == 3:
            raise Refusal(f"{name} is damaged: its axes are far from perpendicular.")
        all_axes = np.eye(3)
    return Grid.from_arrays((*size, 1)[:3], all_spacing, all_origin, all_axes)


def cut_off(name: str) -> Refusal:
    return Refusal(f"{name} cannot be read: it is cut off or damaged. Copy or export it again.")
