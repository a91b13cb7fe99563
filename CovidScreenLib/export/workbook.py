"""A table for those who open it in a spreadsheet, which would turn the CSV's `001` into 1 and its `3-4` into a date."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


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
