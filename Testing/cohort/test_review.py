"""Reviewing a batch: marks, corrections, and what becomes of them."""

import csv
import getpass
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
import SimpleITK as sitk
from click.testing import CliRunner
from openpyxl import load_workbook

import CovidScreenLib.cohort.table.overview as overview
from CovidScreenLib import Refusal, open_review
from CovidScreenLib.cli.main import main
from CovidScreenLib.cohort.review import StaleOverview
from CovidScreenLib.cohort.review_cases import batch_cases, case_of
from CovidScreenLib.cohort.running import analysing, jobs
from CovidScreenLib.storage.folder import locked
from CovidScreenLib.storage.reviewed_cases import reviewed_cases
from CovidScreenLib.training.data.cases import find_cases
from Testing.cohort.batches import cells, command, correct, finished, result, run, states, table
from Testing.dicom_writer import write_dicom_series
from Testing.pdf_reading import pages_of
from Testing.released.stored import CHEST, STORED_2
from Testing.storage.snapshots import change, snapshot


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
    assert [cells(root, "impression")[name] for name in ("007", "mild")] == [
        "",
        " ".join(result(root / "out/mild")["impression"]),
    ]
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
    with pytest.raises(Refusal, match="no opacity or other finding at that point"):
        review.delete_opacity("mild", earlier.scan.grid.origin)
    case = review.delete_opacity("mild", lesion["position_lps_mm"])
    assert (case.state, case.findings.corrected) == ("corrected", ["opacities"])
    assert case.findings.assessment["reader"] == case.reader == getpass.getuser()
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


def test_every_step_has_who_and_when_and_can_be_undone_and_the_automatic_result_stays_beside_it(root):
    review = open_review(root / "out", reader="Dr A")
    automatic, files = review.case("mild").findings.involvement_percent, snapshot(root / "out/mild")
    review.reject("mild", "Motion"), correct(review, "mild", 11)
    case = correct(open_review(root / "out", reader="Dr B"), "mild", 12)
    assert (case.reader, case.automatic.involvement_percent) == ("Dr B", automatic)
    assert datetime.fromisoformat(cells(root, "reviewed_at")["mild"]).tzinfo

    review = open_review(root / "out", reader="Dr C")
    for step, expected in [(None, ("corrected", 11)), (2, ("rejected", automatic["total"])), (4, ("corrected", 12))]:
        case = review.undo("mild", step)
        assert (case.state, result(case.folder)["involvement_percent"]["total"]) == expected
    assert (review.undo("mild", 1).state, review.case("mild").can_undo) == ("unreviewed", False)
    assert all(content == files[name] for name, content in snapshot(case.folder).items() if name.endswith("z"))
    assert [step.reader[-1] for step in review.history("mild")] == list("AABCCCC")
    with pytest.raises(Refusal, match="no such step"):
        review.undo("mild")


@pytest.mark.usefixtures("only_the_table")
def test_a_readers_grade_and_words_reach_the_table_outlast_a_correction_and_teach_nothing_by_themselves(root):
    review = open_review(root / "out", reader="Dr A")
    case = review.assess("half", grade="moderate", reason="=extent", comment="Motion", co_rads=4, rsna="typical")
    columns = ("grade", "reader_grade", "measured_grade", "reader_grade_reason", "co_rads", "rsna_category", "review")
    expected = ["MoNCP", "MoNCP", "", "'=extent", "4", "typical", "corrected"]
    assert [cells(root, column)["half"] for column in columns] == expected
    assert (case.automatic.grade, reviewed_cases(root / "out")) == (None, [])
    assert review.assess("mild").state == "accepted" and review.undo("mild").findings.assessment is None

    position = case.findings.lesions[0]["position_lps_mm"]
    case = open_review(root / "out", reader="Dr B").relabel("half", position, "nodule")
    assert (case.findings.grade, case.findings.assessment["reader"], case.reader) == ("MoNCP", "Dr A", "Dr B")
    assert cells(root, "nodule_count")["half"] == "1" and float(cells(root, "largest_nodule_mm")["half"]) > 0


