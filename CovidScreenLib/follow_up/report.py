"""A comparison as a PDF. Page one is for signing, and page two holds the regions and the method."""

from datetime import date
from pathlib import Path

import numpy as np
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Flowable, Spacer

from CovidScreenLib.core.vocabulary import AIR_HU, Labels, Side
from CovidScreenLib.export import pdf
from CovidScreenLib.export.overlays import LUNG_WINDOW_HU, Overlay, Plane
from CovidScreenLib.export.pdf import charts
from CovidScreenLib.export.pdf.key_images import WIDTH_PIXELS, slice_in_words
from CovidScreenLib.export.pdf.report import REGION_NAMES, REGIONS_NOTE
from CovidScreenLib.export.pdf.typography import BOLD, HEADING, LEAD, SMALL, TITLE, text
from CovidScreenLib.export.wording import review_in_words
from CovidScreenLib.follow_up.changes import RegionChange
from CovidScreenLib.follow_up.compare import Comparison
from CovidScreenLib.follow_up.legend import CHANGE_COLOURS, CHANGE_MEANINGS, LUNG_OUTLINE_COLOUR, Change
from CovidScreenLib.follow_up.registration import Registration
from CovidScreenLib.follow_up.visit import Visit
from CovidScreenLib.scans.dicom.identity import patient_identity
from CovidScreenLib.scans.scan import regrid

HEADLINE = ParagraphStyle("headline", LEAD, fontName=BOLD, spaceAfter=2)
ROWS = 3
FILL_ON_CT, FILL_ON_SILHOUETTE = 0.35, 0.85
CHANGE_HEADINGS = ["", "Involvement, %", "Change (error)", "Trend"]
POINTS_NOTE = "A pair of figures is the earlier and then the later. Change and error are in percentage points."
NO_SCANS = "The scans were not found, so the change is drawn on the outline of the later lungs."


def write_comparison_report(
    comparison: Comparison, earlier: Visit, later: Visit, registration: Registration, path: Path, identify: bool
) -> None:
    overlay = _overlay(later, registration.change_map)
    legend = charts.legend({f"{own.name.capitalize()}: {CHANGE_MEANINGS[own]}": CHANGE_COLOURS[own] for own in Change})
    patient, dates = _patient(earlier, later) if identify else ([], [])
    headline, _, figures = comparison.summary.partition(". ")
    for_signing = [
        text("Chest CT: change between two visits", TITLE),
        *patient,
        *dates,
        text(f"Report made on {date.today()}.", SMALL),
        text("Impression", HEADING),
        pdf.banner([[text(f"{headline}.", HEADLINE), text(figures)]], [pdf.WIDTH]),
        *pdf.warning_list(comparison.warnings, "comparison.json", "To check"),
        text("By lung and lobe", HEADING),
        _by_lobe(comparison),
        text(POINTS_NOTE, SMALL),
        Spacer(0, 5),
        *_axial_rows(earlier, later, overlay, registration),
        legend,
        *pdf.signature(),
    ]
    coronal = [
        pdf.captioned(overlay.draw(Plane.CORONAL, y, WIDTH_PIXELS), "") for y in overlay.key_slices(Plane.CORONAL, 3)
    ]
    details = [
        text("The two visits, regions and method", TITLE),
        *patient,
        *_visit("The earlier visit", earlier),
        *_visit("The later visit", later),
        text("By region", HEADING),
        _by_region(comparison),
        text(f"{POINTS_NOTE} {REGIONS_NOTE}", SMALL),
        text("The later visit in coronal slices, from anterior to posterior", HEADING),
        pdf.thirds(coronal),
        legend,
        text("Method", HEADING),
        text(
            f"The lungs were registered by their shapes, and overlap with a Dice of {comparison.lung_dice:.2f}. "
            "A thin rim of new or resolved opacity may come from the registration alone."
        ),
    ]
    with pdf.document(path, "Change between two visits") as canvas:
        pdf.add_page(canvas, for_signing, "Page 1 of 2")
        pdf.add_page(canvas, details, "Page 2 of 2")


def _patient(earlier: Visit, later: Visit) -> tuple[list[Flowable], list[Flowable]]:
    """A line on who it is, and one on each study."""
    identities = [patient_identity(visit.scan.source) if visit.scan else {} for visit in (earlier, later)]
    studies = []
    for name, identity in zip(("Earlier", "Later"), identities, strict=True):
        day, number = identity.pop("Study date", None), identity.pop("Accession number", None)
        if facts := ", ".join(filter(None, [day, number and f"accession number {number}"])):
            studies.append((f"{name} study", facts))
    return pdf.identity_line(identities[1]), pdf.identity_line(dict(studies))


def _visit(heading: str, visit: Visit) -> list[Flowable]:
    words = " ".join([*visit.findings.impression, review_in_words(visit.findings)])
    return [text(heading, HEADING), text(pdf.cut(words))]


