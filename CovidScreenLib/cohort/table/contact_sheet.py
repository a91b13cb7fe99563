"""Every case's overlay in small, worst first, so that a person can spot a bad mask among hundreds."""

from pathlib import Path
from textwrap import shorten

import numpy as np
from PIL import Image, ImageDraw
from reportlab.platypus import Flowable, Spacer

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.cohort.priority import priority_of
from CovidScreenLib.cohort.review_cases import ReviewCase
from CovidScreenLib.core.masks import OTHER_SEGMENTS
from CovidScreenLib.export import pdf
from CovidScreenLib.export.overlays import ASPECT, SEGMENT_COLOURS, Overlay, Plane, colour_of
from CovidScreenLib.export.pdf import charts as pdf_charts
from CovidScreenLib.export.pdf.typography import BODY, SMALL, SMALL_WARNING, TITLE, text
from CovidScreenLib.storage.results import PREVIEW

PREVIEW_PIXELS = 280
RING_PIXELS, RING_COLOUR = 20, (255, 0, 255)
CASES_A_ROW, CASES_A_PAGE = 3, 18
LONGEST_LABEL, LONGEST_REASON = 36, 140
NO_MARKS = "Rejected cases are shown too: cohort.csv says which were accepted or rejected."


def write_preview(analysis: Analysis, folder: Path) -> None:
    (folder / PREVIEW).write_bytes(pdf.jpeg(preview(analysis)))


def preview(analysis: Analysis) -> Image.Image:
    """The axial and the coronal slice through the case's most uncertain place, which is ringed."""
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


def write_contact_sheet(cases: list[ReviewCase], path: Path) -> None:
    """`cases` are worst first."""
    legend = pdf_charts.legend(
        SEGMENT_COLOURS | {own.name: colour_of(own) for own in OTHER_SEGMENTS} | {"Look here first": RING_COLOUR}
    )
    with pdf.document(path, "Contact sheet") as canvas:
        for first in range(0, max(1, len(cases)), CASES_A_PAGE):
            tiles = [_tile(case) for case in cases[first : first + CASES_A_PAGE]]
            title = f"Analysed cases {first + 1} to {first + len(tiles)} of {len(cases)}, worst first"
            lines = [pdf.thirds(tiles[start:][:CASES_A_ROW]) for start in range(0, len(tiles), CASES_A_ROW)]
            heading = text(title if cases else "No case was analysed", TITLE)
            pdf.add_page(canvas, [heading, text(NO_MARKS, SMALL), legend, Spacer(0, 3), *lines])


def _tile(case: ReviewCase) -> list[Flowable]:
    name, findings, half = case.name, case.findings, LONGEST_LABEL // 2
    if len(name) > LONGEST_LABEL:  # It begins with the patient, and its end tells it from its namesakes.
        name = f"{name[:half]}\u2026{name[-half:]}"
    facts = [findings.grade or "Not graded"]
    for side in ("right", "left"):
        share = f"{findings.involvement_percent[side]:.1f}%" if findings.lung_volume_ml[side] else "absent"
        facts.append(f"{side[0].upper()} {share}")
    facts.append(f"{findings.lung_volume_ml['total'] / 1000:.1f} L")
    facts += ["corrected"] * findings.edited + ["warnings"] * bool(findings.warnings)
    return [
        pdf.picture(case.preview, pdf.THIRD) if case.preview else text("No preview: open the case's folder.", SMALL),
        text(name, BODY),
        text(", ".join(facts), SMALL if findings.grade else SMALL_WARNING),
        text(shorten(f"Priority {case.priority.score:.0f}. {case.priority.reason}", LONGEST_REASON), SMALL),
        Spacer(0, 3),
    ]
