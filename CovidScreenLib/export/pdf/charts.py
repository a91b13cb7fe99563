"""Small charts for the PDFs."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from reportlab.graphics.charts.barcharts import HorizontalBarChart
from reportlab.graphics.charts.lineplots import LinePlot
from reportlab.graphics.shapes import Drawing, Group, Rect, String
from reportlab.graphics.widgets.markers import makeMarker
from reportlab.lib.colors import Color

from CovidScreenLib.export.overlays import Colour
from CovidScreenLib.export.pdf.typography import ACCENT, FONT, GREY, INK, PANEL, RULE

Size = tuple[float, float]
FONT_SIZE = 7


def bars(values: Mapping[str, float], longest: float, label_format: str, size: Size) -> Drawing:
    chart = HorizontalBarChart()
    chart.x, chart.y, chart.width, chart.height = 44, 0, size[0] - 70, size[1]
    chart.data = [list(values.values())]
    chart.categoryAxis.categoryNames = list(values)
    chart.categoryAxis.reverseDirection, chart.categoryAxis.visibleTicks = True, False
    chart.categoryAxis.strokeColor = RULE
    chart.valueAxis.valueMin, chart.valueAxis.valueMax, chart.valueAxis.visible = 0, longest, False
    chart.bars[0].fillColor, chart.bars.strokeColor = ACCENT, None
    chart.barLabelFormat, chart.barLabels.boxAnchor, chart.barLabels.dx = label_format, "w", 3
    for labels in (chart.barLabels, chart.categoryAxis.labels):
        labels.fontName, labels.fontSize, labels.fillColor = FONT, FONT_SIZE, INK
    return Drawing(*size, chart)


def histogram(edges: NDArray, layers: Sequence[tuple[NDArray, Colour]], titles: tuple[str, str], size: Size) -> Drawing:
    """The layers' bins, stacked with the first at the bottom."""
    tops = np.cumsum([heights for heights, _ in layers], axis=0)
    outlines = [np.column_stack([np.repeat(edges, 2), np.pad(np.repeat(top, 2), 1)]).tolist() for top in tops]
    drawing, plot = line_plot(outlines[::-1], (edges[0], edges[-1]), (0, max(5, 1.05 * tops.max())), titles, size)
    for index, (_, colour) in enumerate(layers[::-1]):
        line = plot.lines[index]
        line.inFill, line.fillColor, line.strokeColor = True, _colour(colour), _colour(colour).clone(alpha=0)
    return drawing


def scatter(points: Sequence[tuple[float, float]], largest: float, titles: tuple[str, str], size: Size) -> Drawing:
    drawing, plot = line_plot([list(points)], (0, largest), (0, largest), titles, size)
    plot.joinedLines = False
    plot.lines[0].symbol = makeMarker("FilledCircle", size=3.5, fillColor=ACCENT.clone(alpha=0.55), strokeColor=None)
    return drawing


def legend(colours: Mapping[str, Colour]) -> Drawing:
    drawing, x = Drawing(0, 11), 0.0
    for name, colour in colours.items():
        caption = label(x + 9, 2, name, "start")
        drawing.add(Rect(x, 1.5, 6.5, 6.5, fillColor=_colour(colour), strokeColor=None))
        drawing.add(caption)
        x = caption.getEast() + 7
    return drawing


def line_plot(
    series: list[list], x_range: Size, y_range: Size, titles: tuple[str, str], size: Size
) -> tuple[Drawing, LinePlot]:
    plot = LinePlot()
    plot.x, plot.y, plot.width, plot.height = 32, 22, size[0] - 40, size[1] - 27
    plot.data = series
    for axis, (low, high) in ((plot.xValueAxis, x_range), (plot.yValueAxis, y_range)):
        axis.valueMin, axis.valueMax, axis.labelTextFormat = float(low), float(high), "%g"
        axis.strokeColor, axis.strokeWidth = GREY, 0.5
        axis.visibleGrid, axis.gridStrokeColor = True, PANEL
        axis.labels.fontName, axis.labels.fontSize, axis.labels.fillColor = FONT, FONT_SIZE, GREY
    plot.xValueAxis.tickDown = plot.yValueAxis.tickLeft = 2
    plot.xValueAxis.labels.dy, plot.yValueAxis.labels.dx = -3, -3
    upright = Group(label(0, 0, titles[1]), transform=(0, 1, -1, 0, 7, plot.y + plot.height / 2))
    return Drawing(*size, plot, label(plot.x + plot.width / 2, 1, titles[0]), upright), plot


def as_svg(drawing: Drawing) -> str:
    """In the viewer's own sans-serif type, since an SVG holds no fonts."""
    from reportlab.graphics import renderSVG

    return renderSVG.drawToString(drawing).replace(f"font-family: {FONT}", "font-family: sans-serif")


def label(x: float, y: float, words: str, anchor: str = "middle") -> String:
    return String(x, y, words, fontName=FONT, fontSize=FONT_SIZE, fillColor=GREY, textAnchor=anchor)


def _colour(colour: Colour) -> Color:
    return Color(*(channel / 255 for channel in colour))
