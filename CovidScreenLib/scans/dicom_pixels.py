"""The pixels of DICOM slices, in Hounsfield units."""

import functools
import io
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from numpy.typing import NDArray
from pydicom import encaps, uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.pixels import get_decoder

from CovidScreenLib.errors import Refusal
from CovidScreenLib.scans.dicom_headers import Frame
from CovidScreenLib.scans.hounsfield import to_hounsfield
from CovidScreenLib.scans.volume import cut_off
from CovidScreenLib.vocabulary import AIR_HU, Hounsfield

MOST_THREADS = 8
DENSE_PADDING_ABOVE_HU = 500
_LAYOUT = ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "PixelRepresentation")
_NEEDED = (*_LAYOUT, "PhotometricInterpretation", "NumberOfFrames", "PixelPaddingValue", "PixelData")
_PIXEL_DATA_START = b"\xe0\x7f\x10\x00OB\0\0\xff\xff\xff\xff"
_PIXEL_DATA_END = b"\xfe\xff\xdd\xe0\0\0\0\0"


def read_slices(frames: Sequence[Frame]) -> Iterator[Hounsfield]:
    """In order, decoded on as many threads as ITK is allowed."""
    multiframe = {path: _load(path) for path in {frame.path for frame in frames if frame.frames_in_file > 1}}
    threads = min(sitk.ProcessObject.GetGlobalDefaultNumberOfThreads(), MOST_THREADS)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(threads) as pool:
        yield from pool.map(
            lambda frame: _read_slice(frame, multiframe.get(frame.path) or _load(frame.path), Path(scratch)), frames
        )


def _load(path: Path) -> Dataset:
    with path.open("rb") as file:
        try:
            dataset = pydicom.dcmread(file, force=True, specific_tags=list(_NEEDED))
        except Exception as error:  # pydicom meets damage with a dozen kinds of error
            raise cut_off(path.name) from error
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    return dataset


def _read_slice(frame: Frame, dataset: Dataset, scratch: Path) -> Hounsfield:
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in uid.AllTransferSyntaxes:
        raise Refusal(f"{frame.path.name} has the unknown transfer syntax {syntax}. Export it uncompressed.")
    try:
        if syntax.is_compressed:
            stored = _decompress(dataset, frame, scratch / f"{threading.get_ident()}.dcm")
        else:
            stored, _ = get_decoder(syntax).as_array(dataset, index=frame.index)
        stored = stored.reshape(frame.header.size[::-1])
        padding = int(dataset.get("PixelPaddingValue") or 0)
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise cut_off(frame.path.name) from error
    hu = to_hounsfield(stored * np.float32(frame.slope) + np.float32(frame.intercept))
    if padding * frame.slope + frame.intercept > DENSE_PADDING_ABOVE_HU:
        hu[stored == padding] = AIR_HU
    return hu


def _decompress(dataset: Dataset, frame: Frame, scratch: Path) -> NDArray:
    """Through SimpleITK, which has the codecs that pydicom lacks but reads only files.

    It is given one frame under a bare header, as it would rescale all the frames of a file by the first one's slope.
    """
    compressed = encaps.get_frame(dataset.PixelData, frame.index, number_of_frames=frame.frames_in_file)
    header = _bare_header(dataset.file_meta.TransferSyntaxUID, *(dataset[keyword].value for keyword in _LAYOUT))
    scratch.write_bytes(header + _PIXEL_DATA_START + encaps.encapsulate([compressed]) + _PIXEL_DATA_END)
    return sitk.GetArrayFromImage(sitk.ReadImage(str(scratch), imageIO="GDCMImageIO"))


@functools.lru_cache
def _bare_header(syntax: uid.UID, *layout: int) -> bytes:
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.SecondaryCaptureImageStorage, uid.generate_uid()
    dataset.update(dict(zip(_LAYOUT, layout, strict=True)))
    dataset.HighBit, dataset.PhotometricInterpretation = dataset.BitsStored - 1, "MONOCHROME2"
    content = io.BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()
