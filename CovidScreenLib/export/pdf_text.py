"""Type for the PDFs. Whatever the user wrote is printed as it is: markup, accents and Chinese."""

import unicodedata
from functools import cache
from itertools import groupby
from pathlib import Path
from xml.sax.saxutils import escape

from reportlab.lib.colors import HexColor
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFError, TTFont
from reportlab.platypus import Paragraph

FONT, BOLD = "Helvetica", "Helvetica-Bold"
INK, GREY, RULE, PANEL = HexColor("#1b2430"), HexColor("#5c6672"), HexColor("#c9ced4"), HexColor("#eef1f4")
ACCENT, ALERT = HexColor("#23598c"), HexColor("#a33a00")

BODY = ParagraphStyle("body", fontName=FONT, fontSize=8.5, leading=11, textColor=INK)
SMALL = ParagraphStyle("small", BODY, fontSize=7, leading=8.8, textColor=GREY)
WARNING = ParagraphStyle("warning", BODY, fontSize=8, leading=10, textColor=ALERT)
SMALL_WARNING = ParagraphStyle("small warning", SMALL, textColor=ALERT)
HEADING = ParagraphStyle("heading", BODY, fontName=BOLD, fontSize=9, textColor=ACCENT, spaceBefore=7, spaceAfter=2)
TITLE = ParagraphStyle("title", BODY, fontName=BOLD, fontSize=14, leading=18)

_SYSTEM_FONTS = (
    *("DejaVuSans.ttf", "DroidSansFallbackFull.ttf", "wqy-microhei.ttc"),  # Linux
    *("arial.ttf", "msyh.ttc", "malgun.ttf"),  # Windows
    "Arial Unicode.ttf",  # macOS
)
# PDF viewers bring these themselves. Each holds the characters of the encoding beside it.
_ASIAN_FONTS = {"STSong-Light": "gbk", "HeiseiMin-W3": "euc_jp", "HYSMyeongJo-Medium": "euc_kr"}


def text(words: str, style: ParagraphStyle = BODY, bullet: str | None = None) -> Paragraph:
    """A paragraph of exactly these words. A character that no font has is printed as its code point."""
    markup = ""
    for font, characters in groupby(unicodedata.normalize("NFC", " ".join(words.split())), _font_with):
        run = "".join(character if font else f"[U+{ord(character):04X}]" for character in characters)
        markup += escape(run) if font in (FONT, None) else f'<font name="{font}">{escape(run)}</font>'
    return Paragraph(markup, ParagraphStyle("item", style, leftIndent=8) if bullet else style, bulletText=bullet)


@cache
def _font_with(character: str) -> str | None:
    if not character.isprintable():
        return None
    if character.encode("cp1252", "ignore"):
        return FONT
    for font in filter(None, map(_system_font, _SYSTEM_FONTS)):
        if ord(character) in font.face.charToGlyph:
            return font.fontName
    name = next((name for name, encoding in _ASIAN_FONTS.items() if character.encode(encoding, "ignore")), None)
    if name and name not in pdfmetrics.getRegisteredFontNames():
        pdfmetrics.registerFont(UnicodeCIDFont(name))
    return name


@cache
def _system_font(file: str) -> TTFont | None:
    try:
        font = TTFont(Path(file).stem, file)
    except TTFError:
        return None
    pdfmetrics.registerFont(font)
    return font
