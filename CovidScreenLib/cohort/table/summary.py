"""A cohort on one page: its grades, its involvement, its first table, and the cases to look at first."""

from collections import Counter
from pathlib import Path

import numpy as np
from reportlab.graphics.shapes import Drawing
from reportlab.platypus import Flowable

from CovidScreenLib.cohort.table.first_table import (
    FIRST_TABLE,
    PLOTS,
    Spread,
    cases_by_group,
    first_table,
    write_first_table,
)
from CovidScreenLib.cohort.table.rows import Row, Status
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.export import pdf
from CovidScreenLib.export.pdf import charts as pdf_charts
from CovidScreenLib.export.pdf.typography import HEADING, TITLE, text

GAP = 16
SIZE = ((pdf.WIDTH - GAP) / 2, 140)
BAR_COLOUR = (35, 89, 140)


def write_summary_plot(rows: list[Row], passed_over: int, path: Path) -> None:
    """Beside it go the first table as CSV, and each plot as a file of its own."""
    graded = cases_by_group(rows)["All"]
    charts = _charts(rows, graded)
    for name, chart in zip(PLOTS, charts.values(), strict=True):
        path.with_name(name).write_text(pdf_charts.as_svg(chart), encoding="utf-8")
    write_first_table(rows, path.with_name(FIRST_TABLE))
    cells = [[text(title, HEADING), chart] for title, chart in charts.items()][: None if graded else 1]
    pairs = [cells[first:][:2] for first in range(0, len(cells), 2)]
    reasons = [f"{row['case']}: {row['reason']}" for row in rows if row["reason"]]
    content = [
        text(_title(len(rows), len(graded)), TITLE),
        *([text(f"Files and folders passed over: {passed_over}. See passed_over.csv.")] if passed_over else []),
        *(pdf.columns(pair, [SIZE[0]] * len(pair), GAP) for pair in pairs),
        *([text("Medians, with their quartiles", HEADING), _medians(rows)] if graded else []),
        *pdf.warning_list(reasons, "cohort.csv", "Refused or not graded"),
    ]
    with pdf.document(path, "Cohort summary") as canvas:
        pdf.add_page(canvas, content)


def _charts(rows: list[Row], graded: list[Row]) -> dict[str, Drawing]:
    """By title, in the order of PLOTS."""
    outcomes = Counter(row["grade"] or ("Refused" if row["status"] == Status.REFUSED else "Not graded") for row in rows)
    counts = {str(name): outcomes[name] for name in (*Grade, "Not graded", "Refused")}
    shares = [(row["right_percent"], row["left_percent"]) for row in graded]
    worse, litres = [max(pair) for pair in shares], [row["total_volume_ml"] / 1000 for row in graded]
    largest = min(100, 10 * (max(worse, default=0) // 10 + 1))
    return {
        "Grades": pdf_charts.bars(counts, max(counts.values()), "%d", SIZE),
        "Involvement of the worse lung": _histogram(worse, np.linspace(0, largest, 21), "Worse lung, % involved"),
        "Right against left": pdf_charts.scatter(shares, largest, ("Right lung, %", "Left lung, %"), SIZE),
        "Volume of both lungs": _histogram(litres, np.arange(0, max([8, *litres]) + 0.5, 0.25), "Both lungs, litres"),
    }


def _medians(rows: list[Row]) -> Flowable:
    def cell(spread: Spread) -> str:
        if not spread.n:
            return "-"
        median, low, high = (
            f"{round(value, None if value >= 100 else 1):g}" for value in spread[1:] if value is not None
        )
        return f"{median} ({low}\u2013{high})"

    headings = [f"{group} (n = {len(cases)})" for group, cases in cases_by_group(rows).items()]
    lines = [[label, *map(cell, spreads)] for label, spreads in first_table(rows).items()]
    return pdf.figures([["", *headings], *lines], pdf.WIDTH, 0.25, size=7)


def _title(cases: int, graded: int) -> str:
    if cases == 1:
        return "One case, graded" if graded else "One case, not graded"
    return f"Cohort of {cases} cases, {graded} of them graded"


def _histogram(values: list[float], edges: np.ndarray, unit: str) -> Drawing:
    return pdf_charts.histogram(edges, [(np.histogram(values, edges)[0], BAR_COLOUR)], (unit, "Graded cases"), SIZE)
