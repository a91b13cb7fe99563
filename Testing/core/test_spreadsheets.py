import locale
import tracemalloc
import zipfile

import pytest
from openpyxl import Workbook
from openpyxl.styles import PatternFill

from CovidScreenLib.core import spreadsheets
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.spreadsheets import read_table

CLEAN = "file,grade,patient\nscans/Müller é.nii,CT-1,7\nscans/b.nii,NOR,p2\n"


def content(path):
    rows = read_table(path, ["file", "label"])
    return [(row.file.relative_to(path.parent).as_posix(), row.needed("label"), row.patient) for row in rows]


EXPECTED = [("scans/Müller é.nii", "CT-1", "7"), ("scans/b.nii", "NOR", "p2")]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("sep=;\n" + CLEAN.replace(",", ";")).replace("\n", "\r\n").encode(),
        ("Cohort, 2020\n\n" + CLEAN + ",,\n\n").encode(),
        CLEAN.replace("\n", "\r").replace(",", " , ").encode(),
        CLEAN.replace("file,grade,patient", "File Path,GRADE,Patient ID").encode(),
        CLEAN.replace("scans/", "scans\\").encode(),
        CLEAN.replace("scans/", "/scans/").encode(),
        CLEAN.replace(",7", ",007").replace("p2", "P2").encode(),
        CLEAN.replace(",7", ",7.0").encode(),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "t.csv").write_bytes(data)
    assert content(tmp_path / "t.csv") == EXPECTED


def test_a_workbook_with_a_cover_sheet_and_numbers(tmp_path):
    book = Workbook()
    book.active.append(["About this cohort"])
    sheet = book.create_sheet()
    for line in (["Title"], [], [None, "path", "grade", "patient"], *([None, *row] for row in EXPECTED)):
        sheet.append([7 if cell == "7" else cell for cell in line])
    book.save(tmp_path / "t.xlsx")
    assert content(tmp_path / "t.xlsx") == EXPECTED


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", CLEAN.replace(",p2", ","), "line 3 gives no patient"),
        ("t.csv", CLEAN.replace("NOR", "#N/A"), "line 3 gives no label"),
        ("t.csv", CLEAN.replace("grade", "x"), "no heading line"),
        ("t.csv", CLEAN.replace("patient", "grade"), "two label columns"),
        ("t.csv", "", "no heading line"),
        ("t.csv", "\0".join(CLEAN), "cannot be read"),
        ("t.xlsx", CLEAN, "cannot be read"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(Refusal, match=cause):
        content(tmp_path / name)


WESTERN = ["Muñoz", "Søren Åberg", "São João", "Strauß", "François", "d\u2019Arcy"]


@pytest.mark.parametrize(
    ("machine", "saved_as", "names"),
    [
        ("UTF-8", "cp1252", WESTERN),
        ("cp1252", "cp1252", WESTERN),
        ("cp1250", "cp1250", ["Łódź", "Dvořák"]),
        ("cp1251", "cp1251", ["Пётр Сидоров"]),
        ("cp1251", "utf-8", ["Иванов", "Muñoz"]),
        ("cp1254", "cp1254", ["Şahin Doğan"]),
        ("cp932", "cp932", ["山田太郎"]),
        ("cp936", "gbk", ["张三"]),
        ("cp936", "utf-16", ["张三", "Muñoz"]),
    ],
)
def test_names_survive_the_encoding_that_excel_saves_in(machine, saved_as, names, tmp_path, monkeypatch):
    monkeypatch.setattr(locale, "getencoding", lambda: machine)
    for name in names:
        for plain_lines in (0, 200):
            text = "file,grade\r\n" + "a.nii,NOR\r\n" * plain_lines + f"{name},NOR\r\n"
            (tmp_path / "t.csv").write_bytes(text.encode(saved_as))
            assert read_table(tmp_path / "t.csv", ["file"])[-1].cells["file"] == name


@pytest.fixture
def book():
    book = Workbook()
    for line in [("file", "grade", "patient"), *EXPECTED]:
        book.active.append(line)
    return book


def test_a_coloured_cell_and_a_merged_range_far_away_cost_nothing(book, tmp_path):
    book.active["XFD20000"].fill = PatternFill("solid", fgColor="FFFF00")
    book.active.merged_cells.add("E10:XFC19000")
    book.save(tmp_path / "t.xlsx")
    tracemalloc.start()
    try:
        assert content(tmp_path / "t.xlsx") == EXPECTED
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_a_row_after_a_long_gap_keeps_its_line_number(book, tmp_path):
    book.active["A5000"] = "scans/c.nii"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(Refusal, match="line 5000 gives no label"):
        content(tmp_path / "t.xlsx")


@pytest.mark.parametrize(("limit", "cause"), [("LARGEST_WORKBOOK_MB", "unpacks to over"), ("MOST_CELLS", "cells")])
def test_a_workbook_past_a_limit_is_refused(limit, cause, book, tmp_path, monkeypatch):
    book.save(tmp_path / "t.xlsx")
    monkeypatch.setattr(spreadsheets, limit, 0.001)
    with pytest.raises(Refusal, match=cause):
        content(tmp_path / "t.xlsx")


def test_a_workbook_packed_again_by_bzip2_is_refused_unread(book, tmp_path):
    book.save(tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.xlsx", "a", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("xl/extra.xml", "<a/>")
    with pytest.raises(Refusal, match="cannot be read"):
        content(tmp_path / "t.xlsx")
