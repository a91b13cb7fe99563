"""Voxels as an image file or an image in memory holds them, and the checks that every format shares."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice, Private, Refusal
from CovidScreenLib.scans.file_kinds import header_file, image_format
from CovidScreenLib.scans.itk_files import TemporaryFolderError, decimal_points, itk_path
from CovidScreenLib.scans.scan import Grid

HEADERS_SHARE = 0.2
"""Of the time that reading takes, for the progress bar."""
READING_VOXELS = "Reading the slices"
"""The step of progress in which a reader mostly leaves Python's lock to others."""
LARGEST_SIZE = (1024, 1024, 3000)
"""A whole body at the finest usual matrix."""
LEAST_AXES_DETERMINANT = 0.5
"""The steepest gantry tilt, 30 degrees, gives 0.87."""
NO_SPACING = Notice("no_spacing", "The header gives no voxel spacing, so the size of the lungs is unknown.")
NO_ORIENTATION = Notice("no_orientation", "The header gives no orientation, so right and left may be swapped.")


@dataclass(frozen=True, eq=False)
class Volume:
    voxels: NDArray
    """`[z, y, x]` on `grid`, with a fourth axis where a voxel has several values."""
    grid: Grid
    dimension: int = 3
    warnings: tuple[Notice, ...] = ()
    defects: tuple[Notice, ...] = ()
    metadata: dict[str, str] = field(default_factory=dict)
    owner: object = None
    """Keeps alive the image that `voxels` is a view of."""


def check_size(size: Sequence[int], name: str, components: int = 1) -> None:
    """Refuse, from the header alone, what is too large or is several volumes. `size` has x first."""
    image, shown = Private(name), " x ".join(map(str, size))
    if math.prod(size) * components > math.prod(LARGEST_SIZE):
        raise Refusal(
            "too_large",
            "{image} is too large: {size} voxels, where the limit is {limit}.",
            image=image,
            size=shown,
            limit=" x ".join(map(str, LARGEST_SIZE)),
        )
    if len(size) < 2 or min(size) < 1:
        raise Refusal("no_image", "{file} holds no image: its size is {size}.", file=Private(name), size=shown)
    if math.prod(size[3:]) > 1:
        raise Refusal(
            "fourth_axis",
            "{image} has a fourth axis of length {length}. Save one of its volumes by itself.",
            image=image,
            length=math.prod(size[3:]),
        )


def spatial_grid(size: Sequence[int], spacing: NDArray, origin: NDArray, axes: NDArray, name: str) -> Grid:
    """The three-dimensional grid of an image with two or more axes. A bare slice is axial and 1 mm thick."""
    count = min(len(size), 3)
    all_spacing, all_origin, all_axes = np.ones(3), np.zeros(3), np.eye(3)
    all_spacing[:count], all_origin[:count] = spacing[:count], origin[:count]
    all_axes[:count, :count] = axes[:count, :count]
    if not np.isfinite([*all_spacing, *all_origin, *all_axes.flat]).all():
        raise Refusal(
            "geometry_damaged", "{image} is damaged: its position or spacing is not a number.", image=Private(name)
        )
    if abs(np.linalg.det(all_axes)) < LEAST_AXES_DETERMINANT:
        if count == 3:
            raise Refusal(
                "geometry_damaged", "{image} is damaged: its axes are far from perpendicular.", image=Private(name)
            )
        all_axes = np.eye(3)
    return Grid.from_arrays((*size, 1)[:3], all_spacing, all_origin, all_axes)


def in_words(spacing: Iterable[float]) -> str:
    return " x ".join(f"{step:.3g}" for step in spacing)


def cut_off(name: str) -> Refusal:
    return Refusal(
        "cut_off",
        "{file} cannot be read: it is cut off or damaged. Copy or export it again.",
        file=Private(name, "a file"),
    )


_TEXT_HEADER_BYTES = 1 << 16
# ITK's reader, and the header lines that give a spacing and an orientation. ITK makes up both where they are absent.
_ITK_FORMATS = {
    "NRRD": ("NrrdImageIO", rb"space directions:|spacings:(?! *nan)", rb"space directions:"),
    "MetaImage": (
        "MetaImageIO",
        rb"Element(Spacing|Size) *=(?!.* 0(\.0*)?\s)",
        rb"(TransformMatrix|Rotation|Orientation) *=",
    ),
}


