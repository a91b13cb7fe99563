"""What each DICOM file says of its slices and of how it stores them. No pixel is read here."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pydicom
from pydicom import uid
from pydicom.datadict import tag_for_keyword
from pydicom.dataset import Dataset
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from CovidScreenLib.scans.archives import StoredFile
from CovidScreenLib.scans.dicom.content import Content, content_of, names_a_projection
from CovidScreenLib.scans.file_kinds import DICOM_START_BYTES, begins_like_dicom, is_blank_dicom
from CovidScreenLib.scans.volume import LEAST_AXES_DETERMINANT

_KEYWORDS = """
    AcquisitionNumber BitsAllocated Columns ConvolutionKernel ImageOrientationPatient ImagePositionPatient ImageType
    InstanceNumber LossyImageCompression Modality NumberOfFrames PatientID PatientName PerFrameFunctionalGroupsSequence
    PixelSpacing RescaleIntercept RescaleSlope Rows SOPClassUID SamplesPerPixel SeriesDescription SeriesInstanceUID
    SeriesNumber SharedFunctionalGroupsSequence SliceThickness StudyInstanceUID TemporalPositionIdentifier
    BitsStored PixelPaddingValue PixelRepresentation StackID AcquisitionTime RescaleType TemporalPositionIndex
    AccessionNumber PatientBirthDate DerivationDescription PatientAge VolumeBasedCalculationTechnique
"""
_TAGS = {keyword: tag_for_keyword(keyword) or 0 for keyword in _KEYWORDS.split()}
_CT_CLASSES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
_ALWAYS_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_MAY_NAME_A_PROJECTION = ("ImageType", "SeriesDescription", "DerivationDescription", "VolumeBasedCalculationTechnique")
MOST_FRAMES_LISTED = 100_000
"""A damaged count of frames must not cost memory before the size is checked."""
SHORTEST_IDENTIFIER = 4
"""Shorter ones are counters, which every model number and kernel would seem to hold."""


class PixelLayout(NamedTuple):
    """How pixels are stored, under pydicom's names."""

    rows: int
    columns: int
    samples_per_pixel: int
    bits_allocated: int
    bits_stored: int
    pixel_representation: int


@dataclass(frozen=True)
class Storage:
    """What is needed to read a file's pixels without parsing its header again."""

    syntax: UID
    offset: int
    layout: PixelLayout
    frame_count: int
    padding: int | None


def _storage_of(dataset: Dataset, offset: int) -> Storage:
    assumed = ImplicitVRLittleEndian if dataset.original_encoding[0] else ExplicitVRLittleEndian
    bits = int(dataset.get("BitsAllocated", 16))
    layout = PixelLayout(
        int(dataset.Rows),
        int(dataset.Columns),
        int(dataset.get("SamplesPerPixel", 1)),
        bits,
        int(dataset.get("BitsStored", bits)),
        int(dataset.get("PixelRepresentation", 0)),
    )
    padding = dataset.get("PixelPaddingValue")
    return Storage(
        UID(dataset.file_meta.get("TransferSyntaxUID") or assumed),
        offset,
        layout,
        frame_count=max(int(dataset.get("NumberOfFrames") or 1), 1),
        padding=padding if isinstance(padding, int) else None,
    )


@dataclass(frozen=True)
class Header:
    """What the slices of one volume have in common."""

    patient: tuple[str, str]
    study_uid: str
    series_uid: str
    number: str
    modality: str
    content: Content
    is_picture: bool
    is_scout: bool


