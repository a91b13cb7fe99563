"""CSV that a spreadsheet opens with its accents intact and the user's text still text."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from CovidScreenLib.atomic import replacing

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_ALTERED_BY_SPREADSHEETS = re.compile(
    rf"""\s*[=+\-@].* | [\t\r'].*                       # a formula, or our own mark
    | \s*( 0\d+ | \d{{12,}} | [\d.]+e[+-]?\d+           # 007, a long ID, 1e5
         | \d*([.,:/-]\d+){{1,2}}%? | \d+% | \(\d+\)    # 1.10, 3-4, 12:30, 5%, (1)
         | {_MONTH}[ -]?\d+ | \d+[ -]?{_MONTH}          # mar1
         | true | false )\s*""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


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
    """Text that a spreadsheet would run, or turn into a number or date, gets an apostrophe in front."""
    if isinstance(value, Path):
        value = str(value)
    return f"'{value}" if isinstance(value, str) and _ALTERED_BY_SPREADSHEETS.fullmatch(value) else value
