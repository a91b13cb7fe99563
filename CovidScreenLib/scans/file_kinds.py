"""What a file is, by its name or its first bytes."""

import os
from pathlib import Path

IMAGE_EXTENSIONS = {
    ".seg.nrrd": "NRRD",
    ".nii.gz": "NIfTI",
    ".nii": "NIfTI",
    ".nrrd": "NRRD",
    ".nhdr": "NRRD",
    ".mha": "MetaImage",
    ".mhd": "MetaImage",
}
_PREAMBLE_BYTES = 128
# Files from before the preamble was introduced begin with a little-endian tag of group 0002 or 0008.
_BARE_DICOM_STARTS = tuple(
    bytes((group, 0, element, 0))
    for group, elements in ((2, (0, 1)), (8, (0, 5, 8, 0x12, 0x16)))
    for element in elements
)


def image_extension(path: Path) -> str | None:
    """The NIfTI, NRRD or MetaImage extension that `path` has, in lower case."""
    return next((extension for extension in IMAGE_EXTENSIONS if path.name.lower().endswith(extension)), None)


def image_format(path: Path) -> str | None:
    return IMAGE_EXTENSIONS.get(image_extension(path) or "")


def is_image_file(path: Path) -> bool:
    """Whether `path` is named like a NIfTI, NRRD or MetaImage file. Hidden files, such as macOS's `._*`, are not."""
    return image_extension(path) is not None and not path.name.startswith(".")


def image_stem(path: Path) -> str:
    """`path`'s name without its image extensions: `a.b.nii.gz` gives `a.b`."""
    return path.name[: len(path.name) - len(image_extension(path) or "")]


def is_dicom_file(path: Path) -> bool:
    """Whether `path` begins like DICOM, whatever its name. A DICOMDIR is an index and does not count."""
    if not path.is_file() or path.name.upper() == "DICOMDIR":
        return False
    with path.open("rb") as file:
        start = file.read(_PREAMBLE_BYTES + 4)
    return start[_PREAMBLE_BYTES:] == b"DICM" or start.startswith(_BARE_DICOM_STARTS)


def is_blank_dicom_file(path: Path) -> bool:
    """Whether `path` is a `.dcm` file that is empty or begins with zeros alone, as a failed copy leaves it."""
    if path.suffix.lower() != ".dcm" or not path.is_file():
        return False
    with path.open("rb") as file:
        return not any(file.read(_PREAMBLE_BYTES))


def files_under(folder: Path) -> list[Path]:
    """Every file at any depth that is not hidden, in a fixed order. Linked folders are entered once."""
    os.scandir(folder).close()  # os.walk would pass over an unreadable folder in silence
    files: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files += [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
    return files