@contextmanager
def refusing_unreadable(name: str) -> Iterator[None]:
    """Turn what the operating system can throw at a reader into a `Refusal`."""
    try:
        yield
    except TemporaryFolderError:
        raise
    except OSError as error:
        raise Refusal(
            "unreadable",
            "{file} cannot be read: {cause}.",
            file=Private(error.filename or name, "a file"),
            cause=error.strerror or error,
        ) from error
    except MemoryError as error:
        raise Refusal("out_of_memory", "There is not enough memory to read {file}.", file=Private(name)) from error


def require_path_or_image(given: object, what: str) -> None:
    if isinstance(given, str | os.PathLike | sitk.Image):
        if not isinstance(given, sitk.Image) and not os.path.lexists(given):
            raise Refusal("not_found", "{file} does not exist.", file=Private(given))
        return
    is_array = hasattr(given, "shape")
    advice = " An array has no spacing or orientation: make an image of it, and set both." if is_array else ""
    raise Refusal(
        "not_an_image",
        "{what} must be a path or a SimpleITK image, not of type {type}.{advice}",
        what=what,
        type=type(given).__name__,
        advice=advice,
    )


def read_volume(path: Path) -> Volume:
    path = header_file(path)
    kind = image_format(path)
    if kind is None:
        raise Refusal("unknown_format", "{file} is not a NIfTI, NRRD or MetaImage file.", file=Private(path.name))
    if kind == "NIfTI":
        from CovidScreenLib.scans.nifti import read_nifti  # nibabel is slow to import

        return read_nifti(path)
    with decimal_points():
        return _read_with_itk(path, *_ITK_FORMATS[kind])


def volume_of(image: sitk.Image, name: str) -> Volume:
    """Shares the image's memory."""
    size, components = image.GetSize(), image.GetNumberOfComponentsPerPixel()
    check_size(size, name, components)
    if re.search("complex|label", image.GetPixelIDTypeAsString()):
        raise Refusal(
            "not_plain_values",
            "{image} holds voxels of type '{type}', not plain numbers.",
            image=Private(name),
            type=image.GetPixelIDTypeAsString(),
        )
    axes = np.reshape(image.GetDirection(), (len(size), len(size)))
    grid = spatial_grid(size, np.array(image.GetSpacing()), np.array(image.GetOrigin()), axes, name)
    voxels = sitk.GetArrayViewFromImage(image).reshape(grid.size[::-1] + ((components,) if components > 1 else ()))
    metadata = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.startswith("Segment")}
    return Volume(voxels, grid, min(len(size), 4), metadata=metadata, owner=image)


def _read_with_itk(path: Path, reader_name: str, spacing_line: bytes, orientation_line: bytes) -> Volume:
    with path.open("rb") as file:
        header = file.read(_TEXT_HEADER_BYTES)
    if re.search(rb"(?m)^(Element(Spacing|Size)|Offset|TransformMatrix|spacings) *[=:].*\d,\d", header):
        raise Refusal(
            "decimal_commas",
            "{file} has decimal commas in its header. Save it again with decimal points.",
            file=Private(path.name),
        )
    reader = sitk.ImageFileReader()
    reader.SetImageIO(reader_name)
    reader.SetFileName(itk_path(path))
    try:
        reader.ReadImageInformation()
        check_size(reader.GetSize(), path.name, reader.GetNumberOfComponents())
        volume = volume_of(reader.Execute(), path.name)
    except RuntimeError as error:
        if "allocate" in str(error):
            raise MemoryError from error
        if path.suffix.lower() in (".mhd", ".nhdr"):
            raise Refusal(
                "cut_off",
                "{file} cannot be read: it or its data file is missing, cut off or damaged.",
                file=Private(path.name),
            ) from error
        raise cut_off(path.name) from error
    return replace(
        volume,
        warnings=() if re.search(rb"(?mi)^" + orientation_line, header) else (NO_ORIENTATION,),
        defects=() if re.search(rb"(?mi)^(" + spacing_line + rb")", header) else (NO_SPACING,),
    )
