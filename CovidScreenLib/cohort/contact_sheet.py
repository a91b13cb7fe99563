"""Every case's overlay in small, so that a person can spot a bad mask among hundreds."""

from collections.abc import Mapping
from pathlib import Path

from PIL import Image
from reportlab.platypus import Flowable, Spacer

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.cohort.table import Row
from CovidScreenLib.export import pdf, pdf_charts
from CovidScreenLib.export.overlays import ASPECT, SEGMENT_COLOURS, Overlay, Plane
from CovidScreenLib.export.pdf_text import BODY, SMALL, SMALL_WARNING, TITLE, text

PREVIEW_PIXELS = 280
CASES_A_ROW, ROWS_A_PAGE = 3, 8
LONGEST_LABEL = 36


def preview(analysis: Analysis) -> bytes:
    """The axial slice with most opacity beside the middle coronal one, as a JPEG."""
    overlay = Overlay.of(analysis)
    slices = {Plane.AXIAL: overlay.key_slices(Plane.AXIAL, 1)[0], Plane.CORONAL: overlay.middle(Plane.CORONAL)}
    pair = Image.new("RGB", (2 * PREVIEW_PIXELS, round(PREVIEW_PIXELS / ASPECT)))
    for place, (plane, index) in enumerate(slices.items()):
        pair.paste(overlay.draw(plane, index, PREVIEW_PIXELS), (place * PREVIEW_PIXELS, 0))
    return pdf.jpeg(pair)


def write_contact_sheet(rows: list[Row], previews: Mapping[str, Path], path: Path) -> None:
    """`rows` are of analysed cases."""
    with pdf.document(path, "Contact sheet") as canvas:
        for first in range(0, max(1, len(rows)), CASES_A_ROW * ROWS_A_PAGE):
            tiles = [_tile(row, previews.get(row["case"])) for row in rows[first:][: CASES_A_ROW * ROWS_A_PAGE]]
            title = f"Analysed cases {first + 1} to {first + len(tiles)} of {len(rows)}"
            lines = [pdf.thirds(tiles[start:][:CASES_A_ROW]) for start in range(0, len(tiles), CASES_A_ROW)]
            heading = text(title if rows else "No case was analysed", TITLE)
            pdf.add_page(canvas, [heading, pdf_charts.legend(SEGMENT_COLOURS), Spacer(0, 3), *lines])


def _tile(row: Row, picture: Path | None) -> list[Flowable]:
    name = row["case"] if len(row["case"]) <= LONGEST_LABEL else f"\u2026{row['case'][-LONGEST_LABEL:]}"
    shares = [
        f"{side[0].upper()} " + ("absent" if row[f"{side}_percent"] is None else f"{row[f'{side}_percent']:.1f}%")
        for side in ("right", "left")
    ]
    facts = [row["grade"] or "Not graded", *shares, f"{row['total_volume_ml'] / 1000:.1f} L"]
    return [
        pdf.picture(picture, pdf.THIRD) if picture else text("No preview: open the case's folder.", SMALL),
        text(name, BODY),
        text(", ".join(facts + ["warnings"] * bool(row["warnings"])), SMALL if row["grade"] else SMALL_WARNING),
        Spacer(0, 3),
    ]
