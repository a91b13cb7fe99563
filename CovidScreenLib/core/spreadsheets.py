"""The user's tables, as spreadsheet programs save them: CSV and its kin in any usual encoding, and workbooks."""

import codecs
import csv
import io
import locale
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from CovidScreenLib.core.notices import Refusal

EXCEL_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *EXCEL_SUFFIXES)
DELIMITERS = ",;\t|"
LARGEST_WORKBOOK_MB = 200
"""Unpacked. A hundred thousand cases with fifty columns take less."""
MOST_CELLS = 20_000_000
"""In a sheet, counting the empty ones that lie before a row's last cell. Several times the largest cohort's table."""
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
            raise Refusal(
                "cell_empty",
                "{table}, line {line} gives no {column}. Fill it in, or remove the line.",
                table=self.table,
                line=self.line,
                column=column,
            )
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
    lines: dict[int, list[str]]
    """Those that hold anything, by their number from 1."""


@dataclass(frozen=True)
class HeadedSheet(Sheet):
    """Its `lines` are those below the headings, without any that repeat them."""

    heading_line: int
    headings: list[str]

    @property
    def ragged_lines(self) -> int:
        return sum(len(line) != len(self.headings) for line in self.lines.values())

    def column(self, place: int) -> dict[int, str]:
        return {number: line[place] if place < len(line) else "" for number, line in self.lines.items()}


def read_table(path: Path, required: Sequence[str]) -> list[Row]:
    """The rows under the first line that has a heading for each of the `required` columns."""
    found = find_headings(read_sheets(path), lambda line: _columns(line).keys() >= set(required))
    if not found:
        wanted = " and ".join(f"a {name} column ({', '.join(HEADINGS[name][:3])})" for name in required)
        raise Refusal("no_headings", "{table} has no heading line with {wanted}.", table=path, wanted=wanted)
    sheet = found[0]
    columns = {}
    for name, (place, *rivals) in _columns(sheet.headings).items():
        if rivals:
            raise Refusal(
                "column_twice",
                "{table}, line {line} has two {column} columns. Rename or remove one.",
                table=path,
                line=sheet.heading_line,
                column=name,
            )
        columns[name] = sheet.column(place)
    rows = [Row(path, number, {name: cells[number] for name, cells in columns.items()}) for number in sheet.lines]
    return [row for row in rows if any(row.cells.values())]


def read_sheets(path: Path) -> list[Sheet]:
    """Each way to see the file as cells: a workbook's sheets, or a text under each delimiter."""
    try:
        return list(_workbook_sheets(path) if path.suffix.lower() in EXCEL_SUFFIXES else _text_sheets(path))
    except (OSError, BadZipFile, zlib.error, EOFError, csv.Error, LookupError, ValueError, SyntaxError) as error:
        raise Refusal(
            "not_a_table", "{file} cannot be read as a table. Save it as CSV UTF-8, or as .xlsx.", file=path
        ) from error


def find_headings(sheets: Iterable[Sheet], are_headings: Callable[[list[str]], bool]) -> list[HeadedSheet]:
    """Each of a workbook's sheets that has a heading line, or a text under its own delimiter alone."""
    found = []
    for sheet in sheets:
        start = next((number for number, line in sheet.lines.items() if are_headings(line)), None)
        if start is not None:
            headings = sheet.lines[start]
            below = {number: line for number, line in sheet.lines.items() if number > start and line != headings}
            # In a workbook a cell's column is never in doubt, even where it has no heading.
            width = max(map(len, below.values()), default=0) if sheet.name else 0
            found.append(HeadedSheet(sheet.name, below, start, headings + [""] * (width - len(headings))))
    if found and not found[0].name:
        return [min(found, key=lambda sheet: sheet.ragged_lines)]
    return found


def plain_heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).casefold()


def plain_name(cell: str) -> str:
    """The same however it was typed or saved: a spreadsheet turns 007 into 7 or 7.0."""
    return re.sub(r"^'?0*(\d+)([.,]0+)?$", r"\1", " ".join(cell.casefold().split()))


def _workbook_sheets(path: Path) -> Iterator[Sheet]:
    from openpyxl import load_workbook

    with ZipFile(path) as archive:
        parts = archive.infolist()
    if any(part.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for part in parts):
        raise BadZipFile("The format allows no other compression.")
    if sum(part.file_size for part in parts) > LARGEST_WORKBOOK_MB * 1e6:
        raise Refusal(
            "table_too_large",
            "{workbook} unpacks to over {limit} MB. Save the table by itself, or as CSV.",
            workbook=path,
            limit=LARGEST_WORKBOOK_MB,
        )
    # Unless it only reads, openpyxl makes an object of every cell up to the last one that is coloured or merged.
    with closing(load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Or each row would be as wide as the widest.
            yield Sheet(sheet.title, _filled_lines(sheet.iter_rows(), path))


def _filled_lines(rows: Iterable[Sequence], path: Path) -> dict[int, list[str]]:
    lines, cell_count = {}, 0
    for number, row in enumerate(rows, 1):
        cell_count += len(row) or 1
        if cell_count > MOST_CELLS:
            raise Refusal(
                "table_too_large",
                "{workbook} has a sheet of over {limit:,} cells. Save the table by itself, or as CSV.",
                workbook=path,
                limit=MOST_CELLS,
            )
        width = max((cell.column for cell in row if cell.value is not None), default=0)
        line = [_tidy(_as_shown(cell.value, cell.number_format or "")) for cell in row[:width]]
        if any(line):
            lines[number] = line
    return lines


def _as_shown(value: object, number_format: str) -> object:
    """A workbook holds 35% as 0.35. A percent sign that the format quotes or escapes is only a label."""
    is_percent = "%" in re.sub(r'"[^"]*"|\\.', "", number_format)
    return f"{100 * value:g}%" if is_percent and isinstance(value, int | float) else value


def _text_sheets(path: Path) -> Iterator[Sheet]:
    text = _decoded(path.read_bytes())
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        lines = ([_tidy(cell) for cell in line] for line in reader)
        yield Sheet("", {number: line for number, line in enumerate(lines, 1) if any(line)})


def _decoded(data: bytes) -> str:
    """Unicode, or else the code page in which this machine's Excel saves, or else the Western one.

    Guessing from the letters is worse: in a few names among ASCII, charset-normalizer takes Muñoz for Muńoz.
    """
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if is_utf_16 else ("utf-8-sig", locale.getencoding(), "cp1252"):
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := data.decode(encoding).rstrip("\0")):
                return text
    raise ValueError("It is not text.")


def _tidy(cell: object) -> str:
    return "" if cell is None else unicodedata.normalize("NFC", str(cell)).strip().strip("\ufeff\u200b\x1a\0")


def _columns(line: list[str]) -> dict[str, list[int]]:
    headings = [plain_heading(cell) for cell in line]
    found = {name: next((word for word in words if word in headings), None) for name, words in HEADINGS.items()}
    return {name: [i for i, heading in enumerate(headings) if heading == word] for name, word in found.items() if word}
