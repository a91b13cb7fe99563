"""The masks in colour on the CT, as Secondary Capture images of one frame each: the kind that every viewer shows."""

import io
from collections.abc import Mapping

import highdicom as hd
import numpy as np
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.sr.codedict import codes
from pydicom.uid import JPEGBaseline8Bit, SecondaryCaptureImageStorage
from pydicom.valuerep import format_number_as_ds

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.core.masks import PRODUCT
from CovidScreenLib.export.dicom import MOST_OVERLAY_IMAGES
from CovidScreenLib.export.dicom.series import NewSeries, new_series, reference_to
from CovidScreenLib.export.dicom.sources import Sources
from CovidScreenLib.export.overlays import Colour, Overlay, Plane, View, write_on
from CovidScreenLib.scans.scan import Grid

SIDE_PIXELS = 512
JPEG_QUALITY = 90
TEXT_PIXELS, LINE_PIXELS, EDGE_PIXELS = 12, 14, 6
PARALLEL_FROM_COSINE = 0.999


def build_overlay_series(analysis: Analysis, sources: Sources) -> list[Dataset]:
    """From the head."""
    overlay, grid = Overlay.of(analysis), analysis.scan.grid
    shared, (view, _), legend = _shared_header(sources.images[0]), _square_view(grid), _legend(overlay.legend)
    captures = []
    for number, z in enumerate(overlay.stack(MOST_OVERLAY_IMAGES), 1):
        picture = overlay.draw_view(Plane.AXIAL, z, view, legend.size)
        picture.paste(legend, mask=legend)
        if (source_number := analysis.scan.image_number(z)) is not None:
            write_on(picture, (SIDE_PIXELS / 2, EDGE_PIXELS), f"CT image {source_number}", "ma", LINE_PIXELS)
        capture = Dataset(dict(shared.items()))  # The elements are shared, so each is replaced and never changed.
        capture.file_meta = FileMetaDataset()
        capture.file_meta.TransferSyntaxUID = JPEGBaseline8Bit
        capture.add_new("SOPInstanceUID", "UI", hd.UID())
        capture.add_new("InstanceNumber", "IS", number)
        _store_pixels(capture, picture)
        _place(capture, grid, z)
        if source := _source_of(grid, z, sources):
            capture.SourceImageSequence = [source]
        captures.append(capture)
    return captures


def _shared_header(source: Dataset) -> Dataset:
    """highdicom's own `SCImage` encodes JPEG at a fixed quality, at which thin outlines lose their colour."""
    capture = hd.SOPClass(
        study_instance_uid=source.StudyInstanceUID,
        sop_class_uid=SecondaryCaptureImageStorage,
        modality="OT",
        transfer_syntax_uid=JPEGBaseline8Bit,
        **new_series(NewSeries.OVERLAY),
    )
    capture.copy_patient_and_study_information(source)
    capture.FrameOfReferenceUID = source.FrameOfReferenceUID
    capture.PositionReferenceIndicator = source.PositionReferenceIndicator
    capture.BodyPartExamined = "CHEST"
    capture.ConversionType = "WSD"  # Made on a workstation.
    capture.ImageType = ["DERIVED", "SECONDARY"]
    capture.DerivationDescription = "The CT in a lung window, with lungs outlined and opacities tinted"
    capture.BurnedInAnnotation = "NO"  # It asks only about text that identifies the patient.
    return capture


def _square_view(grid: Grid) -> tuple[View, float]:
    """The square around a whole slice, in its voxels, and the size of a pixel that divides it."""
    size, spacing = np.array(grid.size[:2]), np.array(grid.spacing[:2])
    side_mm = (size * spacing).max()
    (left, top), (right, bottom) = (size - side_mm / spacing) / 2, (size + side_mm / spacing) / 2
    return (left, top, right, bottom), float(side_mm / SIDE_PIXELS)


def _legend(colours: Mapping[str, Colour]) -> Image.Image:
    picture = Image.new("RGBA", (SIDE_PIXELS, SIDE_PIXELS))
    far = SIDE_PIXELS - EDGE_PIXELS
    for line, (name, colour) in enumerate(reversed(list(colours.items()))):
        write_on(picture, (EDGE_PIXELS, far - line * LINE_PIXELS), name, "ld", TEXT_PIXELS, colour)
    write_on(picture, (far, far), f"{PRODUCT}: research use, not for diagnosis", "rd", TEXT_PIXELS)
    return picture


def _store_pixels(capture: Dataset, picture: Image.Image) -> None:
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=JPEG_QUALITY, subsampling="4:2:2")
    capture.Columns, capture.Rows = picture.size
    capture.SamplesPerPixel, capture.PhotometricInterpretation, capture.PlanarConfiguration = 3, "YBR_FULL_422", 0
    capture.BitsAllocated, capture.BitsStored, capture.HighBit, capture.PixelRepresentation = 8, 8, 7, 0
    capture.LossyImageCompression, capture.LossyImageCompressionMethod = "01", "ISO_10918_1"
    capture.LossyImageCompressionRatio = f"{3 * picture.width * picture.height / stream.tell():.1f}"
    capture.add_new("PixelData", "OB", encapsulate([stream.getvalue()]))


def _place(capture: Dataset, grid: Grid, z: int) -> None:
    """With its position, a viewer can scroll the overlay together with the CT."""
    (left, top, _, _), pixel_mm = _square_view(grid)
    # A view's corner is its first pixel's edge, and a position is a pixel's centre.
    x, y = np.array([left, top]) + pixel_mm / 2 / np.array(grid.spacing[:2]) - 0.5
    for keyword, numbers in (
        ("ImagePositionPatient", grid.position(np.array([z, y, x]))),
        ("ImageOrientationPatient", grid.axes.T[:2].ravel()),
        ("PixelSpacing", [pixel_mm] * 2),
    ):
        capture.add_new(keyword, "DS", [format_number_as_ds(float(number)) for number in numbers])
    capture.PatientOrientation = ["L", "P"]
    capture.SliceThickness = None


def _source_of(grid: Grid, z: int, sources: Sources) -> Dataset | None:
    """None where the source is coronal or sagittal, so that no one image holds the slice."""
    normal, images, planes = grid.axes[:, 2], sources.images, sources.planes
    if abs(planes[0].axes[:, 2] @ normal) < PARALLEL_FROM_COSINE:
        return None
    distances = (np.array([plane.origin for plane in planes]) - grid.position(np.array([z, 0, 0]))) @ normal
    nearest, is_multi_frame = int(np.abs(distances).argmin()), len(images) < len(planes)
    reference = reference_to(images[0 if is_multi_frame else nearest])
    if is_multi_frame:
        reference.ReferencedFrameNumber = nearest + 1
    purpose = codes.DCM.SourceImageForImageProcessingOperation
    reference.PurposeOfReferenceCodeSequence = [hd.sr.CodedConcept.from_code(purpose)]
    return reference
