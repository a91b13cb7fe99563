"""A cohort on one page: its grades, its involvement, and the cases to look at first."""

from collections import Counter
from pathlib import Path

import numpy as np
from reportlab.platypus import Flowable

from CovidScreenLib.cohort.table.rows import Row, Status
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.export import pdf
from CovidScreenLib.export.pdf import charts as pdf_charts
from CovidScreenLib.export.pdf.typography import HEADING, TITLE, text

GAP = 16
SIZE = ((pdf.WIDTH - GAP) / 2, 185)
BAR_COLOUR = (35, 89, 140)


def write_summary_plot(rows: list[Row], passed_over: int, path: Path) -> None:
    outcomes = Counter(row["grade"] or ("Refused" if row["status"] == Status.REFUSED else "Not graded") for row in rows)
    counts = {str(name): outcomes[name] for name in (*Grade, "Not graded", "Refused")}
    charts: dict[str, Flowable] = {"Grades": pdf_charts.bars(counts, max(counts.values()), "%d", SIZE)}
    if graded := [row for row in rows if row["grade"]]:
        shares = [(row["right_percent"], row["left_percent"]) for row in graded]
        largest = min(100, 10 * (np.max(shares) // 10 + 1))
        litres = [row["total_volume_ml"] / 1000 for row in graded]
        charts |= {
            "Involvement of the worse lung": _histogram(np.max(shares, axis=1), np.linspace(0, largest, 21), "%"),
            "Right against left": pdf_charts.scatter(shares, largest, ("Right lung, %", "Left lung, %"), SIZE),
            "Volume of both lungs": _histogram(np.array(litres), np.arange(0, max(8, *litres) + 0.5, 0.25), "Litres"),
        }
    cells = [[text(title, HEADING), chart] for title, chart in charts.items()]
    pairs = [cells[first:][:2] for first in range(0, len(cells), 2)]
    reasons = [f"{row['case']}: {row['reason']}" for row in rows if row["reason"]]
    content = [
        text(_title(len(rows), len(graded)), TITLE),
        *([text(f"Files and folders passed over: {passed_over}. See passed_over.csv.")] if passed_over else []),
        *(pdf.columns(pair, [SIZE[0]] * len(pair), GAP) for pair in pairs),
        *pdf.warning_list(reasons, "cohort.csv", "Refused or not graded"),
    ]
    with pdf.document(path, "Cohort summary") as canvas:
        pdf.add_page(canvas, content)


def _title(cases: int, graded: int) -> str:
    if cases == 1:
        return "One case, graded" if graded else "One case, not graded"
    return f"Cohort of {cases} cases, {graded} of them graded"


def _histogram(values: np.ndarray, edges: np.ndarray, unit: str) -> Flowable:
    return pdf_charts.histogram(edges, [(np.histogram(values, edges)[0], BAR_COLOUR)], (unit, "Graded cases"), SIZE)
