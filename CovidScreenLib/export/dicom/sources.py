"""The headers of the analysed images, in the form that highdicom asks for."""

import re
import warnings
from dataclasses import dataclass, replace

import pydicom
from pydicom import config, uid
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, DA, format_number_as_ds, validate_value

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.scans.archives import StoredFile, reopened
from CovidScreenLib.scans.dicom.headers import DamagedFile, Frame, read_frames
from CovidScreenLib.scans.dicom.series import Series
from CovidScreenLib.scans.scan import Grid, Source
from CovidScreenLib.scans.stacking import stack
from CovidScreenLib.scans.volume import refusing_unreadable

_REFERENCES = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
_MAY_BE_EMPTY = """
    PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime StudyID AccessionNumber
    ReferringPhysicianName PositionReferenceIndicator
"""
_PATIENT_AND_STUDY_GROUPS = (0x0008, 0x0010, 0x0012, 0x0032, 0x0038)
_STRICT_KINDS = ("AS", "CS", "DA", "DS", "DT", "IS", "TM")
"""Value representations that have a fixed form. Any text is a valid name or ID."""
_UID = re.compile(r"[0-9]+(\.[0-9]+)+")


@dataclass(frozen=True)
class Sources:
    images: list[Dataset]
    """One for each file, without its pixels."""
    planes: list[Grid]
    """Of each of their frames, in order."""
    undeclared_text: list[DataElement]
    """The patient's and the study's text that is not ASCII, where the source names no character set."""


def read_sources(source: Source) -> Sources:
    images, frames = [], []
    with refusing_unreadable("The DICOM series"), reopened(source.dicom_files) as files:
        for file in files:
            own_frames, image = _read_image(file)
            frames += own_frames
            images.append(image)
    volume = Series.sorted(frames)
    _require_one_volume(volume, source.series_uid, len(images))
    undeclared_text = _undeclared_text(images[0])
    _mend_placeholders(images)
    planes = [replace(volume.plane, origin=tuple(origin)) for origin in Series(frames).origins.tolist()]
    spacing = format_number_as_ds(stack(volume.plane, volume.origins).grid.spacing[2])
    for image, plane in zip(images, planes, strict=False):
        measures = _share_geometry(image) if "PerFrameFunctionalGroupsSequence" in image else _restated(image, plane)
        # Without it, dcmqi and so Slicer take the slices' thickness for their distance.
        measures.add_new("SpacingBetweenSlices", "DS", spacing)
    return Sources(images, planes, undeclared_text)


def _undeclared_text(image: Dataset) -> list[DataElement]:
    """As Latin-1, which pydicom writes back byte for byte. The bytes may be GBK or anything else."""
    if image.get("SpecificCharacterSet") not in (None, "", "ISO_IR 6"):
        return []
    return [
        DataElement(raw.tag, dictionary_VR(raw.tag), raw.value.decode("latin-1"), validation_mode=config.IGNORE)
        for raw in image.elements()
        if _is_copied(raw.tag) and dictionary_VR(raw.tag) in CUSTOMIZABLE_CHARSET_VR
        if isinstance(raw.value, bytes) and not raw.value.isascii()
    ]


def _is_copied(tag: BaseTag) -> bool:
    return tag.group in _PATIENT_AND_STUDY_GROUPS and dictionary_has_tag(tag)


def _read_image(file: StoredFile) -> tuple[list[Frame], Dataset]:
    frames = read_frames(file)
    if isinstance(frames, DamagedFile) or not frames:
        raise cannot_be_made("a slice has changed since it was analysed")
    if not all(frame.position and frame.orientation and frame.pixel_mm for frame in frames):
        raise cannot_be_made("a slice has no position, orientation or pixel spacing")
    with file.open() as stream:
        return frames, pydicom.dcmread(stream, stop_before_pixels=True, force=True)


def _require_one_volume(volume: Series, analysed_uid: str | None, file_count: int) -> None:
    if (analysed_uid or "") not in volume.uids:
        raise cannot_be_made("the series has changed since it was analysed")
    if len(volume.uids) > 1:
        raise cannot_be_made("the slices have different Series Instance UIDs, and a report refers to one series")
    if 1 < file_count < len(volume.frames):
        raise cannot_be_made("the series is split over several multi-frame files")
    if len(volume.by_position) < len(volume.frames):
        raise cannot_be_made("the multi-frame file also holds another volume")
    if not volume.has_one_field:
        raise cannot_be_made("the field of view changes within the series, and a segmentation has one pixel size")


