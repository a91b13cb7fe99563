"""Tables as people save them."""

from dataclasses import replace

import pytest
from openpyxl import Workbook

from CovidScreenLib.cohort.agreement.columns import sort_columns
from CovidScreenLib.cohort.agreement.joining import CaseFinder, Join
from CovidScreenLib.cohort.agreement.table import read_readings
from CovidScreenLib.cohort.review_cases import batch_cases
from CovidScreenLib.core.notices import Refusal
from Testing.cohort.agreement.made_batches import CASES, make_batch

CLEAN = "case,A,B %,C score\n007,NOR,0,0\nP2,MiNCP,7.5,6\nMüller,SeNCP,30,19\n"
EXPECTED = {
    "A": ("grade", {"007": 0, "P2": 1, "Müller": 3}),
    "B %": ("percent", {"007": 0, "P2": 7.5, "Müller": 30}),
    "C score": ("score", {"007": 0, "P2": 6, "Müller": 19}),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return batch_cases(make_batch(tmp_path_factory.mktemp("batch")))


@pytest.fixture
def read(cases, tmp_path):
    def read(content, told=None):
        path = tmp_path / ("t.xlsx" if isinstance(content, Workbook) else "t.csv")
        if isinstance(content, Workbook):
            content.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = read_readings(path, None)
        join, columns = Join(table, cases, without_rejected=False), sort_columns(table, told or {})
        readers = [join.reader(*reader) for reader in columns.readers]
        return {own.name: (own.scale.measure, own.values) for own in readers}, " ".join([*table.notes, *columns.notes])

    return read


def column_of(heading, cells):
    return "\n".join([f"case,{heading}", *(f"{case},{cell}" for case, cell in zip(CASES, cells.split(), strict=False))])


def with_column(heading, *cells):
    return "".join(f"{line},{cell}\n" for line, cell in zip(CLEAN.splitlines(), (heading, *cells), strict=True))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\r\nReadings, 2020\r\n\r\n" + CLEAN.replace(",", ";").replace("7.5", "7,5") + ";;;\r\n",
        CLEAN.replace("7.5", '"7,5 %"').replace(",30", ",30%").replace(",19", ",19/25"),
        CLEAN.replace("NOR", "normal").replace("MiNCP", "CT-1").replace("SeNCP", " ct 4 "),
        CLEAN.replace("NOR", "0").replace("SeNCP", "3.0"),
        CLEAN.replace("case", "Patient ID").replace("007", "7").replace("P2", "p2").replace("ü", "u\u0308"),
        CLEAN.replace("007", "'007").replace("P2", r"D:\scans\P2.NII.GZ").replace("ller", "ller.nii"),
        CLEAN + "7.0,NOR,,\n" + CLEAN,
        CLEAN.replace("7.5", "") + "P2,,7.5,\n",
        with_column("Comment", "normal", '"mild, I think"', "severe"),
        with_column("Dr C", "fine", "motion", "mild"),
        CLEAN.replace("7.5", "7.50E+00").replace("NOR", "\uff2e\uff2f\uff32"),
        with_column("SpO2 %", 98, 95, 88),
        with_column("CO-RADS score", 1, 4, 5),
        with_column("Age", 34, 61, 80),
        with_column("No.", 1, 2, 3),
        with_column("", 0, 1, 2),
        with_column("RUL %", 0, 10, 60),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    assert read(content)[0] == EXPECTED


def test_a_workbook_with_cells_formatted_as_percent(read):
    book = Workbook()
    book.active.append(["About these readings"])
    sheet, later = book.create_sheet("First"), book.create_sheet("Second")
    later.append(["case", "D"])
    for line in (["case", "A", "B %", "C score"], [7, "NOR", 0, 0], ["P2", 1, 0.075, 6], ["Müller", "CT-3", 30, 19]):
        sheet.append(line)
    sheet["C3"].number_format, sheet["C4"].number_format = "0.0%", '0"%"'
    readers, notes = read(book)
    assert readers == EXPECTED
    assert "not 'Second'" in notes


def test_a_copy_of_the_cohort_table_is_not_its_own_reader(read):
    assert list(read("case,status,grade,total_percent,A\nP2,analysed,MiNCP,7,mild")[0]) == ["A"]


@pytest.mark.parametrize(
    ("heading", "cells", "measure", "note"),
    [
        ("A grade", "0 1 4", "grade", "3 and 4 SeNCP"),
        ("A", "normal COVID-19 NCP", "disease", ""),
        ("A", "5% 10% 20%", "percent", '--column "A=worse-percent"'),
        ("A", "5 10 60", "percent", "both lungs"),
        ("A", "5.2 10 14.9", "percent", "both lungs"),
        ("total_pct", "1 2 3", "percent", ""),
        ("worseLungPercent", "5 10 20", "worse-percent", ""),
        ("Left lung (%)", "5 10 20", "left-percent", ""),
        ("Dr Wright %", "5 10 20", "percent", "both lungs"),
        ("CTSS2", "0 10 20", "score", "out of 20 or 40"),
        ("Score/25", "0 10 20", "score", ""),
    ],
)
def test_what_a_column_holds_and_what_is_said_of_it(read, heading, cells, measure, note):
    readers, notes = read(column_of(heading, cells))
    assert readers[heading][0] == measure
    assert note in notes if note else not notes


@pytest.mark.parametrize(
    ("heading", "cells", "doubt", "kind"),
    [
        ("A", "0 1 4", "CT-0 to CT-4, severity scores or percents", "grade"),
        ("CT score", "0 1 4", "CT-0 to CT-4 or 25-point", "score"),
        ("A", "0 12.5 25", "severity scores or percents", "worse-percent"),
        ("Mean", "0 7.33 21", "severity scores or percents", "score"),
        ("A %", "0 0.35 0.8", "percents or fractions", "percent"),
        ("Right score", "0 7 12", "of one lung", "score"),
    ],
)
def test_an_ambiguous_column_is_refused_until_it_is_named(read, heading, cells, doubt, kind):
    with pytest.raises(Refusal, match=f"'{heading}'.*{doubt}.*--column"):
        read(column_of(heading, cells))
    assert read(column_of(heading, cells), {heading.lower(): kind})[0][heading][0] == kind


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "7,MiNCP,,", "lines 2 and 5 give case 007 two readings in column 'A'"),
        (CLEAN.replace("7.5", "7,5"), "line 3 has more cells"),
        (CLEAN.replace("19", "32"), "line 4, column 'C score': '32' is not a 25-point"),
        (CLEAN.replace("30", "-1"), "line 4, column 'B %': '-1' is not a percent"),
        (CLEAN.replace("SeNCP", "5"), "line 4, column 'A': '5' is not a grade"),
        (CLEAN.replace("NOR", "None"), "no disease or no reading"),
        (with_column("A", "mild", "mild", "mild"), "two columns 'A'"),
        (CLEAN.replace("case", "Fall"), "HEADING=case"),
        ("case,A\nx,NOR", "it has 'x', and the batch '007'"),
        ("case,A\nP2,unsure", "no column of grades.*'A' is not used"),
        ("case,A\n", "lists no cases"),
        ("", "no heading line"),
        (bytes(range(256)) * 4, "cannot be read"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(Refusal, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("written", "found"),
    [
        ("07", ["07"]),
        ("07.nii.gz", ["07"]),
        ("7", ["007", "07"]),
        ("a/ct.nii", ["a_ct"]),
        ("ct", ["a_ct", "b_ct"]),
        ("c/ct.nii", []),
        ("STUDY.zip", ["study"]),
        ("70", []),
        (".", []),
        ("/", []),
    ],
)
def test_a_name_finds_its_case_and_no_other(written, found):
    inputs = {"007": "007.nii", "07": "07.nii.gz", "a_ct": "a/ct.nii", "b_ct": "b/ct.nii", "study": "."}
    assert CaseFinder(inputs).find(written) == found


@pytest.mark.parametrize(
    ("cells", "classes", "places"),
    [
        ("<25% 25-50% >75%", "up to 25%|25 to 50%|50 to 75%|over 75%", [0, 1, 3]),
        ("0 1-25 26\u201349%", "0%|0 to 25%|25 to 50%|over 50%", [0, 1, 2]),
        ("\u22655% <5% 0%", "0%|0 to 5%|over 5%", [2, 1, 0]),
        ("0-33% 67-100% 34-66%", "up to 33%|33 to 66%|over 66%", [0, 2, 1]),
        ("<1% 1-5% 30%", "up to 1%|1 to 5%|over 5%", [0, 1, 2]),
    ],
)
def test_visual_bands_become_classes_with_no_gap(cases, tmp_path, cells, classes, places):
    (tmp_path / "t.csv").write_text(column_of("A", cells), encoding="utf-8")
    table = read_readings(tmp_path / "t.csv", None)
    reader = Join(table, cases, without_rejected=False).reader(*sort_columns(table, {}).readers[0])
    assert (reader.scale.classes, list(reader.values.values())) == (classes.split("|"), places)


def test_bands_that_overlap_are_refused_and_one_among_figures_is_not_understood(read):
    with pytest.raises(Refusal, match="bands that overlap in column 'A'"):
        read(column_of("A", "<25% 10-30% >30%"))
    assert read(column_of("A %", "<5% 12 40"))[0] == {"A %": ("percent", {"P2": 12, "Müller": 40})}


@pytest.mark.parametrize("heading", ["RLL", "A rll score", "Right lower lobe", "right_lower"])
def test_a_lobes_score(read, heading):
    assert read(column_of(heading, "0 3/5 5"))[0] == {heading: ("rll-score", {"007": 0, "P2": 3, "Müller": 5})}


def test_a_line_for_each_reader_reads_as_a_column_for_each(read):
    long = "case,Reader,grade\n007,A,NOR\n007,B,mild\nP2,b,NOR\nP2,A,CT-2\nMüller,A,mild"
    assert read(long)[0] == read("case,A,B\n007,NOR,mild\nP2,CT-2,NOR\nMüller,mild,")[0]
    assert list(read("case,rater,grade,total %\n007,1,NOR,0\n007,2,mild,5")[0]) == [
        *("1: grade", "1: total %", "2: grade", "2: total %")
    ]
    assert list(read("case,Radiologist\n007,NOR\nP2,mild")[0]) == ["Radiologist"]
    with pytest.raises(Refusal, match="line 7 has a reading, and no reader"):
        read(f"{long}\np4,,mild")


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ("Patient ID,A\n7,NOR\nH-1,mild", {"P2": [2]}),
        ("id,A\nX1,NOR\nx2,mild\n7,mild", {"007": [2], "P2": [3]}),
        ("Patient ID,Accession no.,A\nH-1,X3,NOR\nH-1,X1,mild", {"Müller": [2], "007": [3]}),
        ("case,Accession,A\n7,X3,NOR", {"007": [2]}),
    ],
)
def test_a_column_is_joined_in_one_way_and_never_to_one_of_a_patients_two_visits(cases, tmp_path, content, lines):
    identities = [{"ID": own, "Accession number": f"X{number}"} for number, own in enumerate(("H-1", "07", "H-1"), 1)]
    identified = [replace(case, identity=identity) for case, identity in zip(cases, identities, strict=False)]
    (tmp_path / "t.csv").write_text(content)
    assert Join(read_readings(tmp_path / "t.csv", None, True), identified, without_rejected=False).lines == lines
