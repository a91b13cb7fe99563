"""What a file is, by its name or its first bytes."""

from pathlib import Path

IMAGE_EXTENSIONS = (".seg.nrrd", ".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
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
