"""Image files, and images in memory, to a `Volume`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.scans.file_kinds import header_file, image_format
from CovidScreenLib.scans.itk_files import decimal_points, itk_path
from CovidScreenLib.scans.scratch import TemporaryFolderError
from CovidScreenLib.scans.volume import NO_ORIENTATION, NO_SPACING, Volume, check_size, cut_off, spatial_grid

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
        raise Refusal(f"{error.filename or name} cannot be read: {error.strerror or error}.") from error
    except MemoryError as error:
        raise Refusal(f"There is not enough memory to read {name}.") from error


def require_path_or_image(given: object, what: str) -> None:
    if isinstance(given, str | os.PathLike | sitk.Image):
        if not isinstance(given, sitk.Image) and not os.path.lexists(given):
            raise Refusal(f"{given} does not exist.")
        return
    is_array = hasattr(given, "shape")
    advice = " An array has no spacing or orientation: make an image of it, and set both." if is_array else ""
    raise Refusal(f"{what} must be a path or a SimpleITK image, not of type {type(given).__name__}.{advice}")


def read_volume(path: Path) -> Volume:
    path = header_file(path)
    kind = image_format(path)
    if kind is None:
        raise Refusal(f"{path.name} is not a NIfTI, NRRD or MetaImage file.")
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
        raise Refusal(f"{name} holds voxels of type '{image.GetPixelIDTypeAsString()}', not plain numbers.")
    axes = np.reshape(image.GetDirection(), (len(size), len(size)))
    grid = spatial_grid(size, np.array(image.GetSpacing()), np.array(image.GetOrigin()), axes, name)
    voxels = sitk.GetArrayViewFromImage(image).reshape(grid.size[::-1] + ((components,) if components > 1 else ()))
    metadata = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.startswith("Segment")}
    return Volume(voxels, grid, min(len(size), 4), metadata=metadata, owner=image)


def _read_with_itk(path: Path, reader_name: str, spacing_line: bytes, orientation_line: bytes) -> Volume:
    with path.open("rb") as file:
        header = file.read(_TEXT_HEADER_BYTES)
    if re.search(rb"(?m)^(Element(Spacing|Size)|Offset|TransformMatrix|spacings) *[=:].*\d,\d", header):
        raise Refusal(f"{path.name} has decimal commas in its header. Save it again with decimal points.")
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
            raise Refusal(f"{path.name} cannot be read: it or its data file is missing, cut off or damaged.") from error
        raise cut_off(path.name) from error
    return replace(
        volume,
        warnings=() if re.search(rb"(?mi)^" + orientation_line, header) else (NO_ORIENTATION,),
        defects=() if re.search(rb"(?mi)^(" + spacing_line + rb")", header) else (NO_SPACING,),
    )
