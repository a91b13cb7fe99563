"""Any supported input to a `Scan`: a folder, a zip, a DICOM file, an image file or an image in memory."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice, Private, Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.vocabulary import Hounsfield
from CovidScreenLib.scans.archives import PlainFile, StoredFile, ZippedFile, is_zip, open_zip
from CovidScreenLib.scans.file_kinds import header_file, image_extension, image_format, is_dicom_file, is_image_file
from CovidScreenLib.scans.folders import list_folder
from CovidScreenLib.scans.gaps import with_blanks_filled
from CovidScreenLib.scans.hounsfield import require_hounsfield, to_hounsfield
from CovidScreenLib.scans.itk_files import scratch_folder, start_itk
from CovidScreenLib.scans.scan import Grid, Scan, Source, reoriented
from CovidScreenLib.scans.stacking import perpendicular_axes, stack
from CovidScreenLib.scans.volume import (
    HEADERS_SHARE,
    READING_VOXELS,
    Volume,
    in_words,
    read_volume,
    refusing_unreadable,
    require_path_or_image,
    volume_of,
)

PERPENDICULAR_WITHIN_COSINE = 0.01
"""About half a degree. Headers round their direction cosines by less."""
OBLIQUE_ABOVE_DEGREES = 25
"""A patient who lies askew is off by less, so this is a reformat."""
POSSIBLE_SPACING_MM = (0.05, 50)
"""Outside this range the header is in other units, such as metres."""
_DETACHED_HEADERS = (".hdr", ".hdr.gz", ".mhd", ".nhdr")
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
            raise Refusal(
                "fourth_axis",
                "{scan} is not one CT volume: it has a fourth axis, or colours, of {length} values a voxel.",
                scan=Private(name),
                length=volume.voxels.shape[3],
            )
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
        _require_no_series(series, name)
        return volume_of(scan, name), Source()
    Path(scan).stat()  # A broken link is named as such, and not as a file of an unknown kind.
    return _read_path(Path(scan), name, series, progress)


def _converted(voxels: NDArray) -> Hounsfield:
    hu = np.empty(voxels.shape, np.int16)
    for index, pixels in enumerate(voxels):
        hu[index] = to_hounsfield(pixels)
    return hu


def _straightened(voxels: NDArray, grid: Grid) -> tuple[Hounsfield, Grid, tuple[Notice, ...]]:
    plane = replace(grid, direction=tuple(perpendicular_axes(*grid.axes.T[:2]).flat))
    stacking = stack(plane, grid.origin + np.outer(np.arange(len(voxels)), grid.steps[:, 2]))
    hu = stacking.canvas()
    for index, pixels in enumerate(voxels):
        stacking.place(hu, index, to_hounsfield(pixels))
    return hu, stacking.grid, stacking.warnings


def _obliquity(grid: Grid) -> tuple[Notice, ...]:
    degrees = np.degrees(np.arccos(min(grid.axes.diagonal().min(), 1)))
    if degrees <= OBLIQUE_ABOVE_DEGREES:
        return ()
    return (
        Notice(
            "oblique",
            "The slices are oblique by {degrees:.0f} degrees. The regions follow them, not the patient's axes.",
            degrees=degrees,
        ),
    )


def _impossible_spacing(grid: Grid) -> tuple[Notice, ...]:
    least, most = POSSIBLE_SPACING_MM
    if all(least <= step <= most for step in grid.spacing):
        return ()
    return (
        Notice(
            "impossible_spacing",
            "The voxel spacing of {spacing} mm is not a chest CT's.",
            spacing=in_words(grid.spacing),
        ),
    )


def _read_path(path: Path, name: str, series: str | None, progress: Progress) -> tuple[Volume, Source]:
    if path.name.upper() == "DICOMDIR":
        path = path.parent
    if path.is_dir():
        return _read_folder(path, name, series, progress)
    if is_zip(path):
        return _read_zip(path, name, series, progress)
    if image_format(path) or not (is_dicom_file(path) or path.suffix.lower() == ".dcm"):
        return _read_image_file(header_file(path), name, series, progress)
    if found := _read_dicom([PlainFile(path)], name, series, progress):
        return found
    raise Refusal("no_dicom", "{file} holds no DICOM images.", file=Private(name))


def _require_no_series(series: str | None, name: str) -> None:
    if series is not None:
        raise Refusal(
            "no_such_series",
            "{scan} is not DICOM, so it has no series {series}.",
            scan=Private(name),
            series=Private(series, "to choose"),
        )


def _read_image_file(path: Path, name: str, series: str | None, progress: Progress) -> tuple[Volume, Source]:
    if not image_format(path):
        raise Refusal(
            "unknown_format",
            "{file} is not a DICOM, NIfTI, NRRD, MetaImage or zip file. If it is an archive, unpack it.",
            file=Private(name),
        )
    _require_no_series(series, name)
    progress(HEADERS_SHARE, READING_VOXELS)
    return read_volume(path), Source(f"{image_format(path)} file")


def _read_dicom(
    files: Sequence[StoredFile], name: str, series: str | None, progress: Progress
) -> tuple[Volume, Source] | None:
    from CovidScreenLib.scans.dicom.reading import read_dicom  # pydicom is slow to import

    return read_dicom(files, name, series, progress)


def _read_folder(folder: Path, name: str, series: str | None, progress: Progress) -> tuple[Volume, Source]:
    contents = list_folder(folder)
    found = _read_dicom([PlainFile(path) for path in contents.files], name, series, progress)
    if found is None:
        contents.require_whole()
        scan = next((path for path in contents.files if is_image_file(path) or is_zip(path)), None)
        advice = f" Name one image file in it, such as {scan.name}, or use batch." if scan else ""
        raise Refusal(
            "no_dicom", "{folder} holds no DICOM images.{advice}", folder=Private(name), advice=Private(advice, "")
        )
    volume, source = found
    loops = [
        Notice(
            "link_loops",
            "{link} loops back to a folder above it, and was not followed.",
            link=Private(f"The link {path.name}", "a link"),
        )
        for path in contents.loops[:1]
    ]
    unread = [
        Notice(
            "unreadable",
            "{folder} cannot be read ({cause}), and may hold slices. Mend or remove it.",
            folder=Private(path.name, "a sub-folder or link"),
            cause=cause,
        )
        for path, cause in contents.unreadable.items()
    ]
    return replace(volume, warnings=(*volume.warnings, *loops), defects=(*unread[:1], *volume.defects)), source


def _read_zip(path: Path, name: str, series: str | None, progress: Progress) -> tuple[Volume, Source]:
    with open_zip(path) as files:
        if found := _read_dicom(files, name, series, progress):
            return found
        image = _only_image(files, name)
        with scratch_folder() as scratch:
            if image_extension(image.path) in _DETACHED_HEADERS:
                for file in files:
                    if file.folder == image.folder and file is not image:
                        file.unpack(scratch)
            return _read_image_file(image.unpack(scratch), name, series, progress)


def _only_image(files: list[ZippedFile], name: str) -> ZippedFile:
    images = [file for file in files if image_extension(file.path) not in (None, ".seg.nrrd")]
    if len(images) > 1:
        examples = f", such as {images[0].path.name} and {images[1].path.name}"
        raise Refusal(
            "several_images",
            "{archive} holds {count} image files{examples}. Unpack it, and name one or use batch.",
            archive=Private(name),
            count=len(images),
            examples=Private(examples, ""),
        )
    if images:
        return images[0]
    if any(file.path.suffix.lower() == ".zip" for file in files):
        raise Refusal(
            "nested_archives",
            "{archive} holds other zip files, and no scan of its own. Unpack it.",
            archive=Private(name),
        )
    raise Refusal(
        "no_scan", "{archive} holds no DICOM images, and no NIfTI, NRRD or MetaImage file.", archive=Private(name)
    )
