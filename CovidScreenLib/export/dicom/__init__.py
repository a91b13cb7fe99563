"""A result as DICOM objects in the source's study."""

from pathlib import Path

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.core.installation import require
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.scans.scan import Source

UTF_8 = "ISO_IR 192"


def require_dicom_source(source: Source) -> None:
    if not source.dicom_files:
        raise Refusal(
            "DICOM output cannot be made, because the input is not DICOM: a segmentation and a structured report "
            "must name the patient, study and images that they belong to. Analyse the original DICOM series."
        )
    require("dicom", "DICOM output")


def write_dicom(analysis: Analysis, folder: Path, report: Path | None = None, identify: bool = False) -> None:
    """Write the SEG, the structured report, the overlay series and, given the PDF `report`, that as a document.

    Like any DICOM, their headers identify the patient. `identify` is whether the PDF's page does too.
    """
    require_dicom_source(analysis.scan.source)
    from CovidScreenLib.export.dicom.captures import build_overlay_series
    from CovidScreenLib.export.dicom.measurements import build_measurements
    from CovidScreenLib.export.dicom.segmentation import build_segmentation
    from CovidScreenLib.export.dicom.series import build_document
    from CovidScreenLib.export.dicom.sources import read_sources

    images, planes = read_sources(analysis.scan.source)
    try:
        segmentation = build_segmentation(analysis, images, planes)
        objects = {SEGMENTATION: segmentation, MEASUREMENTS: build_measurements(analysis, images, segmentation)}
        if report:
            objects[DOCUMENT] = build_document(report.read_bytes(), images, identify)
        objects.update(zip(OVERLAY_IMAGES, build_overlay_series(analysis, images, planes), strict=False))
    except (ValueError, AttributeError, KeyError, TypeError) as error:
        raise Refusal(f"DICOM output cannot be made from this series' headers: {error}") from error
    # Only now, so that files which name the patient lie unfinished for as short a time as can be.
    for name, dataset in objects.items():
        list(dataset.iterall())  # pydicom decodes a copied sequence only once it is read, and else keeps its bytes.
        dataset.SpecificCharacterSet = UTF_8
        dataset.save_as(folder / name, enforce_file_format=True)


SEGMENTATION, MEASUREMENTS, DOCUMENT = "segmentation.dcm", "measurements.dcm", "report.dcm"
MOST_OVERLAY_IMAGES = 60
"""One for each 5 mm of an adult's lungs."""
OVERLAY_IMAGES = tuple(f"overlay-{number:02d}.dcm" for number in range(1, MOST_OVERLAY_IMAGES + 1))
DICOM_FILES = (SEGMENTATION, MEASUREMENTS, DOCUMENT, *OVERLAY_IMAGES)
"""All that may be written."""
ALWAYS_WRITTEN = (SEGMENTATION, MEASUREMENTS, OVERLAY_IMAGES[0])
