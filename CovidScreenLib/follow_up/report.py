"""A comparison on one page."""

from pathlib import Path

import numpy as np
from reportlab.platypus import Spacer, Table

from CovidScreenLib.core.vocabulary import AIR_HU, Labels, Side
from CovidScreenLib.export import pdf
from CovidScreenLib.export.overlays import LUNG_WINDOW_HU, Overlay, Plane
from CovidScreenLib.export.pdf import charts as pdf_charts
from CovidScreenLib.export.pdf.figures_page import REGION_NAMES
from CovidScreenLib.export.pdf.key_images import position_in_words
from CovidScreenLib.export.pdf.typography import HEADING, SMALL, TITLE, text
from CovidScreenLib.follow_up.changes import RegionChange
from CovidScreenLib.follow_up.comparison import Comparison
from CovidScreenLib.follow_up.legend import CHANGE_COLOURS, CHANGE_MEANINGS, LUNG_OUTLINE_COLOUR, Change
from CovidScreenLib.follow_up.visit import Visit

HEADER = ["", "Earlier", "Later", "Change", "Error", "Trend", "New, mL", "Persisting", "Resolved"]


def write_comparison_report(comparison: Comparison, later: Visit, change_map: Labels, path: Path) -> None:
    silhouette = np.where(later.lungs, np.int16(AIR_HU), np.int16(LUNG_WINDOW_HU[0]))
    colours = {int(change): colour for change, colour in CHANGE_COLOURS.items()}
    outlines = {int(side): LUNG_OUTLINE_COLOUR for side in Side}
    overlay = Overlay(silhouette, later.lungs, change_map, later.spacing, colours, 0.85, outlines)
    legend = {f"{change.name.capitalize()}: {CHANGE_MEANINGS[change]}": CHANGE_COLOURS[change] for change in Change}
    rows = [_row(row) for row in comparison.regions if row["lung"] != "total" or row["region"] == "whole"]
    content = [
        text("Chest CT: change between two visits", TITLE),
        text(comparison.summary),
        *pdf.warning_list(comparison.warnings, "comparison.json"),
        text("By lung and region", HEADING),
        pdf.figures([HEADER, *rows], pdf.WIDTH, 0.16, [n for n, row in enumerate(rows, 1) if not row[0][0].isspace()]),
        text("Change and error are in percentage points of the lung or region.", SMALL),
        text("On the later visit's lungs", HEADING),
        *(_key_slices(overlay, later, plane) for plane in (Plane.AXIAL, Plane.CORONAL)),
        pdf_charts.legend(legend),
        Spacer(0, 4),
        text(
            f"The lungs were registered by their shapes, and overlap with a Dice of {comparison.lung_dice:.2f}. "
            "A thin rim of new or resolved opacity may come from the registration alone.",
            SMALL,
        ),
    ]
    with pdf.document(path, "Change between two visits") as canvas:
        pdf.add_page(canvas, content)


def _key_slices(overlay: Overlay, later: Visit, plane: Plane) -> Table:
    return pdf.thirds(
        [
            pdf.captioned(overlay.draw(plane, index), position_in_words(later.grid, plane, index))
            for index in overlay.key_slices(plane, 3)
        ]
    )


def _row(row: RegionChange) -> list[str]:
    lung = "Both lungs" if row["lung"] == "total" else f"{row['lung'].capitalize()} lung"
    return [
        lung if row["region"] == "whole" else f"   {REGION_NAMES[row['region']]}",
        f"{row['earlier_percent']:.1f}%",
        f"{row['later_percent']:.1f}%",
        f"{row['change_points']:+.1f}",
        f"{row['error_points']:.1f}",
        str(row["trend"]),
        *(f"{volume:.0f}" for volume in (row["new_ml"], row["persisting_ml"], row["resolved_ml"])),
    ]
