import csv
from xml.etree import ElementTree

import pytest

from CovidScreenLib.cohort.table.columns import COLUMNS
from CovidScreenLib.cohort.table.first_table import CHARACTERISTICS, FIRST_TABLE, PLOTS
from CovidScreenLib.cohort.table.summary import write_summary_plot
from Testing.pdf_reading import pages_of


def case(grade, percent, score):
    shares = dict.fromkeys(["right_percent", "left_percent", "right_lower_lobe_percent"], percent)
    row = {"case": "p", "status": "analysed", "reason": None, "grade": grade, "total_volume_ml": 4000}
    return row | shares | {"severity_score": score}


def test_the_first_table_has_medians_and_quartiles_of_graded_cases_by_grade(tmp_path):
    mild = [case("MiNCP", percent, score) for percent, score in ((1, 2), (2, 4), (3, None), (4, 6), (20, None))]
    write_summary_plot([*mild, case("SeNCP", 70, 20), case(None, 99, None)], 0, tmp_path / "summary.pdf")
    with (tmp_path / FIRST_TABLE).open(encoding="utf-8-sig", newline="") as file:
        table = {line["characteristic"]: line for line in csv.DictReader(file)}

    def figures(characteristic, group):
        return [table[characteristic][f"{group}_{figure}"] for figure in ("n", "median", "q1", "q3")]

    assert figures("Graded cases", "All") == ["6", "", "", ""]
    assert figures("Right lower lobe, involvement, %", "MiNCP") == ["5", "3.0", "2.0", "4.0"]
    assert figures("CT severity score, of 25", "All") == ["4", "5.0", "3.5", "9.5"]
    assert figures("CT severity score, of 25", "NOR") == ["0", "", "", ""]
    assert "CT severity score, of 25 5 (3.5\u20139.5) - 4 (3\u20135)" in pages_of(tmp_path / "summary.pdf")[0]
    assert set(CHARACTERISTICS) <= set(COLUMNS)


@pytest.mark.parametrize("grade", ["MiNCP", None])
def test_each_plot_is_a_file_even_if_nothing_is_graded(tmp_path, grade):
    write_summary_plot([case(grade, 5, 2)], 0, tmp_path / "summary.pdf")
    for name, words in zip(PLOTS, ("MiNCP", "Worse lung", "Left lung", "litres"), strict=True):
        assert words in "".join(ElementTree.parse(tmp_path / name).getroot().itertext())
