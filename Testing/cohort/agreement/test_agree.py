import csv
import json
from dataclasses import replace

import pytest
from click.testing import CliRunner
from pytest import approx

from CovidScreenLib.cli.main import main
from CovidScreenLib.cohort.agreement.agree import agree
from CovidScreenLib.cohort.review import open_review
from CovidScreenLib.cohort.review_cases import batch_cases
from CovidScreenLib.core.notices import Refusal
from Testing.cohort.agreement.made_batches import CASES, make_batch
from Testing.pdf_reading import pages_of
from Testing.released.stored import STORED

READINGS = """case,A,B,PCR,worse %,score
007,NOR,NOR,normal,0,0
P2,MiNCP,NOR,NCP,20,5
Müller,MiNCP,MiNCP,NCP,20,10
p4,MoNCP,MoNCP,NCP,55,13
p5,MiNCP,SeNCP,NCP,75,23
p6,MiNCP,NOR,NCP,0,0
"""


def run(root, readings, *options, results="results"):
    (root / "readings.csv").write_text(readings, encoding="utf-8")
    paths = [str(root / results), str(root / "readings.csv"), "--out", str(root / "out")]
    done = CliRunner().invoke(main, ["agree", *paths, *options], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads((root / "out/agreement.json").read_bytes(), parse_constant=pytest.fail), done.stdout


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def agreed(tmp_path_factory):
    root = tmp_path_factory.mktemp("agreed")
    make_batch(root / "results")
    return root / "out", *run(root, READINGS)


def test_grades_against_each_reader(agreed):
    first, second, disease = (agreed[1]["readers"][name] for name in ("A", "B", "PCR"))
    assert first["confusion"] == [[1, 0, 0, 0], [1, 2, 0, 1], [0, 0, 1, 0], [0, 0, 0, 0]]
    assert (first["agreement"], first["sensitivity"], first["specificity"]) == approx((4 / 6, 4 / 5, 1))
    assert (second["agreement"], second["sensitivity"], second["specificity"]) == approx((5 / 6, 1, 2 / 3))
    # The squared distances sum to 5, and by chance to 12 + 3 + 8 - 2 * 6 * 7 / 6 = 9.
    assert first["weighted_kappa"] == approx(1 - 5 / 9)
    assert (disease["measure"], disease["agreement"]) == ("disease", approx(5 / 6))


def test_numbers_against_the_measure_that_the_reader_gave(agreed):
    worse, score = (agreed[1]["readers"][name] for name in ("worse %", "score"))
    assert (worse["bias"], worse["agreement"]) == approx((-30 / 6, 5 / 6))
    assert (score["bias"], score["agreement"]) == approx((-5 / 6, 5 / 6))
    assert worse["icc_interval"][0] < 0.9 < worse["icc"] < worse["icc_interval"][1]


def test_readers_are_compared_where_they_gave_the_same_thing(agreed):
    pairs = {tuple(pair["readers"]): pair["agreement"] for pair in agreed[1]["between_readers"]}
    assert pairs == approx({("A", "B"): 3 / 6, ("A", "PCR"): 1, ("B", "PCR"): 4 / 6})


def test_a_missed_disease_heads_the_disagreements_which_the_review_opens(agreed):
    out, content, _ = agreed
    assert content["disagreements"] == rows_of(out / "disagreements.csv")
    assert [entry["case"] for entry in content["disagreements"]] == ["p6", "p5", "P2", "p4"]
    reasons = {case.name: case.priority.reason for case in open_review(out).cases()}
    assert reasons.keys() == {"p6", "p5", "P2", "p4"}
    assert reasons["p4"] == "worse %: 55%; CovidScreen: 40%."


def test_the_terminal_and_the_report_give_the_figures(agreed):
    out, _, printed = agreed
    report = " ".join(pages_of(out / "agreement.pdf"))
    for text in (" ".join(printed.split()), report):
        assert "CovidScreen against A: grade, 6 cases" in text
        assert "Agreement 67% (30% to 90%)" in text
    assert report.count("Bland-Altman plot") == 2


def test_every_case_is_compared_or_listed(tmp_path):
    make_batch(tmp_path / "results", CASES | {"p4": (22, 40, None), "half": None})
    readings = "case,A,B score\n7,NOR,0\nP2,,5\nMüller,mild?!x,8\np4,MoNCP,9\nhalf,mild,6\n=1+1,NOR,0\n,NOR,0\np6,NCP,0"
    content, printed = run(tmp_path, readings)
    assert {(entry["case"], entry["reader"], entry["cause"]) for entry in content["left_out"]} == {
        ("=1+1", None, "no such case in the batch"),
        ("", None, "no such case in the batch"),
        ("p5", None, "not in the table"),
        ("half", None, "not graded"),
        ("P2", "A", "no reading"),
        ("Müller", "A", "reading not understood"),
        ("p6", "A", "reading not understood"),
        ("p4", "B score", "no severity score"),
    }
    assert [reader["cases"] for reader in content["readers"].values()] == [2, 4]
    assert len(rows_of(tmp_path / "out/compared.csv")) == 6
    assert rows_of(tmp_path / "out/left_out.csv")[0]["case"] == "'=1+1"
    assert "no such case in the batch: =1+1, line 8." in printed


def test_a_batch_of_the_first_release_and_too_few_cases_for_a_kappa(tmp_path):
    before = sorted((STORED / "batch").rglob("*"))
    readings = "Fall,A,B\n1,CT-2,9\nhalf,CT-1,5\nbroken,CT-0,0"
    content, _ = run(tmp_path, readings, "--column", "Fall=case", "--column", "B=score", results=STORED / "batch")
    graded, scored = content["readers"].values()
    assert (graded["cases"], graded["agreement"], scored["cases"], scored["agreement"]) == (1, 1, 0, None)
    assert graded["agreement_interval"][0] < 0.25
    assert graded["weighted_kappa"] is graded["specificity"] is None
    assert graded["null_because"].keys() == {"weighted_kappa", "linear_kappa", "kappa", "specificity"}
    assert [entry["cause"] for entry in content["left_out"]] == ["refused", "not graded", "no severity score"]
    assert sorted((STORED / "batch").rglob("*")) == before


def test_a_rejected_case_counts_unless_it_is_asked_away(tmp_path):
    open_review(make_batch(tmp_path / "results")).reject("p5", "Motion")
    readings = "case,A\nP2,mild\np5,mild"
    content, printed = run(tmp_path, readings)
    assert content["readers"]["A"]["agreement"] == 0.5
    assert "--without-rejected" in printed
    content, _ = run(tmp_path, readings, "--without-rejected")
    assert content["readers"]["A"]["agreement"] == 1
    assert ("p5", "Motion") in [(entry["case"], entry["detail"]) for entry in content["left_out"]]


def test_neither_a_changed_file_nor_the_readings_are_replaced(tmp_path):
    results, out = make_batch(tmp_path / "results"), tmp_path / "out"
    run(tmp_path, "case,A\nP2,mild")
    (out / "compared.csv").write_text("case,A\nP2,severe")
    with pytest.raises(Refusal, match=r"compared\.csv \(changed"):
        agree(results, tmp_path / "readings.csv", out)
    with pytest.raises(Refusal, match="is an input"):
        agree(results, out / "compared.csv", out, overwrite=True)
    assert (out / "compared.csv").read_text() == "case,A\nP2,severe"
    assert agree(results, tmp_path / "readings.csv", out, overwrite=True).cases == 1


def test_bands_and_lobe_scores_are_held_against_ours(tmp_path):
    make_batch(tmp_path / "results")
    lobes = json.loads((tmp_path / "results/P2/result.json").read_text())["lobes"]["by_lobe"]
    ours = next(row["score"] for row in lobes if row["lobe"] == "right lower")
    lines = [f"007,0,0,{ours}", f"P2,<25%,<25%,{ours}", f"p4,<25%,25-50%,{ours}", f"p5,>50%,<25%,{(ours + 1) % 6}"]
    content, _ = run(tmp_path, "\n".join(["case,A worse,B worse,RLL", *lines]))
    bands, _, lobe = content["readers"].values()
    assert bands["classes"] == ["0%", "0 to 25%", "25 to 50%", "over 50%"]
    assert bands["confusion"] == [[1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 0], [0, 0, 0, 1]]
    assert content["between_readers"][0]["agreement"] == 0.5
    assert (lobe["measure"], lobe["agreement"]) == ("rll-score", 0.75)


def test_the_automatic_or_the_reviewed_result_is_scored(tmp_path, monkeypatch):
    first, second, *others = batch_cases(make_batch(tmp_path / "results"))
    cases = [replace(first, automatic=None), replace(second, findings=first.findings), *others]
    monkeypatch.setattr("CovidScreenLib.cohort.agreement.agree.batch_cases", lambda _: cases)
    reviewed, printed = run(tmp_path, "case,A\n007,NOR\nP2,NOR")
    assert (reviewed["scored"], reviewed["readers"]["A"]["agreement"]) == ("reviewed", 1)
    assert "not the model's alone" in printed
    automatic, _ = run(tmp_path, "case,A\n007,NOR\nP2,NOR", "--automatic")
    assert (automatic["scored"], automatic["cases"], automatic["readers"]["A"]["agreement"]) == ("automatic", 1, 0)
