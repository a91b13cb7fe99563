"""A batch's output folder, apart from its cases."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from CovidScreenLib.cohort.table.first_table import FIRST_TABLE, PLOTS
from CovidScreenLib.cohort.table.rows import Status, analysed_row, is_our_column
from CovidScreenLib.storage import recognition
from CovidScreenLib.storage.batch_index import TABLE
from CovidScreenLib.storage.folder import OutputFolder
from CovidScreenLib.storage.records import read_records
from CovidScreenLib.storage.results import RESULT, read_findings

WORKBOOK, DICTIONARY, PASSED_OVER = "cohort.xlsx", "data_dictionary.csv", "passed_over.csv"
SUMMARY, CONTACT_SHEET, METHODS = "summary.pdf", "contact_sheet.pdf", "methods.txt"
OVERVIEW_FILES = (SUMMARY, FIRST_TABLE, *PLOTS, CONTACT_SHEET, METHODS, DICTIONARY, PASSED_OVER, WORKBOOK, TABLE)
_WORDED_BY_THE_BATCH = ("case", "status", "reason", "warnings", "input")


@dataclass
class OverviewFolder(OutputFolder):
    names: Sequence[str] = OVERVIEW_FILES

    def recognised(self, names: list[str]) -> set[str]:
        ours = {name for name in (SUMMARY, CONTACT_SHEET) if name in names and recognition.is_our_pdf(self.path / name)}
        try:
            return ours | {TABLE} if TABLE in names and _is_our_table(self.path / TABLE) else ours
        except (*recognition.UNREADABLE, csv.Error):
            return ours


def _is_our_table(path: Path) -> bool:
    """Whether each row is a recorded case's, with the figures of its result and no column of the user's."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    recorded = read_records(path.parent)
    if not (rows and recorded and all(map(is_our_column, rows[0]))):
        return False
    for row in rows:
        name = row["case"].removeprefix("'")
        folder = path.parent / name
        if row["status"] == Status.REFUSED:
            expected = {}
        elif name not in recorded:
            return False
        elif not (folder / RESULT).exists() or (folder / RESULT).stat().st_mtime_ns > path.stat().st_mtime_ns:
            continue  # The row is of a result that is no longer there.
        else:
            expected = analysed_row(name, "", read_findings(folder), [])
        for column in row.keys() - _WORDED_BY_THE_BATCH:
            value = expected.get(column)
            if (row[column] or "").removeprefix("'") != ("" if value is None else str(value)):
                return False
    return True