def test_in_a_large_cohort_a_step_reads_one_case_and_leaves_no_file_with_old_figures(root, monkeypatch):
    monkeypatch.setattr(overview, "REDRAWN_AT_ONCE_UP_TO_CASES", 3)
    review, read, sheet = open_review(root / "out"), [], (root / "out/contact_sheet.pdf").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(overview, "case_of", lambda out, entry: read.append(entry.name) or case_of(out, entry))
        review.reject("007", 'Two "lines",\r\nand an é'), correct(review, "mild", 11)
    assert (read, (root / "out/contact_sheet.pdf").read_bytes()) == (["007", "mild"], sheet)
    assert not any((root / "out" / name).exists() for name in ("cohort.xlsx", "summary.pdf", "methods.txt"))
    patched = (root / "out/cohort.csv").read_bytes()
    review.refresh()
    assert (root / "out/cohort.csv").read_bytes() == patched and (root / "out/cohort.xlsx").is_file()
    assert "corrected" in pages_of(root / "out/contact_sheet.pdf")[0]


def test_an_upgrade_and_overwrite_keep_approved_results_and_other_masks_outdate_a_mark(root, monkeypatch):
    review = open_review(root / "out")
    correct(review, "007", 11), review.accept("mild"), review.reject("half")
    assert [cells(root, column)["007"] for column in ("patient_id", "study_date", "sex")] == ["007", "2020-03-04", "F"]
    kept = [result(root / "out" / name) for name in ("007", "mild")]

    analyze = analysing.api.analyze_inputs
    monkeypatch.setattr(jobs, "__version__", "99")
    monkeypatch.setattr(analysing.api, "analyze_inputs", lambda *given: replace(analyze(*given), version="99"))
    run(root, overwrite=True)
    assert states(root / "out") == {"half": "rejected", "007": "corrected", "mild": "accepted"}
    assert [result(root / "out" / name) for name in ("007", "mild")] == kept
    assert {case.automatic.version for case in open_review(root / "out").cases()} == {"99"}
    assert "patient_id" not in table(root)[0] and b"2020-03-04" not in b"".join(snapshot(root / "out").values())

    (root / "scans/half.nii.gz").unlink()
    run(root, ground_glass_hu=-620)
    assert states(root / "out") == {"007": "corrected", "mild": "outdated"}
    run(root)
    assert states(root / "out") == {"007": "corrected", "mild": "accepted"}


def test_a_study_that_has_gained_slices_is_analysed_again_and_its_work_returns_with_it(root):
    open_review(root / "out").accept("half", "All there")
    partial = (root / "scans/half.nii.gz").rename(root / "half.nii.gz")
    (root / "scans/mild.nii.gz").rename(root / "scans/half.nii.gz")
    said = CliRunner().invoke(main, command(root, "--no-report", "--identify")[3:]).stdout
    assert (cells(root, "review")["half"], cells(root, "grade")["half"]) == ("outdated", "MiNCP")
    assert "has changed or gone: half." in said and "All there" in (root / "out/lost_reviews.csv").read_text()
    assert reviewed_cases(root / "out") == []

    partial.rename(root / "scans/renamed.nii.gz")
    assert run(root, identify=True)[0]["renamed"]["review_note"] == "All there"
    assert not (root / "out/lost_reviews.csv").exists()


@pytest.mark.usefixtures("only_the_table")
def test_a_correction_stands_through_a_run_with_the_wrong_masks(root):
    correct(open_review(root / "out"), "mild", 11)
    (root / "empty").mkdir()
    rows, _ = run(root, lungs=root / "empty")
    assert [rows[name]["status"] for name in ("007", "mild")] == ["refused", "analysed"]
    assert (rows["mild"]["total_percent"], open_review(root / "out").undo("mild").state) == (11, "unreviewed")


@pytest.mark.usefixtures("only_the_table")
def test_an_empty_lung_mask_and_a_model_that_has_moved_are_refused(tmp_path, add_scan, small_phantoms):
    add_scan("a.nii.gz")
    model = shutil.copyfile(STORED_2 / "models/grader.safetensors", tmp_path / "own.safetensors")
    run(tmp_path, model=model)
    phantom, moved = small_phantoms["right"], model.rename(tmp_path / "moved.safetensors")
    with pytest.raises(Refusal, match="no longer where it was"):
        open_review(tmp_path / "out").correct("a", lungs=phantom.grid.image(phantom.lungs))
    review = open_review(tmp_path / "out", model=moved)
    with pytest.raises(Refusal, match="empty"):
        review.correct("a", lungs=phantom.grid.image(0 * phantom.lungs))
    case = review.correct("a", lungs=phantom.grid.image(phantom.lungs))
    assert (len(case.steps), case.findings.models["grader"]) == (1, case.automatic.models["grader"])


