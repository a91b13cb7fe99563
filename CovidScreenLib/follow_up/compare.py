"""Two result folders of one patient to a `Comparison`, and to its files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from CovidScreenLib.analysis.assessment import assessed
from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.impression import SIDES
from CovidScreenLib.core.formats import write_json
from CovidScreenLib.core.notices import Notice, Refusal
from CovidScreenLib.core.progress import Progress, portion, silent
from CovidScreenLib.export.dicom import omission_of, require_dicom_source, write_comparison_document
from CovidScreenLib.export.mask_files import write_compressed
from CovidScreenLib.export.tables import write_table
from CovidScreenLib.export.wording import volume_in_words
from CovidScreenLib.follow_up.changes import RegionChange, Trend, measure_changes, measure_lobe_changes
from CovidScreenLib.follow_up.legend import NOT_CHECKED
from CovidScreenLib.follow_up.registration import Registration, register
from CovidScreenLib.follow_up.visit import Visit, cautions, check_identity, days_between, days_in_words, read_visit
from CovidScreenLib.scans.scan import Scan, reoriented
from CovidScreenLib.storage.folder import OutputFolder, holding
from CovidScreenLib.storage.stored import StoredResult, scan_of

LEAST_LUNG_DICE = 0.9
"""Registered lungs of one patient reach 0.96 in the benchmark and in a real pair. A missing lung gives about 0.7."""
ORDER_UNKNOWN = Notice(
    "order_not_checked", "The results do not say which visit came first, so their order is as given."
)
_OF_A_VISIT = (
    *("grade", "impression", "involvement_percent", "lung_volume_ml", "severity_score", "effusion_ml"),
    *("methods", "models", "edited", "source", "version"),
)

FORMAT = 3
CHANGE_MAP, TABLE, REPORT, COMPARISON = "change.nii.gz", "comparison.csv", "comparison.pdf", "comparison.json"
DOCUMENT = "comparison.dcm"
COMPARISON_FILES = (CHANGE_MAP, TABLE, REPORT, DOCUMENT, COMPARISON)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each field but `change_map` is the key of that name in `comparison.json`."""

    summary: str
    interval_days: int | None
    """None unless both sources are DICOM that names the patient and the day."""
    change_points: dict[str, float]
    """Later minus earlier involvement, by right, left and total, as is `trend`."""
    trend: dict[str, Trend]
    opacity_ml: dict[str, float]
    """By new, persisting and resolved."""
    warnings: list[Notice]
    identity_checked: bool
    """Whether both sources name one patient. If not, a warning says so."""
    regions: list[RegionChange]
    lobes: list[RegionChange]
    lung_dice: float
    """The overlap of the lungs once registered."""
    earlier: dict[str, Any]
    later: dict[str, Any]
    change_map: sitk.Image
    """`Change` labels on the later visit's input grid."""


def compare_visits(
    earlier: Visit, later: Visit, progress: Progress = silent, ignore_dates: bool = False
) -> tuple[Comparison, Registration]:
    before, after = earlier.findings, later.findings
    identity_checked = check_identity(before, after)
    days = days_between(before, after) if identity_checked and not ignore_dates else None
    progress(0, "Registering the lungs")
    registration = register(earlier, later)
    progress(0.8, "Measuring the change")
    obstacles = _obstacles(before, after, registration.lung_dice)
    unchecked = [*([] if identity_checked else [NOT_CHECKED]), *([ORDER_UNKNOWN] if days is None else [])]
    regions = measure_changes(before, later, registration.change_map, comparable=not obstacles)
    whole = {row["lung"]: row for row in regions if row["region"] == "whole"}
    total = whole["total"]
    voxels, _ = reoriented(registration.change_map, later.grid, later.input_grid.axes)
    comparison = Comparison(
        summary=" ".join(_summary(whole, before, after, days)),
        interval_days=days,
        change_points={lung: row["change_points"] for lung, row in whole.items()},
        trend={lung: row["trend"] for lung, row in whole.items()},
        opacity_ml={"new": total["new_ml"], "persisting": total["persisting_ml"], "resolved": total["resolved_ml"]},
        warnings=[*obstacles, *unchecked, *cautions(before, after)],
        identity_checked=identity_checked,
        regions=regions,
        lobes=measure_lobe_changes(before, later, registration.change_map, comparable=not obstacles),
        lung_dice=round(registration.lung_dice, 3),
        earlier={key: getattr(before, key) for key in _OF_A_VISIT},
        later={key: getattr(after, key) for key in _OF_A_VISIT},
        change_map=later.input_grid.image(np.ascontiguousarray(voxels)),
    )
    return comparison, registration