def _share_geometry(image: Dataset) -> Dataset:
    """The pixel measures. Some scanners repeat in every frame what highdicom looks for among the shared groups."""
    image.SharedFunctionalGroupsSequence = image.get("SharedFunctionalGroupsSequence") or [Dataset()]
    shared, first = image.SharedFunctionalGroupsSequence[0], image.PerFrameFunctionalGroupsSequence[0]
    for keyword in ("PlaneOrientationSequence", "PixelMeasuresSequence"):
        if keyword in first:
            shared[keyword] = first[keyword]
    return shared.get("PixelMeasuresSequence", [image])[0]


def _restated(image: Dataset, plane: Grid) -> Dataset:
    """With its geometry as it was analysed: valid decimal strings, and perpendicular axes that every slice shares."""
    for keyword, numbers in (
        ("ImagePositionPatient", plane.origin),
        ("ImageOrientationPatient", plane.axes.T[:2].ravel().tolist()),
        ("PixelSpacing", plane.spacing[1::-1]),
        ("SliceThickness", plane.spacing[2:]),
    ):
        image.add_new(keyword, "DS", [format_number_as_ds(number) for number in numbers])
    return image


def cannot_be_made(reason: str) -> Refusal:
    return Refusal("unfit_for_dicom", "DICOM output cannot be made: {reason}.", reason=reason)


def _mend_placeholders(images: list[Dataset]) -> None:
    """Refuses if the images cannot be referred to. No UID of theirs is made up, since it would lead nowhere."""
    with warnings.catch_warnings(action="ignore"):  # pydicom warns of each value that is about to be removed.
        for image in images:
            _require_references(image)
        _empty_placeholders(images[0])  # The patient and study are copied from this one alone.
        frames_of_reference = {str(image.get("FrameOfReferenceUID") or "") for image in images}
    if len({image.SOPInstanceUID for image in images}) < len(images):
        raise cannot_be_made("several slices share one SOP Instance UID")
    if len({image.StudyInstanceUID for image in images}) > 1:
        raise cannot_be_made("the slices have different Study Instance UIDs")
    if len(frames_of_reference) > 1 or not _UID.fullmatch(frames_of_reference.pop()):
        # This one names only a coordinate system. The segmentation is tied to its images pixel for pixel in any case.
        own = uid.generate_uid(entropy_srcs=[images[0].SeriesInstanceUID, "frame of reference"])
        for image in images:
            image.add_new("FrameOfReferenceUID", "UI", own)


def _require_references(image: Dataset) -> None:
    for keyword in _REFERENCES:
        value = str(image.get(keyword) or image.file_meta.get(f"MediaStorage{keyword}") or "")
        if not _UID.fullmatch(value) or len(value) > 64:
            raise cannot_be_made(f"the images have no {'valid ' if value else ''}{keyword}, by which to refer to them")
        image.add_new(keyword, "UI", value)
    if "Image Storage" not in image.SOPClassUID.name:
        raise cannot_be_made(f"the images' SOPClassUID, {image.SOPClassUID}, is not that of any kind of image")


def _empty_placeholders(image: Dataset) -> None:
    for tag in list(image.keys()):
        if _is_copied(tag) and dictionary_VR(tag) in _STRICT_KINDS and not _is_valid(image, tag):
            del image[tag]
    if image.get("PatientSex") not in ("M", "F", "O"):
        image.PatientSex = ""
    for keyword in _MAY_BE_EMPTY.split():
        # Anonymisers delete these. Setting them as text also frees them from the source's character set.
        setattr(image, keyword, str(image.get(keyword) or ""))
    for tag in filter(_is_copied, list(image.keys())):
        if dictionary_VR(tag) == "SQ":  # pydicom decodes a sequence only once it is read, and else keeps its bytes.
            for item in image[tag].value:
                list(item.iterall())


def _is_valid(image: Dataset, tag: BaseTag) -> bool:
    try:
        element = image[tag]
        values = element.value if isinstance(element.value, MultiValue) else [element.value]
        for text in [str(value) for value in values if value not in (None, "")]:
            validate_value(element.VR, text, config.RAISE)
            if element.VR == "DA":
                DA(text)
    except ValueError:
        return False
    return True
