"""Voxels as a gzipped NIfTI or NRRD file.

Python writes the bytes. On a full disk ITK leaves a cut-off file, often without an error and never with its cause.
"""

import gzip
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.vocabulary import Labels
from CovidScreenLib.scans.scan import Grid

COMPRESSION_LEVEL = 1
"""The fastest. Masks shrink some seventyfold even so."""
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def write_nifti(voxels: NDArray, grid: Grid, path: Path) -> None:
    """With both transforms in scanner coordinates, as ITK writes them."""
    import nibabel  # It is slow to import.

    dimension = voxels.ndim
    spatial = min(dimension, 3)
    steps = np.reshape(grid.direction, (dimension, dimension)) * grid.spacing
    to_lps = np.eye(4)
    to_lps[:spatial, :spatial], to_lps[:spatial, 3] = steps[:spatial, :spatial], grid.origin[:spatial]
    nifti = nibabel.Nifti1Image(voxels.T, None, dtype=voxels.dtype)
    nifti.set_qform(_LPS_TO_RAS @ to_lps, "scanner")
    nifti.set_sform(_LPS_TO_RAS @ to_lps, "scanner")
    nifti.header.set_xyzt_units("mm")
    with path.open("wb") as file, _gzipped(file) as stream:
        nifti.to_stream(stream)


def write_nrrd(first: Labels, second: Labels, grid: Grid, fields: dict[str, str], path: Path) -> None:
    """A volume of two layers. The header is by hand, as nibabel has no NRRD."""
    lines = [
        "NRRD0004",
        "type: uint8",
        "dimension: 4",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, (2, *grid.size)))}",
        f"space directions: none {' '.join(map(_vector, grid.steps.T))}",
        "kinds: list domain domain domain",
        "endian: little",
        "encoding: gzip",
        f"space origin: {_vector(grid.origin)}",
        *(f"{key}:={value}" for key, value in sorted(fields.items())),
    ]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode())
        with _gzipped(file) as stream:
            # The layers alternate, as do the bytes of a two-byte number. Making those is far quicker than stacking.
            for low, high in zip(first, second, strict=True):
                stream.write((low + 256 * high.astype("<u2")).tobytes())


def _gzipped(file: IO[bytes]) -> gzip.GzipFile:
    """Without a name or a time, so that the same image gives the same bytes."""
    return gzip.GzipFile("", "wb", COMPRESSION_LEVEL, file, mtime=0)


def _vector(numbers: Iterable[float]) -> str:
    return f"({','.join(repr(float(number)) for number in numbers)})"
