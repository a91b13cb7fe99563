"""Every case's overlay in small, worst first, so that a person can spot a bad mask among hundreds."""

from collections.abc import Mapping
from pathlib import Path
from textwrap import shorten

import numpy as np
from PIL import Image, ImageDraw
from reportlab.platypus import Flowable, Spacer

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.cohort.priority import priority_of
from CovidScreenLib.cohort.table.rows import Row
from CovidScreenLib.core.files import replacing
from CovidScreenLib.export import pdf
from CovidScreenLib.export.overlays import ASPECT, SEGMENT_COLOURS, Overlay, Plane
from CovidScreenLib.export.pdf import charts as pdf_charts
from CovidScreenLib.export.pdf.typography import BODY, SMALL, SMALL_WARNING, TITLE, text
from CovidScreenLib.storage.records import preview_path

PREVIEW_PIXELS = 280
RING_PIXELS, RING_COLOUR = 20, (255, 0, 255)
CASES_A_ROW, ROWS_A_PAGE = 3, 6
LONGEST_LABEL, LONGEST_REASON = 36, 140
NO_MARKS = "Rejected cases are shown too: cohort.csv says which were accepted or rejected."


def save_preview(analysis: Analysis, out: Path, name: str) -> None:
    with replacing(preview_path(out, name)) as scratch:
        scratch.write_bytes(pdf.jpeg(preview(analysis)))


def preview(analysis: Analysis) -> Image.Image:
    """The axial and the coronal slice through the case's doubtful place, which is ringed."""
    overlay, grid = Overlay.of(analysis), analysis.scan.grid
    slices = [overlay.key_slices(Plane.AXIAL, 1)[0], overlay.middle(Plane.CORONAL)]
    if place := priority_of(analysis).place_lps_mm:
        slices = voxel = np.clip(grid.voxel_at(place), 0, np.subtract(analysis.lungs.shape, 1)).tolist()
    pair = Image.new("RGB", (2 * PREVIEW_PIXELS, round(PREVIEW_PIXELS / ASPECT)))
    for plane in (Plane.AXIAL, Plane.CORONAL):
        picture = overlay.draw(plane, slices[plane], PREVIEW_PIXELS)
        if place:
            x, y = overlay.point_of(plane, voxel, PREVIEW_PIXELS)
            box = (x - RING_PIXELS, y - RING_PIXELS, x + RING_PIXELS, y + RING_PIXELS)
            ImageDraw.Draw(picture).ellipse(box, outline=RING_COLOUR, width=2)
        pair.paste(picture, (plane * PREVIEW_PIXELS, 0))
    return pair


def write_contact_sheet(rows: list[Row], previews: Mapping[str, Path], path: Path) -> None:
    """`rows` are of analysed cases, worst first, each with its result's grade even if that was rejected."""
    legend = pdf_charts.legend(SEGMENT_COLOURS | {"Look here first": RING_COLOUR})
    with pdf.document(path, "Contact sheet") as canvas:
        for first in range(0, max(1, len(rows)), CASES_A_ROW * ROWS_A_PAGE):
            tiles = [_tile(row, previews.get(row["case"])) for row in rows[first:][: CASES_A_ROW * ROWS_A_PAGE]]
            title = f"Analysed cases {first + 1} to {first + len(tiles)} of {len(rows)}, worst first"
            lines = [pdf.thirds(tiles[start:][:CASES_A_ROW]) for start in range(0, len(tiles), CASES_A_ROW)]
            heading = text(title if rows else "No case was analysed", TITLE)
            pdf.add_page(canvas, [heading, text(NO_MARKS, SMALL), legend, Spacer(0, 3), *lines])


def _tile(row: Row, picture: Path | None) -> list[Flowable]:
    name, half = row["case"], LONGEST_LABEL // 2
    if len(name) > LONGEST_LABEL:  # It begins with the patient, and its end tells it from its namesakes.
        name = f"{name[:half]}\u2026{name[-half:]}"
    shares = [
        f"{side[0].upper()} " + ("absent" if row[f"{side}_percent"] is None else f"{row[f'{side}_percent']:.1f}%")
        for side in ("right", "left")
    ]
    facts = [row["grade"] or "Not graded", *shares, f"{row['total_volume_ml'] / 1000:.1f} L"]
    if row["edited"]:
        facts.append("corrected")
    return [
        pdf.picture(picture, pdf.THIRD) if picture else text("No preview: open the case's folder.", SMALL),
        text(name, BODY),
        text(", ".join(facts + ["warnings"] * bool(row["warnings"])), SMALL if row["grade"] else SMALL_WARNING),
        text(shorten(f"Priority {row['review_priority']:.0f}. {row['review_reason']}", LONGEST_REASON), SMALL),
        Spacer(0, 3),
    ]
