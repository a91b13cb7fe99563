"""agreement.pdf: each comparison's figures, beside its table of grades or its Bland-Altman plot."""

from pathlib import Path
from textwrap import shorten

import numpy as np
from reportlab.graphics.shapes import Drawing
from reportlab.graphics.widgets.markers import makeMarker
from reportlab.platypus import Flowable, Spacer

from CovidScreenLib.cohort.agreement import agreement as wording
from CovidScreenLib.cohort.agreement.agreement import Agreement
from CovidScreenLib.cohort.agreement.comparison import RaterComparison, Statistic
from CovidScreenLib.export import pdf
from CovidScreenLib.export.pdf import charts as pdf_charts
from CovidScreenLib.export.pdf.typography import ACCENT, ALERT, HEADING, SMALL, TITLE, text

GAP = 20
HALF, PLOT_HEIGHT = (pdf.WIDTH - GAP) / 2, 180
COMPARISONS_A_PAGE = 3
LONGEST_TEXT = 300
METHODS = (
    "Shares have Wilson's interval, and Cohen's kappas that of a Bayesian bootstrap. Disease is any grade but NOR, "
    "with the reader as the reference. The ICC is two-way, for absolute agreement of single ratings. The limits of "
    "agreement lie 1.96 standard deviations from the bias. Each case counts as a patient of its own."
)


def write_report(agreement: Agreement, path: Path) -> None:
    sections = [_section(comparison) for comparison in wording.comparisons_of(agreement)]
    disagreements = [f"{case}: {reason}" for case, reason in agreement.disagreements.items()]
    with pdf.document(path, "Agreement with readers") as canvas:
        for first in range(0, len(sections), COMPARISONS_A_PAGE):
            opening = [] if first else _opening(agreement)
            pdf.add_page(canvas, [*opening, *(part for own in sections[first:][:COMPARISONS_A_PAGE] for part in own)])
        account = [
            *pdf.warning_list(wording.left_out_of(agreement), "left_out.csv", "Cases left out"),
            *pdf.warning_list(disagreements, "disagreements.csv", "Cases that disagree, worst first"),
            text("Methods", HEADING),
            text(f"The readings are from {agreement.readings}. {METHODS}"),
        ]
        pdf.add_page(canvas, account)


def _opening(agreement: Agreement) -> list[Flowable]:
    notes = pdf.warning_list(agreement.notes, "agreement.json", "Notes")
    return [text("Agreement with readers", TITLE), text(wording.counts_of(agreement)), *notes]


def _section(comparison: RaterComparison) -> list[Flowable]:
    table = pdf.figures([["", "Value", "95% interval"], *wording.rows_of(comparison)], HALF, 0.42)
    figures = [table, Spacer(0, 3), *(text(gap, SMALL) for gap in wording.gaps_of(comparison))]
    first, second = comparison.first.name, comparison.second.name
    if not comparison.pairs:
        picture, caption = Spacer(0, 0), ""
    elif comparison.scale.classes:
        picture, caption = _confusion_table(comparison), f"Cases. Rows: {first}. Columns: {second}."
    else:
        picture = _bland_altman_plot(comparison)
        caption = f"Bland-Altman plot of {second} minus {first}. Solid: the bias. Dashed: the limits of agreement."
    beside = [picture, Spacer(0, 3), text(shorten(caption, LONGEST_TEXT), SMALL)]
    title = text(shorten(wording.title_of(comparison), LONGEST_TEXT), HEADING)
    return [title, pdf.columns([figures, beside], [HALF, HALF], GAP), Spacer(0, 8)]


def _confusion_table(comparison: RaterComparison) -> Flowable:
    classes = comparison.scale.classes
    rows = [[name, *map(str, counts)] for name, counts in zip(classes, comparison.confusion, strict=True)]
    headings = [name.replace(" to ", " to\n") for name in classes]
    return pdf.figures([["", *headings], *rows], HALF, 0.2)


def _bland_altman_plot(comparison: RaterComparison) -> Drawing:
    means, differences = comparison.ratings.mean(1), np.diff(comparison.ratings)[:, 0]
    lines = (Statistic.BIAS, Statistic.LOWER_LIMIT, Statistic.UPPER_LIMIT)
    levels = [level for line in lines if (level := comparison.estimates[line].value) is not None]
    right = min(comparison.scale.highest, 5 * (means.max() // 5 + 1))
    reach = max(comparison.scale.tolerance / 2, 1.1 * np.abs([*differences, *levels]).max())
    series = [np.column_stack([means, differences]).tolist(), *([(0, level), (right, level)] for level in levels)]
    titles = (f"Mean of the two, {comparison.scale.words}", "Difference, points")
    drawing, plot = pdf_charts.line_plot(series, (0, right), (-reach, reach), titles, (HALF, PLOT_HEIGHT))
    plot.xValueAxis.joinAxisMode = "bottom"
    plot.lines[0].strokeColor = None
    plot.lines[0].symbol = makeMarker("FilledCircle", size=3.5, fillColor=ACCENT.clone(alpha=0.55), strokeColor=None)
    for index in range(1, len(series)):
        plot.lines[index].strokeColor, plot.lines[index].strokeWidth = ALERT, 0.7
        plot.lines[index].strokeDashArray = (3, 2) if index > 1 else None
    return drawing
