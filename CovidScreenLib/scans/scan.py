from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from CovidScreenLib.vocabulary import Hounsfield, Labels, Spacing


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

    def image(self, array: NDArray) -> sitk.Image:
        image = sitk.GetImageFromArray(array, isVector=array.ndim == 4)
        image.SetSpacing(self.spacing)
        image.SetOrigin(self.origin)
        image.SetDirection(self.direction)
        return image

    def position(self, index_zyx: NDArray) -> NDArray:
        """The LPS position of array indices, which may be fractional and stacked."""
        steps = np.reshape(self.direction, (3, 3)) * self.spacing
        return np.asarray(index_zyx)[..., ::-1] @ steps.T + self.origin


@dataclass(frozen=True)
class Source:
    """What was read. `description` goes into results, so it never names the patient."""

    description: str = "image in memory"
    series_uid: str | None = None
    dicom_files: tuple[Path, ...] = ()


@dataclass(frozen=True, eq=False)
class Scan:
    """A CT in Hounsfield units, `[z, y, x]` in LPS: z runs to the head, y to the back, x to the patient's left."""

    hu: Hounsfield
    grid: Grid
    input_grid: Grid
    source: Source = field(default_factory=Source)
    warnings: tuple[str, ...] = ()
    defects: tuple[str, ...] = ()
    """Sentences that each say why this scan must not be graded."""

    @property
    def spacing(self) -> Spacing:
        x, y, z = self.grid.spacing
        return z, y, x

    def on_input_grid(self, labels: Labels) -> sitk.Image:
        return resample_labels(self.grid.image(labels), self.input_grid)


def resample_labels(labels: sitk.Image, grid: Grid) -> sitk.Image:
    if Grid.of(labels) == grid:
        return labels
    return sitk.Resample(
        labels, grid.size, sitk.Transform(), sitk.sitkNearestNeighbor, grid.origin, grid.spacing, grid.direction
    )
