import csv
import io
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from CovidScreenLib.export.tables import write_rows, write_table, write_workbook


def written(value):
    stream = io.StringIO(newline="")
    write_rows(stream, ["case", "other"], [{"case": value}], line_end="\r\n")
    return list(csv.reader(io.StringIO(stream.getvalue(), newline="")))[1][0]


@pytest.mark.parametrize("name", ["=1+1", " =A1", "+1", "-a", "@b", "\t1", "\r1"])
def test_what_a_spreadsheet_would_run_is_marked_as_text(name):
    assert written(name) == f"'{name}"


@pytest.mark.parametrize(
    "name", ["001", "1e5", "3-4", "1.10", "123456789012345678", "MAR1", "TRUE", "'a", 'a,"b"', "<b>", "肺 é", "a=b"]
)
def test_other_text_is_unchanged(name):
    assert written(name) == name


def test_numbers_stay_numbers_and_paths_are_text():
    assert [written(value) for value in (-1.5, None, Path("=a.png"))] == ["-1.5", "", "'=a.png"]


@settings(derandomize=True, deadline=None)
@given(st.text(alphabet="=+-@'\t\r\n ,\"01e.aé肺"))
def test_no_cell_is_a_formula_and_only_formulas_are_changed(text):
    cell = written(text)
    is_formula = text.lstrip().startswith(tuple("=+-@")) or text.startswith(("\t", "\r"))
    assert cell == "'" * is_formula + text
    assert not cell.lstrip().startswith(tuple("=+-@"))


def test_a_file_is_utf8_with_a_byte_order_mark(tmp_path):
    write_table(tmp_path / "table.csv", ["case", "percent"], [{"case": "肺", "percent": 1.5}])
    assert (tmp_path / "table.csv").read_bytes() == "\ufeffcase,percent\r\n肺,1.5\r\n".encode()


def test_a_workbook_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    names = ["001", "3-4", "=1+1", "#N/A", "TRUE", " 肺 <b>", "bell\a", "caf\udce9"]
    write_workbook(tmp_path / "t.xlsx", ["case", "percent"], [{"case": name, "percent": -1.5} for name in names])
    _, *rows = load_workbook(tmp_path / "t.xlsx").active.rows
    assert [case.value for case, _ in rows] == [*names[:-2], r"bell\x07", r"caf\udce9"]
    assert {(case.data_type, case.number_format, percent.value) for case, percent in rows} == {("s", "@", -1.5)}


def test_a_workbook_keeps_every_kind_of_cell_in_its_column(tmp_path):
    kept = [True, False, 0, 1e-7, 12, "a & {b}", "two\nlines", None]
    columns = [f"c{number}" for number in range(40)]
    rows = [
        dict(zip(columns, kept * 5, strict=True)),
        {"c0": float("nan"), "c1": "", "c2": "\uffff", "c39": "x" * 40_000},
    ]
    write_workbook(tmp_path / "t.xlsx", columns, rows)
    sheet = load_workbook(tmp_path / "t.xlsx").active
    header, first, second = sheet.values
    assert (list(header), list(map(repr, first)), sheet.freeze_panes) == (columns, list(map(repr, kept * 5)), "B2")
    assert (*second[:3], len(second[-1])) == (None, None, r"\uffff", 32_767)
