"""CSV and workbooks that a spreadsheet opens with their accents intact, and without running the user's text."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from CovidScreenLib.core.files import replacing

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
"""The beginnings that make a spreadsheet run a cell, by OWASP's list for CSV injection."""

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Excel takes a file for UTF-8 only if it begins with a byte order mark."""
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        write_rows(file, columns, rows, line_end="\r\n")


def write_rows(
    stream: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, object]], line_end: str = "\n"
) -> None:
    """A header and the rows. Pass numbers as numbers; None and absent keys give empty cells."""
    writer = csv.writer(stream, lineterminator=line_end)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: object) -> object:
    """Text that a spreadsheet would run gets an apostrophe in front. All other text is unchanged, so joins find it."""
    if isinstance(value, float):  # Most are, and a cohort's table has 250 a case.
        return value
    if isinstance(value, Path):
        value = str(value)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_workbook(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """For those who open it in a spreadsheet, which would turn the CSV's `001` into 1 and its `3-4` into a date."""
    from openpyxl import Workbook  # It is slow to import, and Slicer does not bundle it.
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles.numbers import FORMAT_TEXT

    book = Workbook(write_only=True)
    sheet = book.create_sheet(path.stem)
    sheet.freeze_panes = "B2"

    def cell(value: object) -> object:
        if value is None or isinstance(value, float | int):
            return value
        text = WriteOnlyCell(sheet, _NOT_IN_XML.sub(lambda match: ascii(match[0])[1:-1], str(value)))
        text.data_type = "s"  # Or text that begins with = would be a formula.
        text.number_format = FORMAT_TEXT  # It keeps text as text when the cell is edited.
        return text if text.value else None

    for values in (columns, *(map(row.get, columns) for row in rows)):
        sheet.append([cell(value) for value in values])
    book.save(path)
