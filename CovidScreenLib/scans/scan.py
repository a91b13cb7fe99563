"""A CT in memory, the grid that places it in the patient, and labels moved between grids."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike, NDArray

from CovidScreenLib.core.fingerprints import fingerprint
from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.vocabulary import Hounsfield, Labels, Spacing

SAME_NEAREST_WITHIN_VOXELS = 0.49
"""Grids that differ by less than half a voxel share their nearest voxels, so labels can be copied across."""
CHILD = Notice("child", "By the age in its header, this is a scan of a child. The grades were made for adults.")
FINGERPRINT_MM = 0.01
"""Formats store geometry in single or double precision, which agree far more closely than this."""
FINGERPRINT_OFFSET = 0.382
"""Scanners give round numbers such as 0.625 mm, which must not lie where the precision decides the rounding."""


@dataclass(frozen=True)
class Grid:
    """Where an array's voxels lie in the patient, in ITK's terms: x first, LPS millimetres."""

    size: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    direction: tuple[float, ...]

    @classmethod
    def of(cls, image: sitk.Image) -> Grid:
        return cls(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection())

    @classmethod
    def from_arrays(cls, size: ArrayLike, spacing: ArrayLike, origin: ArrayLike, direction: ArrayLike) -> Grid:
        floats = (tuple((np.ravel(values) + 0.0).tolist()) for values in (spacing, origin, direction))
        return cls(tuple(np.ravel(size).astype(int).tolist()), *floats)

    @property
    def axes(self) -> NDArray:
        """The direction of x, y and z, as columns."""
        return np.reshape(self.direction, (3, 3))

    @property
    def steps(self) -> NDArray:
        return self.axes * self.spacing

    def image(self, array: NDArray) -> sitk.Image:
        image = sitk.GetImageFromArray(array, isVector=array.ndim == 4)
        image.SetSpacing(self.spacing)
        image.SetOrigin(self.origin)
        image.SetDirection(self.direction)
        return image

    def position(self, index_zyx: NDArray) -> NDArray:
        """The LPS position of array indices, which may be fractional and stacked."""
        return np.asarray(index_zyx)[..., ::-1] @ self.steps.T + self.origin

    def voxel_at(self, position_lps: ArrayLike) -> NDArray:
        """The array index that is nearest to one position."""
        return np.linalg.solve(self.steps, np.subtract(position_lps, self.origin))[::-1].round().astype(int)


@dataclass(frozen=True)
class Source:
    """What was read. `description` goes into results, so it never names the patient."""

    description: str = "image in memory"
    series_uid: str | None = None
    dicom_files: tuple[Path, ...] = ()
    patient_check: str | None = None
    """Differs between patients, but is too short to identify one. None unless the source is DICOM and names one."""
    shifted_time: int | None = None
    """When the study was made, on a clock of the patient's own. It gives the time between visits, and no date."""
    series_option: str | None = None
    """The series as it was asked for. One UID may cover several phases, so only this finds the same one again."""
    other_series: str | None = None
    """Those that could have been analysed instead, with their UIDs. For the command line, and never in a result."""
    slice_thickness_mm: float | None = None
    kernel: str | None = None
    scanner: str | None = None
    contrast: bool | None = None
    """Whether the headers record a contrast agent."""
    is_of_a_minor: bool = False
    """Whether the headers give an age under 18. They may be an anonymiser's, so this only explains small lungs."""
    image_numbers: Sequence[int | None] = ()
    """As a viewer numbers them, for each slice of the scan from the feet up. Empty unless it is axial DICOM."""


@dataclass(frozen=True, eq=False)
class Scan:
    """A CT in Hounsfield units, `[z, y, x]` in LPS: z runs to the head, y to the back, x to the patient's left."""

    hu: Hounsfield
    grid: Grid
    input_grid: Grid
    source: Source = field(default_factory=Source)
    warnings: tuple[Notice, ...] = ()
    defects: tuple[Notice, ...] = ()
    """Each says why this scan must not be graded."""
    input_dimension: int = 3
    """2 for a bare slice, 4 where the input has a fourth axis of length 1."""

    @property
    def spacing(self) -> Spacing:
        x, y, z = self.grid.spacing
        return z, y, x

    @cached_property
    def fingerprint(self) -> str:
        """Of the voxels and their grid, in any format. A reader's work is filed under it, so never change it."""
        geometry = np.floor(np.append(self.grid.steps, self.grid.origin) / FINGERPRINT_MM + FINGERPRINT_OFFSET)
        return fingerprint(np.array([*self.hu.shape, *geometry], "<i8"), self.hu)

    def image_number(self, z: int) -> int | None:
        numbers = self.source.image_numbers
        return numbers[z] if len(numbers) == len(self.hu) else None

    def on_input_grid(self, labels: Labels) -> sitk.Image:
        """Always three-dimensional."""
        return self.input_grid.image(regrid(labels, self.grid, self.input_grid))

    def like_input(self, labels: Labels) -> sitk.Image:
        """On the input's grid, and with as many axes as the input has."""
        image = self.on_input_grid(labels)
        if self.input_dimension == 2:
            return image[:, :, 0]
        return sitk.JoinSeries([image]) if self.input_dimension == 4 else image


def resample_labels(labels: sitk.Image, grid: Grid) -> sitk.Image:
    return grid.image(regrid(sitk.GetArrayViewFromImage(labels), Grid.of(labels), grid))


def regrid(labels: NDArray, source: Grid, target: Grid) -> NDArray:
    """A new array with the nearest label at each voxel of `target`, and 0 where `source` does not reach."""
    turned, grid = reoriented(labels, source, target.axes)
    last = np.subtract(target.size, 1)
    corners = np.array(list(itertools.product((0, 1), repeat=3))) * last
    offsets = np.linalg.solve(grid.steps, (target.position(corners[:, ::-1]) - grid.origin).T).T - corners
    shift = offsets[0].round().astype(int)
    if np.abs(offsets - shift).max() > SAME_NEAREST_WITHIN_VOXELS:
        geometry = (target.origin, target.spacing, target.direction)
        image = sitk.Resample(source.image(labels), target.size, sitk.Transform(), sitk.sitkNearestNeighbor, *geometry)
        return sitk.GetArrayFromImage(image)
    moved = np.zeros(target.size[::-1] + labels.shape[3:], labels.dtype)
    start, stop = np.maximum(-shift, 0), np.minimum(target.size, grid.size - shift)
    if (start < stop).all():
        moved[_box(start, stop)] = turned[_box(start + shift, stop + shift)]
    return moved


def reoriented(array: NDArray, grid: Grid, axes: NDArray) -> tuple[NDArray, Grid]:
    """A view of `array`, with its axes swapped and flipped to run as nearly as they can along `axes`, and its grid."""
    cosines = axes.T @ grid.axes
    order = list(max(itertools.permutations(range(3)), key=lambda order: np.abs(cosines[range(3), order]).sum()))
    signs = np.where(cosines[range(3), order] < 0, -1, 1)
    size = np.take(grid.size, order)
    origin = grid.origin + grid.steps[:, order] @ ((size - 1) * (signs < 0))
    view = array.transpose(*(2 - axis for axis in order[::-1]), *range(3, array.ndim))
    turned = Grid.from_arrays(size, np.take(grid.spacing, order), origin, grid.axes[:, order] * signs)
    return view[:: signs[2], :: signs[1], :: signs[0]], turned


def _box(start_xyz: NDArray, stop_xyz: NDArray) -> tuple[slice, ...]:
    return tuple(map(slice, start_xyz[::-1], stop_xyz[::-1]))
