import csv
import io
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from CovidScreenLib.export.csv_table import write_rows, write_table


def written(value):
    stream = io.StringIO(newline="")
    write_rows(stream, ["case", "other"], [{"case": value}], line_end="\r\n")
    return list(csv.reader(io.StringIO(stream.getvalue(), newline="")))[1][0]


@pytest.mark.parametrize(
    "name", ["=1+1", " =A1", "+1", "-a", "@b", "\t1", "007", "1e5", "3-4", "1.10", "123456789012345678", "MAR1", "TRUE"]
)
def test_what_a_spreadsheet_would_alter_is_marked_as_text(name):
    assert written(name) == f"'{name}"


@pytest.mark.parametrize("name", ["study_0001", "12", 'a,"b"', "<b>", "肺 é", "1.2.840.10008", "marker1", "a=b"])
def test_other_text_is_unchanged(name):
    assert written(name) == name


def test_numbers_stay_numbers_and_paths_are_text():
    assert [written(value) for value in (-1.5, None, Path("=a.png"))] == ["-1.5", "", "'=a.png"]


@settings(derandomize=True, deadline=None)
@given(st.text(alphabet="=+-@'\t\r\n ,\"01e.aé肺"))
def test_removing_one_apostrophe_gives_the_text_back(text):
    cell = written(text)
    assert cell.removeprefix("'") == text
    assert not cell.lstrip().startswith(tuple("=+-@"))


def test_a_file_is_utf8_with_a_byte_order_mark(tmp_path):
    write_table(tmp_path / "table.csv", ["case", "percent"], [{"case": "肺", "percent": 1.5}])
    assert (tmp_path / "table.csv").read_bytes() == "\ufeffcase,percent\r\n肺,1.5\r\n".encode()
