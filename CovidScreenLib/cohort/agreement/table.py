"""A table of readings as it was typed: its heading line, its columns, and the number or band in a cell."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.spreadsheets import NO_VALUE, HeadedSheet, find_headings, plain_heading, read_sheets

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

HIGHEST_SCORE, HIGHEST_LOBE_SCORE = 25, 5
NONE = "none"
"""A reader means no disease by it, and Python no value."""
BAND_STEP = 5
"""Bands end at its multiples, so 26-49 is the band from 25 to 50."""

_FIGURE = r"(\d+(?:[.,]\d+)?)\s*%?"
_NUMBER = re.compile(r"'?([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d\d?)?)\s*(%|/\s*2?5)?")
_BELOW = re.compile(rf"(?:<=?|\u2264|under|up to|less than|below)\s*{_FIGURE}")
_ABOVE = re.compile(rf"(?:>=?|\u2265|over|more than|above)\s*{_FIGURE}")
_BETWEEN = re.compile(rf">?\s*{_FIGURE}\s*(?:[-~\u2010-\u2014\u2212]|to)\s*[<\u2264]?\s*{_FIGURE}")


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


class Suffix(Enum):
    PERCENT = auto()
    OF_25 = auto()
    OF_5 = auto()


@dataclass(frozen=True)
class Number:
    value: float
    suffix: Suffix | None


@dataclass(frozen=True)
class Band:
    low: float
    high: float


def is_blank(cell: str) -> bool:
    return cell.casefold() in NO_VALUE and cell.casefold() != NONE


def number_in(cell: str) -> Number | None:
    """A comma is a decimal one, since no reading reaches a thousand."""
    if not (match := _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell))):
        return None
    suffixes = {"%": Suffix.PERCENT, "/25": Suffix.OF_25, "/5": Suffix.OF_5}
    return Number(_decimal(match[1]), suffixes.get("".join((match[2] or "").split())))


def band_in(cell: str) -> Band | None:
    text = unicodedata.normalize("NFKC", cell).casefold().removeprefix("'")
    if match := _BELOW.fullmatch(text):
        band = Band(0, _decimal(match[1]))
    elif match := _ABOVE.fullmatch(text):
        band = Band(_decimal(match[1]), 100)
    elif match := _BETWEEN.fullmatch(text):
        band = Band(_decimal(match[1]), _decimal(match[2]))
    else:
        return None
    return band if band.low < band.high <= 100 else None


def adjoining(bands: Collection[Band]) -> dict[Band, Band]:
    """Each band as it is meant, with no gap to its neighbours: 1-25 and 26-49 are 0 to 25 and 25 to 50."""
    highs = {band.high: band.high + ((band.high + 1) % BAND_STEP == 0) for band in bands}

    def low_end(low: float) -> float:
        if low in highs:
            return highs[low]
        return highs.get(low - 1, low - ((low - 1) % BAND_STEP == 0))

    return {band: Band(low_end(band.low), highs[band.high]) for band in bands}


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))
