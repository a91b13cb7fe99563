"""Where in a file the readings stand: the heading line, the case column and the other columns."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.spreadsheets import HeadedSheet, find_headings, plain_heading, read_sheets

_OWN_NAMES = (
    *("case", "caseid", "casename", "caseno", "casenumber"),
    *("file", "filename", "filepath", "path", "studyfile", "scan", "scanid", "folder", "image"),
)
_OTHER_NAMES = ("study", "studyid", "patient", "patientid", "subject", "subjectid", "name", "id")
ACCESSION_HEADINGS = ("accession", "accessionnumber", "accessionno", "accno")
PATIENT_ID_HEADINGS = ("patientid", "mrn", "medicalrecordnumber")
CASE_HEADINGS = (*_OWN_NAMES, *_OTHER_NAMES, *ACCESSION_HEADINGS, *PATIENT_ID_HEADINGS)
"""Where a table has several of them, the earliest counts."""
_WITH_ACCESSION_NUMBERS = (*_OWN_NAMES, *ACCESSION_HEADINGS, *CASE_HEADINGS)
"""Where the batch has them. One tells a patient's visits apart, as the patient's ID does not."""
LARGEST_FILE_MB = 20
"""A hundred thousand cases take less, so a larger file is something else, such as a scan."""


@dataclass(frozen=True)
class ReadingsColumn:
    heading: str
    place: int
    """From 1."""
    cells: dict[int, str]
    """By line, from 1."""


@dataclass(frozen=True)
class Table:
    path: Path
    cases: ReadingsColumn
    others: list[ReadingsColumn]
    notes: list[str]


def read_readings(path: Path, case_heading: str | None, has_accession_numbers: bool = False) -> Table:
    if not path.is_file():
        raise Refusal("no_readings", "{file} is not a file. Give the table of readings, as CSV or .xlsx.", file=path)
    if path.stat().st_size > LARGEST_FILE_MB * 1e6:
        sentence = "{file} is over {limit_mb} MB, which is too large for a table of readings."
        raise Refusal("readings_too_large", sentence, file=path, limit_mb=LARGEST_FILE_MB)
    sheets, known = read_sheets(path), _WITH_ACCESSION_NUMBERS if has_accession_numbers else CASE_HEADINGS
    for wanted in [plain_heading(case_heading)] if case_heading else known:
        if found := find_headings(sheets, partial(_has_heading, wanted)):
            return _table(path, found[0], wanted, [sheet.name for sheet in found[1:]])
    raise Refusal(
        "no_case_column",
        "{file} has no heading line with a column '{heading}' and a column for a reader. "
        "Give the column of case names that heading.",
        shell='Or name it with --column "HEADING=case".',
        file=path,
        heading=case_heading or "case",
    )


def _has_heading(wanted: str, line: list[str]) -> bool:
    return sum(map(bool, line)) > 1 and wanted in map(plain_heading, filter(None, line))


def _table(path: Path, sheet: HeadedSheet, case_heading: str, other_sheets: list[str]) -> Table:
    headings = [" ".join(cell.split()) for cell in sheet.headings]
    for number, line in sheet.lines.items():
        if any(line[len(headings) :]):
            raise Refusal(
                "cells_without_heading",
                "{file}, line {line} has more cells than there are headings. "
                "Give each column a heading, and put quotes around a cell that holds a comma.",
                file=path,
                line=number,
            )
    columns = [ReadingsColumn(heading, at + 1, sheet.column(at)) for at, heading in enumerate(headings)]
    cases, *rivals = [column for column in columns if plain_heading(column.heading) == case_heading]
    if any(rival.cells != cases.cells for rival in rivals):
        sentence = "{file}, line {line} has two columns '{heading}'. Rename or remove one."
        raise Refusal("repeated_heading", sentence, file=path, line=sheet.heading_line, heading=cases.heading)
    others = [column for column in columns if column is not cases and (column.heading or any(column.cells.values()))]
    notes = [f"Only the sheet '{sheet.name}' is read, not '{name}'. Put all readers on one." for name in other_sheets]
    return Table(path, cases, others, notes)
