import pytest
from openpyxl import Workbook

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
        ("t.xlsx", CLEAN, "cannot be read"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(Refusal, match=cause):
        content(tmp_path / name)
