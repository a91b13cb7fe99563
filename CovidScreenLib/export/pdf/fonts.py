"""The PDFs' fonts. They come from a package and are embedded, so no host and no viewer needs any of its own."""

from functools import cache
from importlib import resources

from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

SOURCE_SANS = "source-sans/ttf/SourceSans3"
KURINTO = "kurinto/ttf/KurintoSans"
FILES_BY_PREFERENCE = (
    f"{SOURCE_SANS}-Regular.ttf",  # Latin, Greek and Cyrillic
    f"{KURINTO}SC-Rg.ttf",  # Chinese
    f"{KURINTO}TC-Rg.ttf",
    f"{KURINTO}JP-Rg.ttf",
    f"{KURINTO}KR-Rg.ttf",
    f"{KURINTO}-Rg.ttf",  # Most other living scripts
)


@cache
def _load(file: str) -> TTFont:
    """On first need: most reports need none of the large fonts."""
    with (resources.files("weblate_fonts") / "static/weblate_fonts" / file).open("rb") as stream:
        font = TTFont(file.rpartition("/")[2].removesuffix(".ttf"), stream)
    pdfmetrics.registerFont(font)
    return font


FONT: str = _load(f"{SOURCE_SANS}-Regular.ttf").fontName
BOLD: str = _load(f"{SOURCE_SANS}-Bold.ttf").fontName


@cache
def font_with(character: str) -> str | None:
    """The name of the first font that can draw `character`."""
    if not character.isprintable():
        return None
    for file in FILES_BY_PREFERENCE:
        font = _load(file)
        if font.face.charToGlyph.get(ord(character)):
            return font.fontName
    return None