def _obstacles(earlier: Findings, later: Findings, dice: float) -> list[Notice]:
    """Reasons to give no verdict at all. A reader's grade does not make the figures of part of a chest whole."""
    not_graded = "The {visit} visit was not graded, so the visits may not show the same lung. {why}"
    obstacles = [
        Notice("visit_not_graded", not_graded, visit=name, why=assessed(visit, None).not_graded_because)
        for name, visit in (("earlier", earlier), ("later", later))
        if visit.measured_grade is None
    ]
    if dice < LEAST_LUNG_DICE:
        sentence = (
            "The lungs do not match after registration (Dice {dice:.2f}). "
            "Check that both scans are of one patient, and both lung masks."
        )
        obstacles.append(Notice("lungs_do_not_match", sentence, dice=dice))
    return obstacles


def _summary(whole: dict[str, RegionChange], earlier: Findings, later: Findings, days: int | None) -> list[str]:
    sentences = [_headline({side: whole[side]["trend"] for side in SIDES})]
    if days is not None:
        sentences.append(f"The visits are {days_in_words(days)} apart." if days else "Both visits were on one day.")
    sentences += [_of_a_lung(whole[side]) for side in SIDES]
    if earlier.grade and later.grade:
        sentences.append(f"The grade {_course(earlier.grade, later.grade)}.")
    if whole["total"]["trend"] is Trend.NOT_COMPARABLE:
        return sentences
    if earlier.severity_score is not None and later.severity_score is not None:
        sentences.append(f"The CT severity score {_course(earlier.severity_score, later.severity_score)} of 25.")
    volumes = {
        name: [visit.region("total", "whole")[key] for visit in (earlier, later)]
        for name, key in (("Ground glass", "ground_glass_ml"), ("Consolidation", "consolidation_ml"))
    }
    for name, key in (("Pleural effusion", "effusion_ml"), ("Pneumothorax", "pneumothorax_ml")):
        if getattr(earlier, key) and getattr(later, key):
            volumes[name] = [sum(getattr(visit, key).values()) for visit in (earlier, later)]
    return sentences + [f"{name} {_course(*map(volume_in_words, ml))}." for name, ml in volumes.items() if max(ml) >= 1]


def _headline(trends: dict[str, Trend]) -> str:
    if Trend.NOT_COMPARABLE in trends.values():
        return "The visits are not comparable."
    changed = {side: trend for side, trend in trends.items() if trend is not Trend.WITHIN_ERROR}
    if not changed:
        return "The extent of opacity has not changed by more than the measurement's error."
    if trends["right"] is trends["left"]:
        return f"Opacity has {trends['right']} in both lungs."
    return f"Opacity has {' and '.join(f'{trend} in the {side} lung' for side, trend in changed.items())}."


def _of_a_lung(row: RegionChange) -> str:
    error = f"the measurement's error of {row['error_points']:.1f} points"
    verdict = {
        Trend.INCREASED: f"an increase beyond {error}",
        Trend.DECREASED: f"a decrease beyond {error}",
        Trend.WITHIN_ERROR: f"within {error}",
        Trend.NOT_COMPARABLE: "which is no trend",
    }[row["trend"]]
    course = _course(f"{row['earlier_percent']:.1f}%", f"{row['later_percent']:.1f}%")
    return f"Involvement of the {row['lung']} lung {course} ({row['change_points']:+z.1f} points), {verdict}."


def _course(first: object, second: object) -> str:
    return f"remains {second}" if first == second else f"went from {first} to {second}"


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
    from CovidScreenLib.follow_up.report import write_comparison_report  # reportlab is slow to import.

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
