"""Parallel slices, wherever they lie, on one regular grid.

Nothing is interpolated: an average of lung and diaphragm would look like ground glass. Each grid slice is the nearest
real slice, moved by whole pixels within its plane.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice, Refusal
from CovidScreenLib.core.vocabulary import AIR_HU, Hounsfield
from CovidScreenLib.scans.scan import Grid
from CovidScreenLib.scans.volume import check_size

EVEN_WITHIN_STEPS = 0.2
"""Positions rounded to a tenth of a millimetre stay within this at the thinnest usual step, 0.5 mm."""
UNTILTED_WITHIN_MM = 1.0
"""A drift of about a pixel over the whole scan comes from rounded direction cosines."""
LONGEST_SCAN_MM, WIDEST_DRIFT_MM = 3000, 1000
"""More than any scanner's table travels, and than its bore is wide."""
MOST_COPIES_OF_A_SLICE = 5
"""On average. It bounds the memory that a few closely spaced slices could otherwise claim for the whole scan."""


@dataclass(frozen=True, eq=False)
class Stacking:
    grid: Grid
    heights: NDArray
    """Each slice's distance from the first, along the normal."""
    usual_step: float
    is_even: bool
    tilt_degrees: float
    nearest: NDArray
    """The slice that each grid slice shows."""
    corners: NDArray
    """The column and row at which each slice begins."""

    def canvas(self) -> Hounsfield:
        shape = self.grid.size[::-1]
        return np.full(shape, AIR_HU, np.int16) if self.corners.any() else np.empty(shape, np.int16)

    def place(self, canvas: Hounsfield, index: int, pixels: Hounsfield) -> None:
        x, y = self.corners[index]
        canvas[self.nearest == index, y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels

    @property
    def warnings(self) -> tuple[Notice, ...]:
        if not self.corners.any():
            return ()
        return (
            Notice(
                "gantry_tilt",
                "The slices are offset from each other, as by a gantry tilt of {degrees:.0f} degrees. "
                "Each was placed at its true position.",
                degrees=self.tilt_degrees,
            ),
        )


def perpendicular_axes(along_row: NDArray, along_column: NDArray) -> NDArray:
    """Unit axes as columns, the last being the slices' normal."""
    normal = np.cross(along_row, along_column)
    axes = np.column_stack([along_row, np.cross(normal, along_row), normal])
    return axes / np.linalg.norm(axes, axis=0)


def whole_steps(steps: NDArray, usual: float) -> int | None:
    """How many usual steps `steps` make, if each is a whole number of them, as where slices are merely missing."""
    multiples = np.round(steps / usual)
    are_whole = multiples.min() >= 1 and np.abs(steps / usual - multiples).max() < EVEN_WITHIN_STEPS
    return int(multiples.sum()) if are_whole else None


def stack(plane: Grid, origins: NDArray) -> Stacking:
    """`plane` is the grid of one slice, with perpendicular axes. `origins` rise along its normal."""
    offsets = (origins - origins[0]) @ plane.axes
    heights, drift = offsets[:, 2], offsets[:, :2]
    extent, count = float(heights[-1]), len(heights)
    if extent > LONGEST_SCAN_MM or np.abs(drift).max() > WIDEST_DRIFT_MM:
        raise Refusal(
            "positions_damaged",
            "The slices' positions are damaged: they lie {apart_mm:.0f} mm apart.",
            apart_mm=np.ptp(offsets, axis=0).max(),
        )
    step = usual_step = extent / (count - 1) if count > 1 else plane.spacing[2]
    is_even = bool(np.abs(heights - step * np.arange(count)).max() <= EVEN_WITHIN_STEPS * step)
    if not is_even:
        usual_step = float(np.quantile(np.diff(heights), 0.25, method="lower"))
        step_count = whole_steps(np.diff(heights), usual_step) or round(extent / usual_step)
        count = min(max(step_count + 1, count), MOST_COPIES_OF_A_SLICE * count)
        step = extent / (count - 1)
    nearest = np.searchsorted((heights[1:] + heights[:-1]) / 2, step * np.arange(count))

    shifts = np.floor(drift / plane.spacing[:2] + 0.5).astype(int) * (np.abs(drift).max() > UNTILTED_WITHIN_MM)
    corners = shifts - shifts.min(axis=0)
    size = [*(corners.max(axis=0) + plane.size[:2]).tolist(), count]
    check_size(size, "The scan")
    origin = origins[0] + plane.steps[:, :2] @ shifts.min(axis=0)
    grid = Grid.from_arrays(size, (*plane.spacing[:2], step), origin, plane.axes)
    tilt = float(np.degrees(np.arctan2(np.linalg.norm(drift[-1]), extent)))
    return Stacking(grid, heights, usual_step, is_even, tilt, nearest, corners)
