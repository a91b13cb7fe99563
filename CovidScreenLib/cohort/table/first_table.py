"""The table with which a paper begins: medians and quartiles of the graded cases, in all and by grade."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from CovidScreenLib.analysis.measurements import LOBES
from CovidScreenLib.cohort.table.rows import Row
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.export.tables import write_table

FIRST_TABLE = "table_1.csv"
PLOTS = ("plot_grades.svg", "plot_involvement.svg", "plot_right_against_left.svg", "plot_volume.svg")
"""Named here, since the summary that draws them needs reportlab."""
GROUPS = ("All", *Grade)
CHARACTERISTICS = {
    "age_years": "Age, years",
    "total_percent": "Involvement of both lungs, %",
    "worse_lung_percent": "Involvement of the worse lung, %",
    "total_ground_glass_percent": "Ground glass, %",
    "total_consolidation_percent": "Consolidation, %",
    **{f"{lobe.in_columns}_percent": f"{lobe.label}, involvement, %" for lobe in LOBES},
    **{f"{lobe.in_columns}_score": f"{lobe.label}, score of 5" for lobe in LOBES},
    "severity_score": "CT severity score, of 25",
    "total_volume_ml": "Lung volume, mL",
    "total_weight_g": "Lung weight, g",
}
"""By their columns in cohort.csv."""


class Spread(NamedTuple):
    n: int
    median: float | None = None
    q1: float | None = None
    q3: float | None = None


def cases_by_group(rows: list[Row]) -> dict[str, list[Row]]:
    """A case without a grade is in none, since its figures may be of part of a chest."""
    return {"All": [row for row in rows if row["grade"]]} | {
        str(grade): [row for row in rows if row["grade"] == grade] for grade in Grade
    }


def first_table(rows: list[Row]) -> dict[str, list[Spread]]:
    """By characteristic, for each of GROUPS. What no case has is left out."""
    groups = cases_by_group(rows).values()
    table = {label: [_spread(cases, column) for cases in groups] for column, label in CHARACTERISTICS.items()}
    return {label: spreads for label, spreads in table.items() if spreads[0].n}


def write_first_table(rows: list[Row], path: Path) -> None:
    columns = ["characteristic", *(f"{group}_{figure}" for group in GROUPS for figure in Spread._fields)]
    counts = {"Graded cases": [Spread(len(cases)) for cases in cases_by_group(rows).values()]}
    lines = [
        dict(zip(columns, [label, *(figure for spread in spreads for figure in spread)], strict=True))
        for label, spreads in (counts | first_table(rows)).items()
    ]
    write_table(path, columns, lines)


def _spread(cases: list[Row], column: str) -> Spread:
    values = [case[column] for case in cases if case.get(column) is not None]
    return Spread(len(values), *np.percentile(values, (50, 25, 75)).round(2).tolist()) if values else Spread(0)
