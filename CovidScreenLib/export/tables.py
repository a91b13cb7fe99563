"""CSV that a spreadsheet opens with its accents intact, and without running the user's text."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from CovidScreenLib.core.files import replacing

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
"""The beginnings that make a spreadsheet run a cell, by OWASP's list for CSV injection."""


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
