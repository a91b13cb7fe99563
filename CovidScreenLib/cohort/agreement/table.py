"""Where in a file the readings stand: the heading line, the case column and the other columns."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.spreadsheets import HeadedSheet, find_headings, plain_heading, read_sheets

CASE_HEADINGS = (
    *("case", "caseid", "casename", "caseno", "casenumber"),
    *("file", "filename", "filepath", "path", "studyfile", "scan", "scanid", "folder", "image"),
    *("study", "studyid", "patient", "patientid", "subject", "subjectid", "name", "id"),
)
"""Where a table has several of them, the earliest counts."""
LARGEST_FILE_MB = 20
"""A hundred thousand cases take less, so a larger file is something else, such as a scan."""


@dataclass(frozen=True)
class Column:
    heading: str
    place: int
    """From 1."""
    cells: dict[int, str]
    """By line, from 1."""


@dataclass(frozen=True)
class Table:
    path: Path
    cases: Column
    others: list[Column]
    notes: list[str]


def read_readings(path: Path, case_heading: str | None) -> Table:
    if not path.is_file():
        raise Refusal(f"{path} is not a file. Give the table of readings, as CSV or .xlsx.")
    if path.stat().st_size > LARGEST_FILE_MB * 1e6:
        raise Refusal(f"{path} is over {LARGEST_FILE_MB} MB, which is too large for a table of readings.")
    sheets = read_sheets(path)
    for wanted in [plain_heading(case_heading)] if case_heading else CASE_HEADINGS:
        if found := find_headings(sheets, partial(_has_heading, wanted)):
            return _table(path, found[0], wanted, [sheet.name for sheet in found[1:]])
    raise Refusal(
        f"{path} has no heading line with a column '{case_heading or 'case'}' and a column for a reader. "
        'Give the column of case names that heading, or name it with --column "HEADING=case".'
    )


def _has_heading(wanted: str, line: list[str]) -> bool:
    return sum(map(bool, line)) > 1 and wanted in map(plain_heading, filter(None, line))


def _table(path: Path, sheet: HeadedSheet, case_heading: str, other_sheets: list[str]) -> Table:
    headings = [" ".join(cell.split()) for cell in sheet.headings]
    for number, line in sheet.lines.items():
        if any(line[len(headings) :]):
            raise Refusal(
                f"{path}, line {number} has more cells than there are headings. "
                "Give each column a heading, and put quotes around a cell that holds a comma."
            )
    columns = [Column(heading, at + 1, sheet.column(at)) for at, heading in enumerate(headings)]
    cases, *rivals = [column for column in columns if plain_heading(column.heading) == case_heading]
    if any(rival.cells != cases.cells for rival in rivals):
        raise Refusal(f"{path}, line {sheet.heading_line} has two columns '{cases.heading}'. Rename or remove one.")
    others = [column for column in columns if column is not cases and (column.heading or any(column.cells.values()))]
    notes = [f"Only the sheet '{sheet.name}' is read, not '{name}'. Put all readers on one." for name in other_sheets]
    return Table(path, cases, others, notes)
