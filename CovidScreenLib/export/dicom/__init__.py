"""A result as DICOM objects in the source's study. Only the files below this one import highdicom."""

from collections.abc import Callable, Iterable
from pathlib import Path

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.core.installation import require
from CovidScreenLib.core.notices import Notice, Private, Refusal
from CovidScreenLib.scans.scan import Source

SEGMENTATION, MEASUREMENTS, DOCUMENT = "segmentation.dcm", "measurements.dcm", "report.dcm"
MOST_OVERLAY_IMAGES = 60
"""One for each 5 mm of an adult's lungs."""
OVERLAY_IMAGES = tuple(f"overlay-{number:02d}.dcm" for number in range(1, MOST_OVERLAY_IMAGES + 1))
DICOM_FILES = (SEGMENTATION, MEASUREMENTS, DOCUMENT, *OVERLAY_IMAGES)
"""All that may be written. They share one folder, so that `*.dcm` sends them all."""
ALWAYS_WRITTEN = (SEGMENTATION, MEASUREMENTS, OVERLAY_IMAGES[0])
NO_DICOM = "no_dicom"
"""The code of the warning that they could not be made."""


def require_dicom_source(source: Source) -> None:
    if not source.dicom_files:
        raise Refusal(
            "input_not_dicom",
            "DICOM output cannot be made, because the input is not DICOM: its objects "
            "must name the patient, study and images that they belong to. Analyse the original DICOM series.",
        )
    require("dicom", "DICOM output")


def omission_of(write: Callable[[], None], files: Iterable[Path]) -> Notice | None:
    """Runs `write`. If the headers defeat it, removes its `files` and returns the warning."""
    try:
        write()
    except OSError:
        raise
    except Exception as error:  # Archives hold headers that no library expects, and none may cost the analysis.
        for file in files:
            file.unlink(missing_ok=True)
        failure = Notice("failed", "Making them failed: {error}.", error=Private(repr(error), type(error).__name__))
        why = error.notice if isinstance(error, Refusal) else failure
        return Notice(NO_DICOM, "No DICOM objects were written. {why}", why=why)
    return None


def write_dicom(analysis: Analysis, folder: Path, report: Path | None = None, identify: bool = False) -> None:
    """Write the SEG, the structured report, the overlay series and, given the PDF `report`, that as a document.

    Like any DICOM, their headers identify the patient. `identify` is whether the PDF's page does too.
    """
    require_dicom_source(analysis.scan.source)
    from CovidScreenLib.export.dicom.captures import build_overlay_series
    from CovidScreenLib.export.dicom.measurements import build_measurements
    from CovidScreenLib.export.dicom.segmentation import build_segmentation
    from CovidScreenLib.export.dicom.series import NewSeries, build_document, save
    from CovidScreenLib.export.dicom.sources import read_sources

    sources = read_sources(analysis.scan.source)
    segmentation = build_segmentation(analysis, sources)
    objects = {SEGMENTATION: segmentation, MEASUREMENTS: build_measurements(analysis, sources, segmentation)}
    if report:
        objects[DOCUMENT] = build_document(report.read_bytes(), NewSeries.REPORT, sources, identify)
    objects.update(zip(OVERLAY_IMAGES, build_overlay_series(analysis, sources), strict=False))
    # Only now, so that files which name the patient lie unfinished for as short a time as can be.
    for name, dataset in objects.items():
        save(dataset, sources, folder / name)


def write_comparison_document(report: Path, later: Source, identify: bool, path: Path) -> None:
    """The PDF `report` of a follow-up, as a document in the later visit's study."""
    require_dicom_source(later)
    from CovidScreenLib.export.dicom.series import NewSeries, build_document, save
    from CovidScreenLib.export.dicom.sources import read_sources

    sources = read_sources(later)
    document = build_document(report.read_bytes(), NewSeries.COMPARISON, sources, identify)
    save(document, sources, path)