def _overlay(visit: Visit, marks: Labels) -> Overlay:
    if visit.scan:
        hu, fill = regrid(visit.scan.hu, visit.scan.grid, visit.grid), FILL_ON_CT
    else:
        hu, fill = np.where(visit.lungs, np.int16(AIR_HU), np.int16(LUNG_WINDOW_HU[0])), FILL_ON_SILHOUETTE
    colours = {int(change): colour for change, colour in CHANGE_COLOURS.items()}
    return Overlay(hu, visit.lungs, marks, visit.spacing, colours, fill, dict.fromkeys(Side, LUNG_OUTLINE_COLOUR))


def _axial_rows(earlier: Visit, later: Visit, overlay: Overlay, registration: Registration) -> list[Flowable]:
    """Through the most change. With both scans, each row has the two visits' slices at one level of the lung."""
    levels = overlay.key_slices(Plane.AXIAL, ROWS)
    changes = [overlay.draw(Plane.AXIAL, z, WIDTH_PIXELS) for z in levels]
    if not (earlier.scan and later.scan):
        cells = [pdf.captioned(own, _slice_name(later, overlay, z)) for z, own in zip(levels, changes, strict=True)]
        return [pdf.thirds(cells), *([] if later.scan else [text(NO_SCANS, SMALL)])]
    then, rows = _overlay(earlier, earlier.opacities), []
    for z, change in zip(levels, changes, strict=True):
        pair = ("Earlier", earlier, then, matching_slice(earlier, later, registration, z)), ("Later", later, overlay, z)
        cells = [
            pdf.captioned(own.plain(Plane.AXIAL, index, WIDTH_PIXELS), f"{name}. {_slice_name(visit, own, index)}")
            for name, visit, own, index in pair
        ]
        rows.append(pdf.thirds([*cells, pdf.captioned(change, "The change, on the later slice")]))
    return rows


def matching_slice(earlier: Visit, later: Visit, registration: Registration, z: int) -> int:
    """The earlier visit's own slice through what has changed in the later one's, or else through its lung.

    Another breath tilts a level of the lung, so no one slice matches all of it.
    """
    lungs = later.lungs[z]
    for area in (registration.change_map[z] > 0, lungs > 0):
        by_side = {side: np.argwhere(area & (lungs == side)) for side in registration.to_earlier}
        if any(map(len, by_side.values())):
            side = max(by_side, key=lambda own: len(by_side[own]))
            position = later.grid.position(np.array([z, *by_side[side].mean(axis=0)]))
            level = earlier.grid.voxel_at(registration.to_earlier[side].TransformPoint(position.tolist()))[0]
            return int(np.clip(level, 0, len(earlier.lungs) - 1))
    return len(earlier.lungs) // 2


def _slice_name(visit: Visit, overlay: Overlay, z: int) -> str:
    centre = visit.grid.position(np.array([z, *np.divide(visit.lungs.shape[1:], 2)]))
    in_scan = int(visit.scan.grid.voxel_at(centre)[0]) if visit.scan else None
    return slice_in_words(visit.scan, in_scan, overlay.below_apex_mm(z))


def _by_lobe(comparison: Comparison) -> Flowable:
    rows = [
        row
        for lung in ("right", "left", "total")
        for row in (*comparison.regions, *comparison.lobes)
        if row["lung"] == lung and row["region"] not in REGION_NAMES
    ]
    totals = comparison.earlier["severity_score"], comparison.later["severity_score"]

    def cells(row: RegionChange) -> list[str]:
        points = totals if row["lung"] == "total" else (row["earlier_score"], row["later_score"])
        return [
            _pair(row["earlier_ground_glass_ml"], row["later_ground_glass_ml"]),
            _pair(row["earlier_consolidation_ml"], row["later_consolidation_ml"]),
            "" if None in totals else _pair(*points),
        ]

    return _table(["Ground glass, mL", "Consolidation, mL", "Score"], [(row, cells(row)) for row in rows])


def _by_region(comparison: Comparison) -> Flowable:
    rows = [
        (row, [f"{volume:.0f}" for volume in (row["new_ml"], row["persisting_ml"], row["resolved_ml"])])
        for row in comparison.regions
        if row["lung"] != "total" or row["region"] == "whole"
    ]
    return _table(["New, mL", "Persisting, mL", "Resolved, mL"], rows)


def _table(headings: list[str], rows: list[tuple[RegionChange, list[str]]]) -> Flowable:
    lines = []
    for row, further in rows:
        lung = "Both lungs" if row["lung"] == "total" else f"{row['lung'].capitalize()} lung"
        region = REGION_NAMES.get(row["region"], row["region"].capitalize())
        involvement = _pair(row["earlier_percent"], row["later_percent"], decimals=1)
        change = [f"{row['change_points']:+z.1f} ({row['error_points']:.1f})", str(row["trend"])]
        lines.append([lung if row["region"] == "whole" else f"   {region}", involvement, *change, *further])
    lungs = [number for number, (row, _) in enumerate(rows, 1) if row["region"] == "whole"]
    return pdf.figures([[*CHANGE_HEADINGS, *headings], *lines], pdf.WIDTH, 0.11, lungs)


def _pair(first: float | None, second: float | None, decimals: int = 0) -> str:
    return "" if first is None or second is None else f"{first:.{decimals}f} to {second:.{decimals}f}"
