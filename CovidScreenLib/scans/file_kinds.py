"""What a file is, by its name or its first bytes."""

from pathlib import Path

IMAGE_EXTENSIONS = {
    ".seg.nrrd": "NRRD",
    ".nii.gz": "NIfTI",
    ".nii": "NIfTI",
    ".hdr.gz": "NIfTI",
    ".hdr": "NIfTI",
    ".nrrd": "NRRD",
    ".nhdr": "NRRD",
    ".mha": "MetaImage",
    ".mhd": "MetaImage",
}
_PAIR_HEADERS, _PAIR_VOXELS = (".hdr", ".hdr.gz"), (".img", ".img.gz")
_PREAMBLE_BYTES = 128
DICOM_START_BYTES = _PREAMBLE_BYTES + 4
# Files from before the preamble was introduced begin with a little-endian tag of group 0002 or 0008.
_BARE_DICOM_STARTS = tuple(
    bytes((group, 0, element, 0))
    for group, elements in ((2, (0, 1)), (8, (0, 5, 8, 0x12, 0x16)))
    for element in elements
)


def image_extension(path: Path) -> str | None:
    """The NIfTI, NRRD or MetaImage extension that `path` has, in lower case."""
    return next(filter(path.name.lower().endswith, IMAGE_EXTENSIONS), None)


def image_format(path: Path) -> str | None:
    return IMAGE_EXTENSIONS.get(image_extension(path) or "")


def is_image_file(path: Path) -> bool:
    """Whether `path` is named like a NIfTI, NRRD or MetaImage file. Hidden files, such as macOS's `._*`, are not."""
    return image_extension(path) is not None and not path.name.startswith(".")


def image_stem(path: Path) -> str:
    """`path`'s name without its image extensions: `a.b.nii.gz` gives `a.b`."""
    return path.name[: len(path.name) - len(image_extension(path) or "")]


def pair_partner(path: Path) -> Path | None:
    """The `.img` file beside a NIfTI pair's `.hdr` file, or the reverse. Either may be gzipped."""
    for own, others in ((_PAIR_HEADERS, _PAIR_VOXELS), (_PAIR_VOXELS, _PAIR_HEADERS)):
        if extension := next(filter(path.name.lower().endswith, own), None):
            stem = path.name[: -len(extension)]
            names = [stem + spelt for other in others for spelt in (other, other.upper())]
            return next(filter(Path.is_file, map(path.with_name, names)), None)
    return None


def header_file(path: Path) -> Path:
    """The file that stands for an image: `path` itself, unless it is the `.img` file of a pair."""
    return path if image_format(path) else pair_partner(path) or path


def is_dicom_file(path: Path) -> bool:
    """Whether `path` begins like DICOM, whatever its name. A DICOMDIR is an index and does not count."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return begins_like_dicom(path, file.read(DICOM_START_BYTES))


def begins_like_dicom(path: Path, start: bytes) -> bool:
    is_dicom = start[_PREAMBLE_BYTES:] == b"DICM" or start.startswith(_BARE_DICOM_STARTS)
    return is_dicom and path.name.upper() != "DICOMDIR"


def is_blank_dicom(path: Path, start: bytes) -> bool:
    """Whether `path` is a `.dcm` file that is empty or begins with zeros alone, as a failed copy leaves it."""
    return path.suffix.lower() == ".dcm" and not any(start[:_PREAMBLE_BYTES])
