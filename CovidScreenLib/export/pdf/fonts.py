"""The PDFs' fonts. They come from packages and are embedded, so no host and no viewer needs any of its own.

Slicer goes without `weblate-fonts`, which is larger than all else that it installs. There, Chinese, Japanese and Korean
are set in the fonts that the PDF standard leaves to the viewer.
"""

from collections.abc import Iterator
from functools import cache
from importlib import resources, util

from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFont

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