def test_a_reviewed_study_stays_its_case_when_the_patients_next_one_arrives(root, small_phantoms):
    review = open_review(root / "out")
    correct(review, "007", 11)
    first = (root / "scans/007").rename(root / "first")
    later = {"PatientID": "007", "StudyInstanceUID": "1.2.3"}
    write_dicom_series(small_phantoms["right"].image[:, :, :2], root / "scans/007/04-01-2020", **later)
    first.rename(root / "scans/007/05-03-2019")
    rows, _ = run(root, identify=True)
    assert [rows["007"][key] for key in ("input", "review", "total_percent")] == ["007/05-03-2019", "corrected", 11]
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


def test_two_processes_lose_no_mark_and_a_running_batch_holds_nobody_up(root):
    code = "import sys, CovidScreenLib as c; r = c.open_review(sys.argv[1]); print(flush=True); r.accept('half')"
    with subprocess.Popen([sys.executable, "-c", code, root / "out"], stdout=subprocess.PIPE) as other:
        review = open_review(root / "out")
        other.stdout.readline()
        review.reject("mild"), review.accept("007")
    assert cells(root, "review") == {"007": "accepted", "broken": "", "half": "accepted", "mild": "rejected"}
    with locked(root / "out/.batch", 0):
        assert review.accept("mild").state == "accepted"


def test_a_table_that_the_user_changed_is_kept_and_so_is_the_mark(root):
    change(root / "out/cohort.csv")
    theirs = (root / "out/cohort.csv").read_bytes()
    with pytest.raises(StaleOverview, match=r"mild is saved.*cohort\.csv \(changed"):
        open_review(root / "out").accept("mild")
    assert ((root / "out/cohort.csv").read_bytes(), states(root / "out")["mild"]) == (theirs, "accepted")


@pytest.mark.parametrize("content", ['{"format": 99}', '{"format": 1, "ste'])
def test_a_history_that_cannot_be_read_waits_for_review_and_is_not_replaced(root, content):
    history = root / f"out/covidscreen-reviews/{open_review(root / 'out').reject('mild').scan}.json"
    history.write_text(content)
    assert states(root / "out")["mild"] == "outdated"
    with pytest.raises(Refusal, match=history.name):
        open_review(root / "out").accept("mild")
    assert history.read_text() == content


def test_scans_that_have_moved_are_asked_for_once_and_checked(root):
    moved = (root / "scans").rename(root / "elsewhere")
    review = open_review(root / "out")
    review.accept("mild")
    for attempt in (lambda: review.load("mild"), lambda: reviewed_cases(root / "out")):
        with pytest.raises(Refusal, match="were not found"):
            attempt()
    with pytest.raises(Refusal, match="holds none of this batch's scans"):
        open_review(root / "out", root)
    with pytest.raises(Refusal, match="--scans"):
        find_cases(root)
    assert [(case.collection, case.ct) for case in find_cases(root, moved)] == [("out", moved / "mild.nii.gz")]
    open_review(root / "out", moved)
    assert open_review(root / "out").load("mild").grade == "MiNCP"
    shutil.copyfile(CHEST, moved / "mild.nii.gz")
    with pytest.raises(Refusal):
        open_review(root / "out").load("mild")


def test_a_single_result_is_reviewed_alone_or_as_part_of_its_batch(root):
    open_review(root / "out").accept("mild", "Fine")
    alone = shutil.copytree(root / "out/mild", root / "alone")
    review = open_review(alone, root / "scans/mild.nii.gz")
    assert (review.case("alone").state, review.case("alone").note) == ("accepted", "Fine")
    assert (review.is_batch, review.load("alone").grade, review.reject("alone").state) == (False, "MiNCP", "rejected")
    assert review.rows()[0]["grade"] is None
    inside = open_review(root / "out/mild")
    inside.unmark(*(case.name for case in inside.cases()))
    assert cells(root, "review")["mild"] == "unreviewed"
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
