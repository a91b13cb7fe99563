"""Any supported input to a `Scan`."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.vocabulary import Hounsfield
from CovidScreenLib.scans.blanks import with_blanks_filled
from CovidScreenLib.scans.hounsfield import require_hounsfield, to_hounsfield
from CovidScreenLib.scans.itk_files import start_itk
from CovidScreenLib.scans.scan import Grid, Scan, Source, reoriented
from CovidScreenLib.scans.sources import read_path, require_no_series
from CovidScreenLib.scans.stacking import perpendicular_axes, stack
from CovidScreenLib.scans.volume import Volume
from CovidScreenLib.scans.volume_files import refusing_unreadable, require_path_or_image, volume_of

PERPENDICULAR_WITHIN_COSINE = 0.01
OBLIQUE_ABOVE_DEGREES = 25
POSSIBLE_SPACING_MM = (0.05, 50)
_LPS = np.eye(3)


def read_scan(scan: str | Path | sitk.Image, series: str | None = None, progress: Progress = silent) -> Scan:
    """Read a DICOM folder or file, a zip, an image file or an image. `series` is a DICOM series' UID or number."""
    progress(0, "Reading the scan")
    require_path_or_image(scan, "The scan")
    start_itk()
    name = "The image" if isinstance(scan, sitk.Image) else Path(os.path.realpath(scan)).name
    with refusing_unreadable(name):
        volume, source = _read(scan, series, name, progress)
        if volume.voxels.ndim > 3:
            values = volume.voxels.shape[3]
            raise Refusal(f"{name} is not one CT volume: it has a fourth axis, or colours, of {values} values a voxel.")
        require_hounsfield(volume.voxels, name)
        voxels, grid = reoriented(volume.voxels, volume.grid, _LPS)
        warnings, defects = volume.warnings + _obliquity(grid), volume.defects or _impossible_spacing(grid)
        if np.abs(grid.axes[:, 2] @ grid.axes[:, :2]).max() > PERPENDICULAR_WITHIN_COSINE:
            # A NIfTI mask cannot be written on a sheared grid, so the straightened one stands for the input's.
            hu, grid, notes = _straightened(voxels, grid)
            return with_blanks_filled(Scan(hu, grid, grid, source, warnings + notes, defects))
        hu = np.ascontiguousarray(voxels) if source.dicom_files else _converted(voxels)
        return with_blanks_filled(Scan(hu, grid, volume.grid, source, warnings, defects, volume.dimension))


def _read(scan: str | Path | sitk.Image, series: str | None, name: str, progress: Progress) -> tuple[Volume, Source]:
    if isinstance(scan, sitk.Image):
        require_no_series(series, name)
        return volume_of(scan, name), Source()
    Path(scan).stat()  # A broken link is named as such, and not as a file of an unknown kind.
    return read_path(Path(scan), name, series, progress)


def _converted(voxels: NDArray) -> Hounsfield:
    hu = np.empty(voxels.shape, np.int16)
    for index, pixels in enumerate(voxels):
        hu[index] = to_hounsfield(pixels)
    return hu


def _straightened(voxels: NDArray, grid: Grid) -> tuple[Hounsfield, Grid, tuple[str, ...]]:
    plane = replace(grid, direction=tuple(perpendicular_axes(*grid.axes.T[:2]).flat))
    stacking = stack(plane, grid.origin + np.outer(np.arange(len(voxels)), grid.steps[:, 2]))
    hu = stacking.canvas()
    for index, pixels in enumerate(voxels):
        stacking.place(hu, index, to_hounsfield(pixels))
    return hu, stacking.grid, stacking.warnings


def _obliquity(grid: Grid) -> tuple[str, ...]:
    degrees = np.degrees(np.arccos(min(grid.axes.diagonal().min(), 1)))
    if degrees <= OBLIQUE_ABOVE_DEGREES:
        return ()
    return (f"The slices are oblique by {degrees:.0f} degrees. The regions follow them, not the patient's axes.",)


def _impossible_spacing(grid: Grid) -> tuple[str, ...]:
    least, most = POSSIBLE_SPACING_MM
    if all(least <= step <= most for step in grid.spacing):
        return ()
    return (f"The voxel spacing of {' x '.join(f'{step:.3g}' for step in grid.spacing)} mm is not a chest CT's.",)
