"""A batch of an earlier release is taken over, and whatever it holds is kept."""

import shutil

import pytest
import SimpleITK as sitk

from CovidScreenLib import Refusal, open_review
from CovidScreenLib.cohort.review import StaleOverview
from CovidScreenLib.storage.reviewed_cases import reviewed_cases
from CovidScreenLib.storage.swap import KEPT
from Testing.cohort.batches import METHODS, cells, correct, result, run, states, table
from Testing.released.stored import CHEST, STORED, STORED_2, copy_of, json_of, write_cohort
from Testing.storage.snapshots import change, snapshot

pytestmark = pytest.mark.usefixtures("only_the_table")


@pytest.fixture
def first(tmp_path):
    """The batch that 0.1.0 wrote, with its scans."""
    (tmp_path / "scans/site").mkdir(parents=True)
    shutil.copyfile(CHEST, tmp_path / "scans/001.nii.gz")
    sitk.WriteImage(sitk.ReadImage(CHEST)[:, :, 20:], tmp_path / "scans/site/half.nii.gz")
    (tmp_path / "scans/broken.nii").write_text("not a scan")
    return copy_of("batch", tmp_path / "out")


def test_a_batch_of_0_1_0_is_run_again_and_none_of_its_files_is_lost(tmp_path, first):
    change(first / "half/lungs.nii.gz")
    before = {name: content for name, content in snapshot(first).items() if not name.startswith(".batch")}
    run(tmp_path)
    assert cells(tmp_path, "status") == {"001": "analysed", "broken": "refused", "half": "analysed"}
    assert result(first / "001")["methods"] == result(first / "half")["methods"] == METHODS
    assert set(before.values()) <= set(snapshot(first).values())
    assert (first / "half" / KEPT / "1/lungs.nii.gz").read_bytes() == before["half/lungs.nii.gz"]


def test_its_correction_stands_and_another_cohorts_scan_replaces_nothing(tmp_path, first, add_scan):
    (tmp_path / "scans/site/half.nii.gz").rename(tmp_path / "half.nii.gz")
    add_scan("site/half.nii.gz")
    shutil.copytree(STORED / "results/corrected", first / "001", dirs_exist_ok=True)
    (first / "cohort.csv").unlink()
    kept = snapshot(first / "half")
    rows, _ = run(tmp_path)
    assert [rows["001"][key] for key in ("right_percent", "review")] == [30, "corrected"]
    assert "another scan" in rows["half"]["reason"] and snapshot(first / "half") == kept
    assert open_review(first).undo("001").findings.methods == METHODS


@pytest.mark.parametrize(("old", "new"), [(b",analysed,MoNCP", b",analysed,SeNCP"), (b"\r\n", b",\r\n")])
def test_its_table_stays_if_a_reader_has_changed_it(tmp_path, first, old, new):
    theirs = (first / "cohort.csv").read_bytes().replace(old, new)
    (first / "cohort.csv").write_bytes(theirs)
    (first / "001/result.json").touch()  # As a copy may.
    with pytest.raises(StaleOverview):
        open_review(first).accept("001")
    with pytest.raises(Refusal, match=r"holds cohort\.csv \("):
        run(tmp_path)
    assert (first / "cohort.csv").read_bytes() == theirs


def test_it_is_reviewed_without_running_it(tmp_path, first):
    before, untouched = table(tmp_path), snapshot(first)
    assert (states(first), snapshot(first)) == ({"half": "unreviewed", "001": "unreviewed"}, untouched)

    open_review(first).accept("half"), open_review(first).reject("001")
    review = open_review(first, tmp_path / "scans")
    review.undo("001")
    for column in ("case", "status", "grade", "reason", "input", "right_percent"):
        assert list(cells(tmp_path, column).values()) == [row[column].removeprefix("'") for row in before]
    correct(review, "001", 11)
    assert [step.action for step in review.history("001")] == ["reject", "undo", "correct"]
    assert [case.name for case in reviewed_cases(first)] == ["001", "half"] and review.lost() == []
    assert review.undo("001").findings.involvement_percent["total"] == float(before[0]["total_percent"])


def test_the_work_in_a_batch_of_712be70_outlasts_a_rerun_and_what_has_lost_its_scan_is_listed(tmp_path):
    out = copy_of("batch", tmp_path / "out", STORED_2)
    scans = write_cohort(tmp_path / "scans")
    for name in ("lobes.nii.gz", "site/half.nii.gz"):
        (scans / name).unlink()
    rows, _ = run(tmp_path, overwrite=True)
    assert states(out) == {"accepted": "accepted", "corrected": "corrected", "rejected": "outdated"}
    for name in ("accepted", "corrected"):
        stored = json_of(f"batch/{name}/result.json", STORED_2)
        assert result(out / name)["involvement_percent"] == stored["involvement_percent"]
        assert (out / name / "opacities.nii.gz").read_bytes() == (
            STORED_2 / "batch" / name / "opacities.nii.gz"
        ).read_bytes()
    notes = [rows[name]["review_note"] for name in ("accepted", "corrected", "rejected")]
    assert notes == ["Fine; café =1+1", "One opacity was a vessel", "Motion"]
    (lost,) = open_review(out).lost()
    assert (lost.last_step.case, result(lost.folder)["corrected"]) == ("lobes", ["lobes"])
