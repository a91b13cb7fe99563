"""NIfTI-1 and NIfTI-2, as one file or as a pair, through nibabel.

ITK's reader turns NaN padding into water, fills a cut-off file with zeros, makes up a missing spacing and drops a
gantry tilt, all without an error. `nibabel.load` goes by the file's name and also makes up a spacing, so its header
and array classes are used directly. The grid is ITK's, and so Slicer's, wherever that is right.
"""

import gzip
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.nifti1 import Nifti1Header, data_type_codes
from nibabel.nifti2 import Nifti2Header
from nibabel.quaternions import fillpositive, quat2mat
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice, Private, Refusal
from CovidScreenLib.scans.file_kinds import pair_partner
from CovidScreenLib.scans.volume import NO_ORIENTATION, NO_SPACING, Volume, check_size, cut_off, in_words, spatial_grid

SPACINGS_AGREE_WITHIN = 0.01
"""As a share. Rounding parts the two spacings by less, and so little hardly moves a volume."""
_GZIP_START = b"\x1f\x8b\x08"
_MM_IN_UNIT = {1: 1000.0, 3: 0.001}
_SCANNER_COORDINATES = 1
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])


def read_nifti(path: Path) -> Volume:
    with _opened(path) as file:
        header = _read_header(file, path)
    size = header["dim"][1 : 1 + header["dim"][0]].tolist()
    check_size(size, path.name)
    spacing, origin, axes, defects = _geometry(header, min(len(size), 3))
    grid = spatial_grid(size, spacing, origin, axes, path.name)
    voxels = _read_voxels(_voxel_file(header, path), header, grid.size)
    warnings = () if header["qform_code"] > 0 or header["sform_code"] > 0 else (NO_ORIENTATION,)
    return Volume(voxels, grid, min(len(size), 4), warnings, defects)


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    """Unzipped if it begins like gzip, whatever its name: browsers and archives unzip files without renaming them."""
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP_START) else file
        except (EOFError, zlib.error, ValueError, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # The system's. gzip's and nibabel's have no number.
                raise
            raise cut_off(path.name) from error


def _read_header(file: BufferedIOBase, path: Path) -> Nifti1Header:
    start = file.read(Nifti2Header.sizeof_hdr)
    if len(start) < Nifti1Header.sizeof_hdr:
        raise cut_off(path.name)
    for version in (Nifti1Header, Nifti2Header):
        if len(start) >= version.sizeof_hdr:
            header = version(start[: version.sizeof_hdr], check=False)
            if header["magic"] in (version.single_magic, version.pair_magic):
                break
    else:
        analyze = " If it is Analyze 7.5, it does not say which side is left: convert it from the DICOM again."
        raise Refusal(
            "not_nifti",
            "{file} is not a NIfTI file.{advice}",
            file=Private(path.name),
            advice=analyze if pair_partner(path) else "",
        )
    if int(header["datatype"]) not in data_type_codes.value_set() or header.get_data_dtype().kind not in "iuf":
        raise Refusal(
            "not_plain_values",
            "{file} holds colours or complex numbers, not one plain value a voxel.",
            file=Private(path.name),
        )
    return header


def _voxel_file(header: Nifti1Header, path: Path) -> Path:
    is_single = header["magic"] == header.single_magic
    if not (header.sizeof_hdr if is_single else 0) <= header["vox_offset"] < 2**31:
        raise cut_off(path.name)
    if is_single:
        return path
    partner = pair_partner(path)
    if partner is None:
        raise Refusal(
            "voxels_missing", "{file} is only a header, and its .img file is missing.", file=Private(path.name)
        )
    return partner


def _read_voxels(path: Path, header: Nifti1Header, size: tuple[int, ...]) -> NDArray:
    """A slice at a time, because gzip copies whatever it is asked for, and nibabel scales in double precision."""
    slope, intercept = float(header["scl_slope"]), float(np.nan_to_num(header["scl_inter"]))
    if slope == 0 or not math.isfinite(slope):
        slope, intercept = 1, 0
    stored_type = header.get_data_dtype()
    voxels = np.empty(size[::-1], stored_type.newbyteorder("=") if (slope, intercept) == (1, 0) else np.float32)
    with _opened(path) as file:
        stored = ArrayProxy(file, (size, stored_type, header.get_data_offset(), slope, intercept), mmap=False)
        for index in range(len(voxels)):
            voxels[index] = stored[..., index].T
        file.read(1)  # gzip checks its checksum only at the end
    return voxels


def _geometry(header: Nifti1Header, count: int) -> tuple[NDArray, NDArray, NDArray, tuple[Notice, ...]]:
    """Spacing, origin, axes and defects. Of the two transforms, the one that ITK and so Slicer would use."""
    spacing = np.abs(header["pixdim"][1:4]).astype(float)
    unknown = ~(spacing > 0)
    defects = (NO_SPACING,) if unknown[:count].any() else ()
    spacing[unknown] = 1
    sform = _RAS_TO_LPS @ header.get_sform()[:3]
    lengths = np.linalg.norm(sform[:, :3], axis=0)
    has_qform, has_sform = header["qform_code"] > 0, header["sform_code"] > 0 and (lengths > 0).all()
    if has_sform and (header["sform_code"] == _SCANNER_COORDINATES or not has_qform):
        origin, axes = sform[:, 3], sform[:, :3] / lengths
        # With a tilted gantry, pixdim may be the distance between the planes, not along the table.
        agree = np.isclose(spacing, lengths, SPACINGS_AGREE_WITHIN)
        between_planes = np.isclose(spacing, lengths * abs(np.linalg.det(axes)), SPACINGS_AGREE_WITHIN)
        if not defects and not (agree | between_planes)[:count].all():
            defects = (_two_spacings(spacing, lengths),)
        spacing = np.where(np.isclose(spacing, lengths), spacing, lengths)
    elif has_qform:
        origin, axes = _RAS_TO_LPS @ [header[f"qoffset_{axis}"] for axis in "xyz"], _RAS_TO_LPS @ _qform_axes(header)
    else:
        origin, axes = np.zeros(3), np.eye(3)
    mm = _MM_IN_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    return spacing * mm, origin * mm, axes, defects


def _qform_axes(header: Nifti1Header) -> NDArray:
    """As in the standard's library, a quaternion that rounding has made too long is a half turn, not an error."""
    vector = np.array([header[f"quatern_{part}"] for part in "bcd"], float)
    is_half_turn = 1 - vector @ vector < 1e-7
    axes = quat2mat([0, *vector] if is_half_turn else fillpositive(vector))
    return axes * (1, 1, -1 if header["pixdim"][0] < 0 else 1)


def _two_spacings(first: NDArray, second: NDArray) -> Notice:
    return Notice(
        "two_spacings",
        "The header gives two voxel spacings, {first} and {second} mm.",
        first=in_words(first),
        second=in_words(second),
    )