class SliceOrder(NamedTuple):
    """Sorts slices as they were made."""

    acquisition_number: float
    time: str
    instance_number: float
    frame_index: int


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice: a whole file, or one frame of a multi-frame file."""

    file: StoredFile
    index: int
    storage: Storage
    header: Header
    description: str
    image_type: tuple[str, ...]
    acquisition: tuple[str, ...]
    """Tells apart the scans that share a series."""
    settings: tuple[str, ...]
    """The kernel and thickness."""
    order: SliceOrder
    is_lossy: bool
    is_projection: bool
    stated_age: str
    position: tuple[float, ...] | None
    orientation: tuple[float, ...] | None
    pixel_mm: tuple[float, ...] | None
    """x first."""
    thickness: float | None
    slope: float
    intercept: float

    @property
    def size(self) -> tuple[int, int]:
        return self.storage.layout.columns, self.storage.layout.rows

    @property
    def reconstruction(self) -> tuple[object, ...]:
        """Tells apart the ways in which one scan was made into images."""
        return self.settings, self.image_type, self.size


@dataclass(frozen=True)
class DamagedFile:
    """A file that may have been a slice."""

    name: str
    series_uid: str = ""
    """As much of it as could be read."""


def read_frames(file: StoredFile) -> list[Frame] | DamagedFile:
    """No frames for what is not DICOM, nor for reports, plans and other objects without an image."""
    name = file.path.name
    with file.open() as stream:
        start = stream.read(DICOM_START_BYTES)
        if not begins_like_dicom(file.path, start):
            return DamagedFile(name) if is_blank_dicom(file.path, start) else []
        stream.seek(0)
        try:
            dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True, specific_tags=list(_TAGS.values()))
            meta, offset = dataset.file_meta, stream.tell()
            stopped_at_pixels = stream.read(1) or meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian
            if stopped_at_pixels and "Rows" in dataset and "Columns" in dataset:
                return _frames(file, dataset, _storage_of(dataset, offset))
            kind = _text(dataset, "SOPClassUID") or str(meta.get("MediaStorageSOPClassUID") or "")
            is_ct = any(whole.startswith(kind) for whole in _CT_CLASSES)
            return DamagedFile(name, _text(dataset, "SeriesInstanceUID")) if is_ct else []
        except Exception:  # pydicom meets damage with a dozen kinds of error
            return DamagedFile(name)


def _frames(file: StoredFile, dataset: Dataset, storage: Storage) -> list[Frame]:
    shared = (dataset.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
    each = dataset.get("PerFrameFunctionalGroupsSequence") or [Dataset()] * min(storage.frame_count, MOST_FRAMES_LISTED)

    def group(own: Dataset, sequence: str) -> Dataset:
        return (own.get(sequence) or shared.get(sequence) or [dataset])[0] if own or shared else dataset

    image_type = tuple(_text(dataset, "ImageType").upper().split("\\"))
    rescale_type = _text(group(each[0], "PixelValueTransformationSequence"), "RescaleType")
    header = Header(
        patient=(_text(dataset, "PatientID"), str(dataset.get("PatientName") or "").upper().rstrip("^")),
        study_uid=_text(dataset, "StudyInstanceUID"),
        series_uid=_text(dataset, "SeriesInstanceUID"),
        number=_text(dataset, "SeriesNumber"),
        modality=_text(dataset, "Modality").upper(),
        content=content_of(
            _text(dataset, "SOPClassUID"), image_type, rescale_type, _text(dataset, "SeriesDescription")
        ),
        is_picture=storage.layout.samples_per_pixel != 1 or storage.layout.bits_allocated <= 8,
        is_scout="LOCALIZER" in image_type,
    )
    description = _description(dataset)
    is_projection = any(names_a_projection(_text(dataset, keyword)) for keyword in _MAY_NAME_A_PROJECTION)
    acquisition = (_text(dataset, "AcquisitionNumber"), _text(dataset, "TemporalPositionIdentifier"))
    settings = (_text(dataset, "ConvolutionKernel"), _text(dataset, "SliceThickness"))
    acquisition_number, instance_number = _number(dataset, "AcquisitionNumber"), _number(dataset, "InstanceNumber")

    def frame(index: int, own: Dataset) -> Frame:
        measures, rescale = group(own, "PixelMeasuresSequence"), group(own, "PixelValueTransformationSequence")
        pixel_mm = _numbers(measures, "PixelSpacing", 2)
        content = group(own, "FrameContentSequence")
        return Frame(
            file=file,
            index=index,
            storage=storage,
            header=header,
            description=description,
            image_type=image_type,
            acquisition=(*acquisition, _text(content, "StackID"), _text(content, "TemporalPositionIndex")),
            settings=settings,
            order=SliceOrder(acquisition_number or 0, _text(dataset, "AcquisitionTime"), instance_number or 0, index),
            is_lossy=_text(dataset, "LossyImageCompression") == "01" or storage.syntax in _ALWAYS_LOSSY,
            is_projection=is_projection,
            stated_age=_text(dataset, "PatientAge"),
            position=_numbers(group(own, "PlanePositionSequence"), "ImagePositionPatient", 3),
            orientation=_orientation(group(own, "PlaneOrientationSequence")),
            pixel_mm=pixel_mm[::-1] if pixel_mm and min(pixel_mm) > 0 else None,
            thickness=abs(_number(measures, "SliceThickness") or 0) or None,
            slope=_number(rescale, "RescaleSlope") or 1,
            intercept=_number(rescale, "RescaleIntercept") or 0,
        )

    return [frame(index, own) for index, own in enumerate(each)]


def _description(dataset: Dataset) -> str:
    """The series' description, unless it names the patient."""
    description = " ".join(str(dataset.get("SeriesDescription") or "").split())
    names = [*re.findall(r"[^\W\d_]{2,}", str(dataset.get("PatientName") or "")), _text(dataset, "PatientID")]
    numbers = _text(dataset, "AccessionNumber"), _text(dataset, "PatientBirthDate")
    names += [number for number in numbers if len(number) >= SHORTEST_IDENTIFIER]
    words = (rf"(?<![a-z0-9]){re.escape(name)}(?![a-z])" for name in names if name)
    return "" if any(re.search(word, description, re.IGNORECASE) for word in words) else description


def _orientation(dataset: Dataset) -> tuple[float, ...] | None:
    cosines = _numbers(dataset, "ImageOrientationPatient", 6)
    if cosines is None:
        return None
    axes = np.reshape(cosines, (2, 3))
    return cosines if np.linalg.det(axes @ axes.T) > LEAST_AXES_DETERMINANT else None


def _text(dataset: Dataset, keyword: str) -> str:
    """An element's bytes. pydicom's conversion takes several times as long, and rejects decimal commas."""
    element = dataset.get_item(_TAGS[keyword], keep_deferred=True)
    value = element.value if element is not None else None
    return (value.decode("latin-1") if isinstance(value, bytes) else str(value or "")).strip("\0 ")


def _numbers(dataset: Dataset, keyword: str, count: int) -> tuple[float, ...] | None:
    try:
        numbers = tuple(map(float, _text(dataset, keyword).replace(",", ".").split("\\")))
    except ValueError:
        return None
    return numbers if len(numbers) == count and all(abs(number) < 1e12 for number in numbers) else None


def _number(dataset: Dataset, keyword: str) -> float | None:
    return (_numbers(dataset, keyword, 1) or (None,))[0]
