"""What every PDF shares: pictures, tables and a page that never overflows."""

import io
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from textwrap import shorten

from PIL.Image import Image as Picture
from reportlab import rl_config
from reportlab.lib.pagesizes import A4
from reportlab.lib.units import mm
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, Frame, Image, KeepInFrame, Spacer, Table

from CovidScreenLib.core.files import replacing
from CovidScreenLib.core.installation import __version__
from CovidScreenLib.core.vocabulary import RESEARCH_NOTICE
from CovidScreenLib.export.pdf.typography import BOLD, FONT, GREY, HEADING, INK, PANEL, SMALL, WARNING, text

rl_config.useA85 = False  # ASCII85 is encoded in pure Python, and takes most of a PDF's time.

MARGIN = 14 * mm
WIDTH, HEIGHT = A4[0] - 2 * MARGIN, A4[1] - 2 * MARGIN
JPEG_QUALITY = 88
PICTURE_GAP = 4
THIRD = (WIDTH - 2 * PICTURE_GAP) / 3
CHARACTERS_A_LINE, LONGEST_WARNING, MOST_WARNING_LINES = 130, 700, 22
LONGEST_PARAGRAPH = 1500
_embedding_fonts = threading.Lock()
"""Documents share each font, and reportlab reads it through a single cursor."""


@contextmanager
def document(path: Path, title: str) -> Iterator[Canvas]:
    with replacing(path) as scratch, scratch.open("wb") as file:
        canvas = Canvas(file, pagesize=A4, initialFontName=FONT)
        canvas.setTitle(title)
        canvas.setCreator(f"CovidScreen {__version__}")
        yield canvas
        with _embedding_fonts:
            canvas.save()


def add_page(canvas: Canvas, content: list[Flowable], page: str = "") -> None:
    """One page, shrunk if `content` would not fit."""
    frame = Frame(MARGIN, MARGIN, WIDTH, HEIGHT, leftPadding=0, rightPadding=0, topPadding=0, bottomPadding=0)
    frame.addFromList([KeepInFrame(WIDTH, HEIGHT, content, mode="shrink")], canvas)
    canvas.setFont(FONT, SMALL.fontSize)
    canvas.setFillColor(GREY)
    canvas.drawString(MARGIN, MARGIN - 12, RESEARCH_NOTICE)
    canvas.drawRightString(MARGIN + WIDTH, MARGIN - 12, f"CovidScreen {__version__}   {page}".strip())
    canvas.showPage()


def jpeg(pixels: Picture) -> bytes:
    stream = io.BytesIO()
    pixels.save(stream, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    return stream.getvalue()


def picture(source: bytes | Path, width: float) -> Image:
    """A JPEG. One in a file is embedded without being decoded, which matters when there are thousands."""
    return Image(str(source) if isinstance(source, Path) else io.BytesIO(source), width, HEIGHT, kind="proportional")


def captioned(pixels: Picture, caption: str, width: float = THIRD) -> list[Flowable]:
    return [picture(jpeg(pixels), width), text(caption, SMALL), Spacer(0, 3)]


def thirds(cells: Sequence[list[Flowable]]) -> Table:
    return columns(cells, [THIRD] * len(cells), PICTURE_GAP)


def banner(cells: list[list[Flowable]], widths: list[float]) -> Table:
    padding = [(f"{edge}PADDING", (0, 0), (-1, -1), 5) for edge in ("TOP", "BOTTOM")]
    style = [("BACKGROUND", (0, 0), (-1, -1), PANEL), ("VALIGN", (0, 0), (-1, -1), "MIDDLE"), *padding]
    return Table([cells], widths, style=style, hAlign="LEFT")


def identity_line(identity: Mapping[str, str]) -> list[Flowable]:
    return [text(" | ".join(f"{label}: {value}" for label, value in identity.items()))] if identity else []


def signature() -> list[Flowable]:
    return [Spacer(0, 12), text(f"Checked against the images by {'_' * 26} Signature {'_' * 24} Date {'_' * 12}")]


def cut(words: str, longest: int = LONGEST_PARAGRAPH) -> str:
    """For what a user typed, which may be of any length, on a page that must stay legible."""
    return words if len(words) <= longest else f"{words[:longest]} [The rest is in result.json.]"


def warning_list(warnings: Sequence[str], kept_in: str, heading: str = "Warnings") -> list[Flowable]:
    """As many of the warnings as leave the page legible, and where the others are."""
    shown = [shorten(warning, LONGEST_WARNING) for warning in warnings]
    lines = accumulate(len(warning) // CHARACTERS_A_LINE + 1 for warning in shown)
    shown = shown[: sum(count <= MOST_WARNING_LINES for count in lines)]
    if len(shown) < len(warnings):
        shown.append(f"{len(warnings) - len(shown)} more: see {kept_in}.")
    return [text(heading, HEADING), *(text(warning, WARNING, "\u2022") for warning in shown)] if shown else []


def columns(cells: Sequence[list[Flowable]], widths: Sequence[float], gap: float) -> Table:
    row = [part for cell in cells for part in (cell, "")][:-1]
    no_padding = [(f"{edge}PADDING", (0, 0), (-1, -1), 0) for edge in ("LEFT", "RIGHT", "TOP", "BOTTOM")]
    spans = [span for width in widths for span in (width, gap)][:-1]
    return Table([row], spans, style=[("VALIGN", (0, 0), (-1, -1), "TOP"), *no_padding], hAlign="LEFT")


def figures(
    rows: list[list[str]], width: float, label_share: float, bold_rows: Sequence[int] = (), size: float = 8
) -> Table:
    """A table with a header row, labels in its first column and figures in the others. `size` is the type's."""
    count = len(rows[0]) - 1
    style = [
        ("FONT", (0, 0), (-1, -1), FONT, size, size + 1),
        *[("FONT", (0, row), (-1, row), BOLD, size, size + 1) for row in (0, *bold_rows)],
        ("TEXTCOLOR", (0, 0), (-1, -1), INK),
        ("ALIGN", (1, 0), (-1, -1), "RIGHT"),
        ("LINEBELOW", (0, 0), (-1, 0), 0.5, GREY),
        ("ROWBACKGROUNDS", (0, 1), (-1, -1), [None, PANEL]),
        *[(f"{edge}PADDING", (0, 0), (-1, -1), 1.5) for edge in ("LEFT", "RIGHT", "TOP", "BOTTOM")],
    ]
    return Table(rows, [width * label_share] + [width * (1 - label_share) / count] * count, style=style, hAlign="LEFT")
