"""Quick tells of whether a case's files have changed."""

import hashlib
import os
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath

from CovidScreenLib.core.notices import Notice
from CovidScreenLib.scans.archives import is_zip
from CovidScreenLib.scans.file_kinds import image_stem


@dataclass(frozen=True)
class FoundCase:
    input: PurePosixPath
    """The file or folder that stands for the case, relative to the cohort's folder."""
    stem: str
    scan: Path
    stamp: str
    series: str | None = None
    refusal: Notice | None = None
    """Known without reading it."""
    patient_id: str | None = None
    study: str | None = None
    """The UID of a DICOM folder's study."""
    folders_in_name: int = 0
    """How many of the folders above it its name begins with, to keep its patient's."""


def case_at(root: Path, path: Path, stamp: str, refusal: Notice | None = None) -> FoundCase:
    stem = image_stem(path.with_suffix("") if is_zip(path) else path) or path.name
    return FoundCase(PurePosixPath(*path.relative_to(root).parts), stem, path, stamp, refusal=refusal)


DETACHED_HEADERS = (".mhd", ".nhdr", ".hdr")
SAMPLE_BYTES = 16_384
"""Enough noise to tell apart two patients' files of one name, size and date, as archives give them."""


def stamp(files: Iterable[Path]) -> str:
    """Changes when one of `files` is added, removed, rewritten or made readable. Reads no content, so it is quick."""
    digest = hashlib.sha256()
    for file in files:
        try:
            status = file.stat()
            digest.update(ascii((file.name, status.st_size, status.st_mtime_ns, os.access(file, os.R_OK))).encode())
        except OSError:
            digest.update(ascii(file.name).encode())
    return digest.hexdigest()


def sampled_stamp(files: Sequence[Path]) -> str:
    """The `stamp` of a few large files, with a sample from the middle of each."""
    digest = hashlib.sha256(stamp(files).encode())
    for path in files:
        with suppress(OSError):
            if middle := path.stat().st_size // 2:  # A pipe has no size, and opening it would block.
                with path.open("rb") as file:
                    file.seek(middle)
                    digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()


def with_voxel_files(file: Path, neighbours: Sequence[Path] | None = None) -> list[Path]:
    """An image file, and the voxel files of its name if it is a detached header. `neighbours` are sorted by name."""
    name = file.name.removesuffix(".gz")
    if not name.lower().endswith(DETACHED_HEADERS):
        return [file]
    if neighbours is None:
        neighbours = sorted(file.parent.iterdir(), key=lambda path: path.name)
    prefix = f"{Path(name).stem}."
    first = bisect_left(neighbours, prefix, key=lambda path: path.name)
    following = (neighbours[index] for index in range(first, len(neighbours)))
    return list(takewhile(lambda path: path.name.startswith(prefix), following))
