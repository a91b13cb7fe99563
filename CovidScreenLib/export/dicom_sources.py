"""The headers of the analysed images, in the form that highdicom asks for."""

from pathlib import Path

import pydicom
from pydicom.dataset import Dataset
from pydicom.valuerep import format_number_as_ds

from CovidScreenLib.errors import Refusal
from CovidScreenLib.scans.dicom_headers import Damaged, Frame, read_frames
from CovidScreenLib.scans.scan import Source
from CovidScreenLib.scans.volume_files import refusing_unreadable

_REQUIRED = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID", "FrameOfReferenceUID")
_MAY_BE_EMPTY = """
    PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime StudyID AccessionNumber
    ReferringPhysicianName PositionReferenceIndicator
"""


def read_sources(source: Source) -> tuple[list[Dataset], list[Frame]]:
    """A dataset for each file, and the frames of them all, in order."""
    images, frames = [], []
    for path in source.dicom_files:
        with refusing_unreadable(path.name):
            found = read_frames(path)
            if isinstance(found, Damaged) or not found or found[0].header.series_uid != (source.series_uid or ""):
                raise Refusal(f"DICOM output cannot be made: {path.name} has changed since it was analysed.")
            images.append(_read_image(path, found))
        frames += found
    if len({image.SOPInstanceUID for image in images}) < len(images):
        raise Refusal("DICOM output cannot be made: several slices share one SOP Instance UID.")
    if 1 < len(images) < len(frames):
        raise Refusal("DICOM output cannot be made for a series that is split over several multi-frame files.")
    return images, frames


def _read_image(path: Path, frames: list[Frame]) -> Dataset:
    image = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    lacking = [keyword for keyword in _REQUIRED if not image.get(keyword)]
    if not all(frame.position and frame.orientation and frame.pixel_mm for frame in frames):
        lacking.append("position, orientation or pixel spacing")
    if lacking:
        raise Refusal(f"DICOM output cannot be made: {path.name} has no {' and no '.join(lacking)}.")
    for keyword in _MAY_BE_EMPTY.split():
        # Anonymisers delete these. Setting them as text also frees them from the source's character set.
        setattr(image, keyword, str(image.get(keyword) or ""))
    if "PerFrameFunctionalGroupsSequence" in image:
        _share_geometry(image)
    else:
        _restate_geometry(image, frames[0])
    return image


def _share_geometry(image: Dataset) -> None:
    """Some scanners repeat in every frame what highdicom looks for among the shared groups."""
    image.SharedFunctionalGroupsSequence = image.get("SharedFunctionalGroupsSequence") or [Dataset()]
    first = image.PerFrameFunctionalGroupsSequence[0]
    for keyword in ("PlaneOrientationSequence", "PixelMeasuresSequence"):
        if keyword in first:
            image.SharedFunctionalGroupsSequence[0][keyword] = first[keyword]


def _restate_geometry(image: Dataset, frame: Frame) -> None:
    """As valid decimal strings, which a source with decimal commas or too many digits lacks."""
    for keyword, numbers in (
        ("ImagePositionPatient", frame.position),
        ("ImageOrientationPatient", frame.orientation),
        ("PixelSpacing", frame.pixel_mm and frame.pixel_mm[::-1]),
        ("SliceThickness", (frame.thickness or 1.0,)),
    ):
        image.add_new(keyword, "DS", [format_number_as_ds(number) for number in numbers or ()])
    image.pop("SpacingBetweenSlices", None)
