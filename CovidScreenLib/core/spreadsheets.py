"""Tables of files, labels and patients, as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

from CovidScreenLib.core.notices import Refusal

EXCEL_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *EXCEL_SUFFIXES)
DELIMITERS = ",;\t|"
HEADINGS = {
    "file": ("file", "path", "filename", "filepath", "studyfile", "scan", "image", "folder"),
    "label": ("grade", "label", "class", "category", "severity"),
    "patient": ("patient", "patientid", "subject", "subjectid", "group"),
    "source": ("source", "hospital", "site"),
    "modality": ("modality",),
    "case": ("case",),
    "known": ("known",),
}
"""Each column's possible headings. Where a table has several of them, the earliest counts."""
NO_VALUE = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")


@dataclass(frozen=True)
class Row:
    table: Path
    line: int
    cells: Mapping[str, str]
    """By the keys of HEADINGS, for the columns that the table has."""

    @property
    def place(self) -> str:
        return f"{self.table}, line {self.line}"

    def needed(self, column: str) -> str:
        if self.cells[column].casefold() in NO_VALUE:
            raise Refusal(f"{self.place} gives no {column}. Fill it in, or remove the line.")
        return self.cells[column]

    @property
    def patient(self) -> str:
        """Spelt one way, since a patient split in two leaks."""
        if "patient" not in self.cells:
            return ""
        return plain_name(self.needed("patient"))

    @property
    def file(self) -> Path:
        """Relative to the table. MosMed's paths are so too, though they begin with a slash."""
        text = self.needed("file").replace("\\", "/")
        beside = self.table.parent / text.lstrip("/")
        is_elsewhere = Path(text).is_absolute() and Path(text).parent.is_dir() and not beside.exists()
        return Path(text) if is_elsewhere else beside


@dataclass(frozen=True)
class Sheet:
    name: str
    """Empty for a text file."""
    lines: list[list[str]]


def read_table(path: Path, required: Sequence[str]) -> list[Row]:
    """The rows under the first line that has a heading for each of the `required` columns."""
    for sheet in sheets_of(path):
        for start, line in enumerate(sheet.lines):
            columns = _columns(line)
            if all(name in columns for name in required):
                return _rows(path, sheet.lines, start, columns)
    wanted = " and ".join(f"a {name} column ({', '.join(HEADINGS[name][:3])})" for name in required)
    raise Refusal(f"{path} has no heading line with {wanted}.")


def sheets_of(path: Path) -> Iterator[Sheet]:
    """Each way to see the file as cells: a workbook's sheets, or a text under each delimiter."""
    try:
        yield from _workbook_sheets(path) if path.suffix.lower() in EXCEL_SUFFIXES else _text_sheets(path)
    except (OSError, BadZipFile, csv.Error, KeyError, ValueError, SyntaxError) as error:
        raise Refusal(f"{path} cannot be read as a table. Save it as CSV or as .xlsx.") from error


def plain_heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).casefold()


def plain_name(cell: str) -> str:
    """The same however it was typed or saved: a spreadsheet turns 007 into 7 or 7.0."""
    return re.sub(r"^'?0*(\d+)([.,]0+)?$", r"\1", " ".join(cell.casefold().split()))


def _workbook_sheets(path: Path) -> Iterator[Sheet]:
    from openpyxl import load_workbook

    for sheet in load_workbook(path, data_only=True).worksheets:
        lines = [[_tidy(_as_shown(cell.value, cell.number_format)) for cell in line] for line in sheet.iter_rows()]
        yield Sheet(sheet.title, lines)


def _as_shown(value: object, number_format: str) -> object:
    """A workbook holds 35% as 0.35. A percent sign that the format quotes or escapes is only a label."""
    is_percent = "%" in re.sub(r'"[^"]*"|\\.', "", number_format)
    return f"{100 * value:g}%" if is_percent and isinstance(value, int | float) else value


def _text_sheets(path: Path) -> Iterator[Sheet]:
    from charset_normalizer import from_path

    if (text := from_path(path).best()) is None:
        raise ValueError("not text")
    for delimiter in DELIMITERS:
        lines = csv.reader(io.StringIO(str(text), newline=None), delimiter=delimiter, skipinitialspace=True)
        yield Sheet("", [[_tidy(cell) for cell in line] for line in lines])


def _tidy(cell: object) -> str:
    return "" if cell is None else unicodedata.normalize("NFC", str(cell)).strip().strip("\ufeff\u200b\x1a\0")


def _columns(line: list[str]) -> dict[str, list[int]]:
    headings = [plain_heading(cell) for cell in line]
    found = {name: next((word for word in words if word in headings), None) for name, words in HEADINGS.items()}
    return {name: [i for i, heading in enumerate(headings) if heading == word] for name, word in found.items() if word}


def _rows(path: Path, grid: list[list[str]], start: int, columns: dict[str, list[int]]) -> list[Row]:
    if twice := [name for name, places in columns.items() if len(places) > 1]:
        raise Refusal(f"{path}, line {start + 1} has two {twice[0]} columns. Rename or remove one.")
    rows = []
    for number, line in enumerate(grid[start + 1 :], start + 2):
        cells = {name: line[place] if place < len(line) else "" for name, (place,) in columns.items()}
        if any(cells.values()) and line != grid[start]:
            rows.append(Row(path, number, cells))
    return rows
