"""The pixels of DICOM slices, in Hounsfield units."""

import functools
import io
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
from numpy.typing import NDArray
from pydicom import encaps, uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filereader import read_dataset
from pydicom.pixels import get_decoder

from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.core.threads import MOST_THREADS
from CovidScreenLib.core.vocabulary import AIR_HU, Hounsfield
from CovidScreenLib.scans.dicom.headers import Frame, PixelLayout, Storage
from CovidScreenLib.scans.hounsfield import to_hounsfield
from CovidScreenLib.scans.itk_files import itk_path, scratch_folder, writing_scratch
from CovidScreenLib.scans.volume import cut_off

DENSE_PADDING_ABOVE_HU = 500
"""A declared padding value is made air only from here up: a lower one may be a value that real tissue has too."""
_DECODED_BY_ITK = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
_HAS_IMAGECODECS = find_spec("imagecodecs") is not None
"""Slicer goes without, since it would be most of the download on first use. The pixels are the same."""
_JPEG_LOSSLESS = (uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_END = b"\xff\xd9"
_PLAIN_PIXELS = {"photometric_interpretation": "MONOCHROME2", "pixel_keyword": "PixelData"}
_PIXEL_DATA_START = b"\xe0\x7f\x10\x00OB\0\0\xff\xff\xff\xff"
_PIXEL_DATA_END = b"\xfe\xff\xdd\xe0\0\0\0\0"


def read_slices(frames: Sequence[Frame]) -> Iterator[Hounsfield]:
    """In order, decoded on as many threads as ITK is allowed."""
    multiframe = {frame.file: frame for frame in frames if frame.storage.frame_count > 1}
    loaded = {file: _load(frame) for file, frame in multiframe.items()}
    threads = min(sitk.ProcessObject.GetGlobalDefaultNumberOfThreads(), MOST_THREADS)
    needs_scratch = any(frame.storage.syntax in _DECODED_BY_ITK for frame in frames)
    with scratch_folder() if needs_scratch else nullcontext() as scratch, ThreadPoolExecutor(threads) as pool:

        def decode(frame: Frame) -> Hounsfield:
            return _decode(frame, loaded.get(frame.file) or _load(frame), scratch)

        yield from map(decode, frames[:1])  # Alone, for the decoder's own first use: see `start_itk`.
        yield from pool.map(decode, frames[1:])


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError, Refusal):
        raise
    except Exception as error:  # pydicom meets damage with a dozen kinds of error
        raise cut_off(path.name) from error


def _load(frame: Frame) -> bytes:
    """The pixel data of the frame's whole file."""
    syntax, path = frame.storage.syntax, frame.file.path
    if syntax not in (*uid.UncompressedTransferSyntaxes, uid.RLELossless, *_DECODED_BY_ITK):
        raise Refusal(
            "unknown_transfer_syntax",
            "{file} has the transfer syntax {syntax}, which cannot be read. Export it uncompressed.",
            file=Private(path.name, "a file"),
            syntax=syntax.name,
        )
    with frame.file.open() as file, _refusing_damage(path):
        if syntax.is_deflated:
            return pydicom.dcmread(file).PixelData
        file.read(frame.storage.offset)  # After a seek, zipfile would not check the file's checksum.
        return read_dataset(file, syntax.is_implicit_VR, syntax.is_little_endian).PixelData


def _decode(frame: Frame, content: bytes, scratch: Path | None) -> Hounsfield:
    storage = frame.storage
    with _refusing_damage(frame.file.path):
        if scratch and storage.syntax in _DECODED_BY_ITK:
            compressed = encaps.get_frame(content, frame.index, number_of_frames=storage.frame_count)
            stored = _decompress(compressed, storage, scratch / f"{threading.get_ident()}.dcm")
        else:
            options: Any = storage.layout._asdict() | _PLAIN_PIXELS | {"number_of_frames": storage.frame_count}
            stored, _ = get_decoder(storage.syntax).as_array(content, index=frame.index, **options)
        stored = stored.reshape(storage.layout.rows, storage.layout.columns)
    hu = to_hounsfield(stored * np.float32(frame.slope) + np.float32(frame.intercept))
    if storage.padding and storage.padding * frame.slope + frame.intercept > DENSE_PADDING_ABOVE_HU:
        hu[stored == storage.padding] = AIR_HU
    return hu


def _decompress(compressed: bytes, storage: Storage, scratch: Path) -> NDArray:
    """Measured on 512 x 512 JPEG Lossless slices, which most archives send: 2.3 ms with imagecodecs and 6 ms with
    SimpleITK, each on every core at once; 7.5 ms on one core with python-gdcm; 15 ms with pylibjpeg, which is GPL.
    JPEG 2000: 47 ms with SimpleITK, 53 ms on one core with Pillow.
    """
    is_whole = compressed.rstrip(b"\0\xff").endswith(_JPEG_END)  # libjpeg-turbo would make up what is missing.
    if _HAS_IMAGECODECS and storage.syntax in _JPEG_LOSSLESS and storage.layout.bits_allocated == 16 and is_whole:
        with suppress(RuntimeError):  # SimpleITK's GDCM also knows the faulty streams of some old scanners.
            return _with_imagecodecs(compressed, storage.layout)
    return _with_itk(compressed, storage, scratch)


def _with_imagecodecs(compressed: bytes, layout: PixelLayout) -> NDArray:
    import imagecodecs

    # JPEG knows no sign. Shifting up and back spreads it, and clears the bits that hold no part of the value.
    unused_bits = layout.bits_allocated - layout.bits_stored
    shifted = imagecodecs.jpeg8_decode(compressed).astype(np.uint16, copy=False) << unused_bits
    return shifted.view(np.int16 if layout.pixel_representation else np.uint16) >> unused_bits


def _with_itk(compressed: bytes, storage: Storage, scratch: Path) -> NDArray:
    """SimpleITK reads only files.

    It is given one frame under a bare header, as it would rescale all the frames of a file by the first one's slope.
    """
    header = _bare_header(storage.syntax, storage.layout)
    with writing_scratch():
        scratch.unlink(missing_ok=True)  # ext4 sends a file that is overwritten to the disk at once.
        scratch.write_bytes(header + _PIXEL_DATA_START + encaps.encapsulate([compressed]) + _PIXEL_DATA_END)
    return sitk.GetArrayFromImage(sitk.ReadImage(itk_path(scratch), imageIO="GDCMImageIO"))


@functools.lru_cache
def _bare_header(syntax: uid.UID, layout: PixelLayout) -> bytes:
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.SecondaryCaptureImageStorage, uid.generate_uid()
    for name, value in layout._asdict().items():
        setattr(dataset, name.title().replace("_", ""), value)
    dataset.HighBit, dataset.PhotometricInterpretation = layout.bits_stored - 1, "MONOCHROME2"
    content = io.BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()
