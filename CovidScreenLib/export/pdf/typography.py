"""Type for the PDFs. Whatever the user wrote is printed as it is: markup, accents and Chinese.

The fonts come from packages and are embedded, so no host and no viewer needs any of its own. Slicer goes without
`weblate-fonts`, which is larger than all else that it installs. There, Chinese, Japanese and Korean are set in the
fonts that the PDF standard leaves to the viewer.
"""

import unicodedata
from collections.abc import Iterator
from functools import cache
from importlib import resources, util
from itertools import groupby
from xml.sax.saxutils import escape

from reportlab.lib.colors import HexColor
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Paragraph

SOURCE_SANS = "font_source_sans_pro", "files/SourceSansPro-Regular.ttf"  # Latin, Greek and Cyrillic
SOURCE_SANS_BOLD = "font_source_sans_pro", "files/SourceSansPro-Bold.ttf"
THAI = "fontpkg_noto_sans_thai", "files/NotoSansThai[wdth,wght].ttf"
KURINTO = [
    ("weblate_fonts", f"static/weblate_fonts/kurinto/ttf/KurintoSans{scripts}-Rg.ttf")
    for scripts in ("SC", "TC", "JP", "KR", "")  # The last has most other living scripts.
]
VIEWERS_FONTS = {"STSong-Light": "gbk", "HeiseiMin-W3": "cp932", "HYSMyeongJo-Medium": "cp949"}
"""Each with an encoding whose characters it has."""


@cache
def _load(package: str, file: str) -> TTFont:
    """On first need: most reports need none of the large fonts."""
    with (resources.files(package) / file).open("rb") as stream:
        font = TTFont(file.rpartition("/")[2].removesuffix(".ttf").partition("[")[0], stream)
    pdfmetrics.registerFont(font)
    return font


FONT: str = _load(*SOURCE_SANS).fontName
BOLD: str = _load(*SOURCE_SANS_BOLD).fontName


@cache
def font_with(character: str) -> str | None:
    """The name of the first font that can draw `character`."""
    return next(_fonts_with(character), None) if character.isprintable() else None


def _fonts_with(character: str) -> Iterator[str]:
    for package, file in (SOURCE_SANS, THAI, *KURINTO):
        if util.find_spec(package) and (font := _load(package, file)).face.charToGlyph.get(ord(character)):
            yield font.fontName
    for name, encoding in VIEWERS_FONTS.items():
        if character.encode(encoding, "ignore"):
            pdfmetrics.registerFont(UnicodeCIDFont(name))
            yield name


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
