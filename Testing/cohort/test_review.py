"""Reviewing a batch: marks, corrections, and what becomes of them."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from openpyxl import load_workbook

from CovidScreenLib import Refusal, open_review
from CovidScreenLib.cohort import review as review_module
from CovidScreenLib.cohort.review import StaleOverview
from CovidScreenLib.cohort.review_cases import batch_cases
from CovidScreenLib.cohort.running import jobs
from CovidScreenLib.storage.lock import locked
from CovidScreenLib.storage.reviewed_cases import reviewed_cases
from Testing.cohort.batches import finished, result, run, table
from Testing.dicom_writer import write_dicom_series
from Testing.output.snapshots import change, snapshot
from Testing.pdf_reading import pages_of
from Testing.released.stored import CHEST, copy_of


def cells(root, column):
    return {row["case"]: row[column] for row in table(root)}


def states(folder):
    return {case.name: case.state for case in open_review(folder).cases()}


def test_the_review_and_the_contact_sheet_go_worst_first(analysed):
    cases = open_review(analysed / "out").cases()
    assert (len(cases), cases[0].name) == (3, "half")
    assert cases[0].priority.reason.startswith("Not graded. Only part of the chest")
    assert [case.priority.score for case in cases] == sorted(
        (float(cell) for cell in cells(analysed, "review_priority").values() if cell), reverse=True
    )
    lines = pages_of(analysed / "out/contact_sheet.pdf")[0].split()
    assert [line for line in lines if line in ("007", "half", "mild")] == [case.name for case in cases]
    assert "cut off or damaged" in batch_cases(analysed / "out")[1].reason


def test_marks_reach_every_table_at_once_and_a_review_resumes(root):
    before = finished(root)
    review = open_review(root / "out")
    review.accept("half")
    review.reject("007", "=breathing artefact")
    assert open_review(root / "out").next_case().name == "mild"
    assert cells(root, "review") == {"007": "rejected", "broken": "", "half": "accepted", "mild": "unreviewed"}
    assert (cells(root, "grade")["007"], cells(root, "review_note")["007"]) == ("", "'=breathing artefact")
    scores = ["severity_score", "severity_score_high", "left_lower_lobe_score"]
    assert [(cells(root, name)["007"], bool(cells(root, name)["mild"])) for name in scores] == [("", True)] * 3
    header, first, *_ = load_workbook(root / "out/cohort.xlsx").active.values
    assert first[header.index("review")] == "rejected"
    assert "rejected in review" in pages_of(root / "out/summary.pdf")[0]
    methods = (root / "out/methods.txt").read_text()
    assert (
        "Of 4 cases, 1 could not be analysed, 1 had the result rejected in review, 1 could be measured but not graded "
        "and 1 received a grade (0 NOR, 1 MiNCP, 0 MoNCP and 0 SeNCP). The masks were reviewed in 2 of the 3 cases "
        "analysed: 1 accepted, 0 corrected and 1 rejected."
    ) in methods
    assert f"CovidScreen {jobs.__version__}" in methods and "SPCNN's thresholds were -" in methods
    assert result(root / "out/mild")["models"]["grader"][:12] in methods

    review.unmark("007")
    assert (cells(root, "grade")["007"], review.rows()[0]["review"]) == ("MoNCP", "unreviewed")
    assert finished(root) == before
    with pytest.raises(Refusal, match="broken has no result to review"):
        review.accept("broken")


def test_deleting_an_opacity_is_the_cases_result_and_can_be_learnt_from(root):
    review = open_review(root / "out")
    earlier = review.load("mild")
    lesion, before_ml = earlier.lesions[0], float(cells(root, "total_opacity_ml")["mild"])
    with pytest.raises(Refusal, match="no opacity at that point"):
        review.delete_opacity("mild", earlier.scan.grid.origin)
    case = review.delete_opacity("mild", lesion["position_lps_mm"])
    assert (case.state, case.findings.corrected) == ("corrected", ["opacities"])
    left_ml = float(cells(root, "total_opacity_ml")["mild"])
    assert left_ml == pytest.approx(before_ml - lesion["volume_ml"], abs=0.2)
    (sheet,) = pages_of(root / "out/contact_sheet.pdf")
    assert "corrected" in sheet and "No preview" not in sheet

    review.accept("007"), review.reject("half")
    dicom, nifti = reviewed_cases(root / "out")
    assert (dicom.scan, dicom.series) == (root / "scans/007", cells(root, "series_uid")["007"])
    assert [(own.patient, own.corrected) for own in (dicom, nifti)] == [("007", False), ("mild", True)]
    voxel_ml = np.prod(nifti.read_scan().spacing) / 1000
    stored = sitk.GetArrayFromImage(sitk.ReadImage(nifti.opacities))
    assert np.count_nonzero(stored) * voxel_ml == pytest.approx(left_ml, abs=0.1)
    with pytest.raises(Refusal, match="not the scan that was reviewed"):
        replace(nifti, scan=dicom.scan).read_scan()


def test_an_upgrade_keeps_approved_results_and_other_masks_outdate_a_mark(root, small_phantoms, monkeypatch):
    review, phantom = open_review(root / "out"), small_phantoms["left"]
    review.correct("007", opacities=phantom.grid.image(0 * phantom.opacities))
    review.accept("mild"), review.reject("half")
    assert [cells(root, column)["007"] for column in ("patient_id", "study_date", "sex")] == ["007", "2020-03-04", "F"]
    kept = [(root / "out" / name / "result.json").read_bytes() for name in ("007", "mild")]

    monkeypatch.setattr(jobs, "__version__", "99")
    monkeypatch.setattr(jobs, "SHIPPED_GRADER", jobs.SHIPPED_SEGMENTER)
    rows, _ = run(root, report=True)
    assert states(root / "out") == {"half": "rejected", "007": "corrected", "mild": "accepted"}
    assert [(root / "out" / name / "result.json").read_bytes() for name in ("007", "mild")] == kept
    assert (rows["007"]["left_percent"], (root / "out/007/report.pdf").is_file()) == (0, True)
    assert "patient_id" not in table(root)[0] and b"2020-03-04" not in b"".join(snapshot(root / "out").values())

    shutil.copyfile(root / "scans/half.nii.gz", root / "scans/mild.nii.gz")
    run(root, report=True)
    assert cells(root, "review")["mild"] == "outdated"
    assert open_review(root / "out").next_case().name == "mild"
    assert [case.name for case in reviewed_cases(root / "out")] == ["007"]


def test_a_reviewed_study_stays_its_case_when_the_patients_next_one_arrives(root, small_phantoms):
    review = open_review(root / "out")
    review.correct("007", opacities=small_phantoms["left"].grid.image(0 * small_phantoms["left"].opacities))
    first = (root / "scans/007").rename(root / "first")
    later = {"PatientID": "007", "StudyInstanceUID": "1.2.3"}
    write_dicom_series(small_phantoms["right"].image[:, :, :2], root / "scans/007/04-01-2020", **later)
    first.rename(root / "scans/007/05-03-2019")
    rows, _ = run(root, identify=True)
    assert [rows["007"][key] for key in ("input", "review", "left_percent")] == ["007/05-03-2019", "corrected", 0]
    assert rows["007_04-01-2020"]["input"] == "007/04-01-2020"


def test_masks_that_were_changed_by_hand_outdate_the_mark_and_are_never_replaced(root):
    review = open_review(root / "out")
    review.accept("mild")
    loaded = review.load("mild")
    change(root / "out/mild/opacities.nii.gz")
    kept = snapshot(root / "out/mild")
    assert (review.case("mild").state, reviewed_cases(root / "out")) == ("outdated", [])
    for attempt in (lambda: review.accept("mild"), lambda: review.save("mild", replace(loaded, edited=True))):
        with pytest.raises(Refusal, match=r"opacities\.nii\.gz was changed"):
            attempt()
    assert snapshot(root / "out/mild") == kept


def test_a_reviewer_cannot_mark_or_replace_what_another_has_changed_since(root):
    mine, theirs = open_review(root / "out"), open_review(root / "out")
    seen, loaded = mine.case("mild").revision, mine.load("mild")
    theirs.save("mild", replace(loaded, edited=True))
    for attempt in (lambda: mine.accept("mild"), lambda: open_review(root / "out").reject("mild", seen=seen)):
        with pytest.raises(Refusal, match="has changed since it was opened"):
            attempt()
    with pytest.raises(Refusal, match="another scan"):
        theirs.save("007", replace(loaded, edited=True))
    mine.load("mild")
    assert mine.reject("mild").state == "rejected"


def test_two_processes_lose_no_mark_and_a_running_batch_is_left_alone(root, monkeypatch):
    code = "import sys, CovidScreenLib as c; r = c.open_review(sys.argv[1]); print(flush=True); r.accept('half')"
    with subprocess.Popen([sys.executable, "-c", code, root / "out"], stdout=subprocess.PIPE) as other:
        review = open_review(root / "out")
        other.stdout.readline()
        review.reject("mild"), review.accept("007")
    assert cells(root, "review") == {"007": "accepted", "broken": "", "half": "accepted", "mild": "rejected"}
    monkeypatch.setattr(review_module, "WAIT_FOR_A_REVIEWER_SECONDS", 0)
    with locked(root / "out", 0), pytest.raises(Refusal, match="Another run is writing"):
        review.accept("mild")


def test_a_table_that_the_user_changed_is_kept_and_so_is_the_mark(root):
    change(root / "out/cohort.csv")
    theirs = (root / "out/cohort.csv").read_bytes()
    with pytest.raises(StaleOverview, match=r"mild is saved.*cohort\.csv \(changed"):
        open_review(root / "out").accept("mild")
    assert ((root / "out/cohort.csv").read_bytes(), states(root / "out")["mild"]) == (theirs, "accepted")


@pytest.mark.parametrize("content", ['{"format": 2}', '{"format": 1, "acc', "my notes"])
def test_a_mark_that_cannot_be_read_waits_for_review_and_is_not_replaced(root, content):
    (root / "out/mild/review.json").write_text(content)
    assert states(root / "out")["mild"] == "outdated"
    with pytest.raises(Refusal, match=r"review\.json"):
        open_review(root / "out").accept("mild")
    assert (root / "out/mild/review.json").read_text() == content


def test_scans_that_have_moved_are_asked_for_once_and_checked(root):
    moved = (root / "scans").rename(root / "elsewhere")
    review = open_review(root / "out")
    review.accept("mild")
    for attempt in (lambda: review.load("mild"), lambda: reviewed_cases(root / "out")):
        with pytest.raises(Refusal, match="were not found"):
            attempt()
    with pytest.raises(Refusal, match="holds none of this batch's scans"):
        open_review(root / "out", root)
    open_review(root / "out", moved)
    assert open_review(root / "out").load("mild").grade == "MiNCP"
    shutil.copyfile(CHEST, moved / "mild.nii.gz")
    with pytest.raises(Refusal):
        open_review(root / "out").load("mild")


def test_a_batch_of_the_first_release_is_reviewed_without_running_it(tmp_path):
    out = copy_of("batch", tmp_path / "out")
    (out / "cohort.csv").touch()
    (tmp_path / "scans").mkdir()
    shutil.copyfile(CHEST, tmp_path / "scans/001.nii.gz")
    before, untouched = table(tmp_path), snapshot(out)
    assert (states(out), snapshot(out)) == ({"half": "unreviewed", "001": "unreviewed"}, untouched)

    open_review(out).accept("half")
    for column in ("case", "status", "grade", "reason", "input", "right_percent"):
        assert list(cells(tmp_path, column).values()) == [row[column].removeprefix("'") for row in before]
    review = open_review(out, tmp_path / "scans")
    lesion = review.case("001").findings.lesions[0]
    review.delete_opacity("001", lesion["position_lps_mm"])
    assert float(cells(tmp_path, "total_percent")["001"]) < float(before[0]["total_percent"])
    assert [case.name for case in reviewed_cases(out)] == ["001", "half"]


def test_a_single_result_is_reviewed_alone_or_as_part_of_its_batch(root):
    alone = shutil.copytree(root / "out/mild", root / "alone")
    review = open_review(alone, root / "scans/mild.nii.gz")
    assert (review.is_batch, review.load("alone").grade, review.reject("alone").state) == (False, "MiNCP", "rejected")
    assert review.rows()[0]["grade"] is None
    inside = open_review(root / "out/mild")
    inside.accept(*(case.name for case in inside.cases()))
    assert cells(root, "review")["mild"] == "accepted"
    with pytest.raises(Refusal, match="not a batch's output"):
        open_review(root / "scans")


def test_the_output_of_agree_opens_the_cases_that_disagree(analysed, tmp_path):
    disagreements = [{"case": name, "reason": f"Why {name}."} for name in ("mild", "gone", "007")]
    content = {"format": 1, "results": str(analysed / "out"), "disagreements": disagreements}
    (tmp_path / "agreement.json").write_text(json.dumps(content))
    reasons = [(case.name, case.priority.reason) for case in open_review(tmp_path).cases()]
    assert reasons == [("mild", "Why mild."), ("007", "Why 007.")]


def test_the_dictionary_describes_every_column(analysed):
    with (analysed / "out/data_dictionary.csv").open(encoding="utf-8-sig", newline="") as file:
        described = [row["column"] for row in csv.DictReader(file) if row["description"]]
    assert described == list(table(analysed)[0])
