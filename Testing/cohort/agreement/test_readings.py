"""Tables as people save them."""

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
        return {own.name: (own.measure, own.values) for own in readers}, " ".join([*table.notes, *columns.notes])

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
