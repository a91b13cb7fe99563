"""Type for the PDFs. Whatever the user wrote is printed as it is: markup, accents and Chinese."""

import unicodedata
from itertools import groupby
from xml.sax.saxutils import escape

from reportlab.lib.colors import HexColor
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Paragraph

from CovidScreenLib.export.pdf.fonts import BOLD, FONT, font_with

INK, GREY, RULE, PANEL = HexColor("#1b2430"), HexColor("#5c6672"), HexColor("#c9ced4"), HexColor("#eef1f4")
ACCENT, ALERT = HexColor("#23598c"), HexColor("#a33a00")

BODY = ParagraphStyle("body", fontName=FONT, bulletFontName=FONT, fontSize=8.5, leading=11, textColor=INK)
LEAD = ParagraphStyle("lead", BODY, fontSize=10, leading=13)
SMALL = ParagraphStyle("small", BODY, fontSize=7, leading=8.8, textColor=GREY)
WARNING = ParagraphStyle("warning", BODY, fontSize=8, leading=10, textColor=ALERT)
SMALL_WARNING = ParagraphStyle("small warning", SMALL, textColor=ALERT)
HEADING = ParagraphStyle("heading", BODY, fontName=BOLD, fontSize=9, textColor=ACCENT, spaceBefore=7, spaceAfter=2)
TITLE = ParagraphStyle("title", BODY, fontName=BOLD, fontSize=14, leading=18)


def text(words: str, style: ParagraphStyle = BODY, bullet: str | None = None) -> Paragraph:
    """A paragraph of exactly these words. A character that no font has is printed as its code point."""
    markup = ""
    for font, characters in groupby(unicodedata.normalize("NFC", " ".join(words.split())), font_with):
        run = "".join(character if font else f"[U+{ord(character):04X}]" for character in characters)
        markup += escape(run) if font in (FONT, None) else f'<font name="{font}">{escape(run)}</font>'
    return Paragraph(markup, ParagraphStyle("item", style, leftIndent=8) if bullet else style, bulletText=bullet)
