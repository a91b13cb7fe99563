"""Compare two result folders of one patient."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from CovidScreenLib.core.formats import write_json
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.export.dicom import omission_of, require_dicom_source, write_comparison_document
from CovidScreenLib.export.mask_files import write_compressed
from CovidScreenLib.export.tables import write_table
from CovidScreenLib.follow_up.changes import RegionChange
from CovidScreenLib.follow_up.comparison import Comparison, compare_visits
from CovidScreenLib.follow_up.visit import Visit, read_visit
from CovidScreenLib.scans.scan import Scan
from CovidScreenLib.storage.folder import OutputFolder, holding
from CovidScreenLib.storage.stored import StoredResult, scan_of

FORMAT = 3
CHANGE_MAP, TABLE, REPORT, COMPARISON = "change.nii.gz", "comparison.csv", "comparison.pdf", "comparison.json"
DOCUMENT = "comparison.dcm"
COMPARISON_FILES = (CHANGE_MAP, TABLE, REPORT, DOCUMENT, COMPARISON)


def compare(
    earlier: str | Path,
    later: str | Path,
    out: str | Path,
    progress: Progress = silent,
    *,
    scans: Sequence[str | Path | Scan | None] | None = None,
    identify: bool = False,
    dicom: bool = False,
    ignore_dates: bool = False,
    overwrite: bool = False,
) -> Comparison:
    """Write the change between two result folders to `out`. `comparison.json` comes last, once the rest is whole.

    `scans` are the earlier and the later CT, where the results no longer find them. If the headers allow no DICOM
    object, the rest is written and the last warning says why.
    """
    from CovidScreenLib.follow_up.report import write_comparison_report

    folder = OutputFolder(Path(out), COMPARISON_FILES, overwrite, is_ours=holding(COMPARISON))
    folder.check()
    progress(0, "Reading the results and their scans")
    earlier_scan, later_scan = scans or (None, None)
    first = _visit(Path(earlier), earlier_scan, needs_scan=identify, with_lobes=False)
    second = _visit(Path(later), later_scan, needs_scan=identify or dicom, with_lobes=True)
    archived = second.scan.source if dicom and second.scan else None
    if archived:
        require_dicom_source(archived)
    comparison, registration = compare_visits(first, second, portion(progress, 0.4, 0.9), ignore_dates)
    progress(0.9, "Writing the comparison")
    with folder.writing() as staging:
        write_compressed(comparison.change_map, staging / CHANGE_MAP)
        write_table(staging / TABLE, list(RegionChange.__annotations__), [*comparison.regions, *comparison.lobes])
        write_comparison_report(comparison, first, second, registration, staging / REPORT, identify)
        if archived:
            write = partial(write_comparison_document, staging / REPORT, archived, identify, staging / DOCUMENT)
            if omission := omission_of(write, [staging / DOCUMENT]):
                comparison.warnings.append(omission)
        write_json(
            staging / COMPARISON, FORMAT, {key: own for key, own in vars(comparison).items() if key != "change_map"}
        )
    progress(1, "Done")
    return comparison


def _visit(folder: Path, scan: str | Path | Scan | None, needs_scan: bool, with_lobes: bool) -> Visit:
    stored = StoredResult(folder)
    visit = read_visit(stored.source, with_lobes)
    if scan is None:
        scan = scan_of(folder)
    elif not isinstance(scan, Scan):
        scan = stored.scan_among([Path(scan)])
    if scan is None and needs_scan:
        raise Refusal(
            "scan_not_found",
            "The scan of {folder} cannot be found, and only its headers name the patient and the study.",
            shell="Give both scans with --scans EARLIER LATER.",
            folder=folder,
        )
    return replace(visit, scan=scan)
