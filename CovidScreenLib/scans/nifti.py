"""NIfTI-1 files.

ITK's reader turns NaN padding into water, fills a cut-off file with zeros, makes up a missing spacing and drops a
gantry tilt, all without an error. This one gives ITK's grid wherever that is right.
"""

import gzip
import math
import zlib
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.errors import Refusal
from CovidScreenLib.scans.volume import NO_ORIENTATION, NO_SPACING, Volume, check_size, cut_off, spatial_grid

SPACINGS_AGREE_WITHIN = 0.01
_HEADER_BYTES = 348
_CHUNK_BYTES = 1 << 20
_FIELDS: Any = {
    "sizeof_hdr": ("i4", 0),
    "dim": ("8i2", 40),
    "datatype": ("i2", 70),
    "pixdim": ("8f4", 76),
    "vox_offset": ("f4", 108),
    "scl_slope": ("f4", 112),
    "scl_inter": ("f4", 116),
    "xyzt_units": ("u1", 123),
    "qform_code": ("i2", 252),
    "sform_code": ("i2", 254),
    "quatern": ("3f4", 256),
    "qoffset": ("3f4", 268),
    "srow": ("(3,4)f4", 280),
    "magic": ("S4", 344),
}
_HEADER = np.dtype(_FIELDS)
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_MM_IN_UNIT = {1: 1000.0, 3: 0.001}
_SCANNER_COORDINATES = 1
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])


def read_nifti(path: Path) -> Volume:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return _read(file, path.name)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise cut_off(path.name) from error


def _read(file: BufferedIOBase, name: str) -> Volume:
    raw = _fill(file, np.empty(_HEADER_BYTES, np.uint8))
    order = "<" if raw.view("<i4")[0] == _HEADER_BYTES else ">"
    header = raw.view(_HEADER.newbyteorder(order))[0]
    if header["magic"] != b"n+1" or not _HEADER_BYTES <= header["vox_offset"] < 2**31:
        raise Refusal(f"{name} is not a NIfTI-1 file.")
    if header["datatype"] not in _TYPES:
        raise Refusal(f"{name} holds colours or complex numbers, not one plain value a voxel.")
    size = header["dim"][1 : 1 + header["dim"][0]].tolist()
    check_size(size, name)
    spacing, origin, axes, defects = _geometry(header, min(len(size), 3))
    grid = spatial_grid(size, spacing, origin, axes, name)

    file.seek(int(header["vox_offset"]))
    voxels = _fill(file, np.empty(grid.size[::-1], order + _TYPES[header["datatype"]]))
    file.read(1)  # gzip checks its checksum only at the end
    slope, intercept = float(header["scl_slope"]), float(np.nan_to_num(header["scl_inter"]))
    if math.isfinite(slope) and slope != 0 and (slope, intercept) != (1, 0):
        voxels = voxels.astype(np.float32, copy=False)
        voxels *= slope
        voxels += intercept
    warnings = () if header["qform_code"] > 0 or header["sform_code"] > 0 else (NO_ORIENTATION,)
    return Volume(voxels, grid, min(len(size), 4), warnings, defects)


def _fill(file: BufferedIOBase, array: NDArray) -> NDArray:
    """In chunks, because gzip makes a copy of whatever it is asked for."""
    content = array.reshape(-1).view(np.uint8).data
    for start in range(0, len(content), _CHUNK_BYTES):
        chunk = content[start : start + _CHUNK_BYTES]
        if file.readinto(chunk) < len(chunk):
            raise EOFError
    return array


def _geometry(header: np.void, count: int) -> tuple[NDArray, NDArray, NDArray, tuple[str, ...]]:
    """Spacing, origin, axes and defects. Of the two transforms, the one that ITK and so Slicer would use."""
    spacing = np.abs(header["pixdim"][1:4]).astype(float)
    unknown = ~(spacing > 0)
    defects = (NO_SPACING,) if unknown[:count].any() else ()
    spacing[unknown] = 1
    sform = header["srow"].astype(float)
    lengths = np.linalg.norm(sform[:, :3], axis=0)
    has_qform, has_sform = header["qform_code"] > 0, header["sform_code"] > 0 and (lengths > 0).all()
    if has_sform and (header["sform_code"] == _SCANNER_COORDINATES or not has_qform):
        origin, axes = _RAS_TO_LPS @ sform[:, 3], _RAS_TO_LPS @ sform[:, :3] / lengths
        # With a tilted gantry, pixdim may be the distance between the planes, not along the table.
        agree = np.isclose(spacing, lengths, SPACINGS_AGREE_WITHIN)
        between_planes = np.isclose(spacing, lengths * abs(np.linalg.det(axes)), SPACINGS_AGREE_WITHIN)
        if not defects and not (agree | between_planes)[:count].all():
            defects = (f"The header gives two voxel spacings, {_shown(spacing)} and {_shown(lengths)} mm.",)
        spacing = np.where(np.isclose(spacing, lengths), spacing, lengths)
    elif has_qform:
        origin, axes = _RAS_TO_LPS @ header["qoffset"], _RAS_TO_LPS @ _rotation(header["quatern"].astype(float))
        axes[:, 2] *= -1 if header["pixdim"][0] < 0 else 1
    else:
        origin, axes = np.zeros(3), np.eye(3)
    mm = _MM_IN_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    return spacing * mm, origin * mm, axes, defects


def _rotation(vector: NDArray) -> NDArray:
    """Of the unit quaternion with this vector part. As in the standard's library, rounding error is a half turn."""
    rest = 1 - vector @ vector
    scalar, vector = (math.sqrt(rest), vector) if rest >= 1e-7 else (0.0, vector / np.linalg.norm(vector))
    cross = np.cross(np.eye(3), vector)
    return np.eye(3) + 2 * scalar * cross + 2 * cross @ cross


def _shown(spacing: NDArray) -> str:
    return " x ".join(f"{step:.3g}" for step in spacing)
