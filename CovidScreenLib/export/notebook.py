"""A result as Jupyter shows it: its few lines, and the report's key images."""

import base64
import html
import io

from PIL.Image import Image

from CovidScreenLib.analysis.findings import Analysis
from CovidScreenLib.core.vocabulary import RESEARCH_NOTICE
from CovidScreenLib.export.overlays import Overlay, Plane
from CovidScreenLib.export.pdf.key_images import ON_PAGE_ONE, axial_slices

WIDTH_PIXELS = 320


def as_html(analysis: Analysis) -> str:
    """Each key image is untinted above its overlay."""
    overlay = Overlay.of(analysis)
    levels = sorted(list(axial_slices(analysis, overlay))[:ON_PAGE_ONE], reverse=True)
    rows = [
        "".join(_image(draw(Plane.AXIAL, z, WIDTH_PIXELS)) for z in levels) for draw in (overlay.plain, overlay.draw)
    ]
    legend = " ".join(
        f'<span style="color: rgb{colour}">&#9632;</span> {html.escape(name)}'
        for name, colour in overlay.legend.items()
    )
    words = f'<pre style="white-space: pre-wrap">{html.escape(repr(analysis))}</pre>'
    return words + "".join(f"<div>{row}</div>" for row in (*rows, legend, f"<small>{RESEARCH_NOTICE}</small>"))


def _image(picture: Image) -> str:
    picture.convert("RGB").save(stream := io.BytesIO(), "PNG")
    source = f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"
    return f'<img src="{source}" alt="An axial slice" style="display: inline; max-width: 33%">'
