"""A batch loses nothing of the user's, and accounts for every scan."""

import io
import json
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from openpyxl import load_workbook

import CovidScreenLib
from CovidScreenLib import Refusal
from CovidScreenLib.cli.main import main
from CovidScreenLib.cohort import batch
from CovidScreenLib.cohort.running import analysing
from CovidScreenLib.storage.folder import locked
from CovidScreenLib.storage.swap import KEPT, STAGING
from Testing.cohort.batches import METHODS, command, finished, in_workers, run, run_command, table
from Testing.dicom_writer import write_dicom_series
from Testing.pdf_reading import pages_of
from Testing.storage.snapshots import change, snapshot


@pytest.mark.parametrize("name", ["cohort.csv", "cohort.xlsx", "summary.pdf"])
def test_a_users_table_stops_the_batch_before_it_starts(tmp_path, add_scan, name):
    add_scan("a.nii.gz")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("case,status,grade,reason\na,refused,,my own reading\n")
    with pytest.raises(Refusal, match=f"holds {name}"):
        run(tmp_path)
    assert [path.name for path in (tmp_path / "out").iterdir()] == [name]


def test_a_corrected_mask_and_a_users_file_keep_their_cases_and_the_rest_go_on(tmp_path, add_scan):
    add_scan("corrected.nii.gz"), add_scan("plain.nii.gz")
    run(tmp_path)
    add_scan("new.nii.gz")
    out = tmp_path / "out"
    change(out / "corrected/opacities.nii.gz")
    (out / "new").mkdir()
    (out / "new/report.pdf").write_text("mine")
    kept, times = snapshot(out / "corrected"), finished(tmp_path)

    rows, _ = run(tmp_path, ground_glass_hu=-640)
    assert rows["corrected"]["reason"].startswith("The folder holds opacities.nii.gz (changed")
    assert rows["new"]["reason"].startswith("The folder holds report.pdf")
    assert (snapshot(out / "corrected"), snapshot(out / "new")) == (kept, {"report.pdf": b"mine"})
    assert finished(tmp_path)["plain"] != times["plain"]

    (out / "new/report.pdf").unlink()
    assert run(tmp_path, ground_glass_hu=-640)[0]["new"]["grade"] == "MiNCP"
    change(out / "cohort.csv")
    with pytest.raises(Refusal, match=r"cohort\.csv \(changed"):
        run(tmp_path, ground_glass_hu=-640)
    rows, unchanged = run(tmp_path, ground_glass_hu=-640, overwrite=True)
    assert (rows["corrected"]["grade"], unchanged) == ("MiNCP", 2)
    assert "mine" not in table(tmp_path)[0] and b"mine" in (out / KEPT / "1/cohort.csv").read_bytes()
    assert (out / "corrected" / KEPT / "1/opacities.nii.gz").read_bytes() == kept["opacities.nii.gz"]

    rows, _ = run(tmp_path, lungs=out, overwrite=True)
    assert ["lungs.nii.gz is an input" in row["reason"].lower() for row in rows.values()] == [True] * 3


def test_another_cohorts_case_of_the_same_name_is_kept_but_a_cohort_may_move(tmp_path, add_scan):
    add_scan("p1.nii.gz", "right"), add_scan("p2.nii.gz", "right")
    first = (tmp_path / "scans").rename(tmp_path / "first")
    CovidScreenLib.run_batch(first, tmp_path / "out", report=False, **METHODS)
    kept = snapshot(tmp_path / "out/p1")
    add_scan("p1.nii.gz").write_text("damaged"), add_scan("p3.nii.gz", "left")
    run(tmp_path)

    add_scan("p1.nii.gz", "left"), add_scan("p2.nii.gz", "right")
    rows, _ = run(tmp_path)
    assert [row["grade"] for row in rows.values()] == [None, "MiNCP", "MoNCP"]
    assert "the result of another scan" in rows["p1"]["reason"]
    assert snapshot(tmp_path / "out/p1") == kept
    assert run(tmp_path, overwrite=True)[0]["p1"]["grade"] == "MoNCP"


def test_a_second_batch_on_the_folder_is_refused_and_touches_nothing(tmp_path, add_scan, monkeypatch):
    add_scan("a.nii.gz")
    monkeypatch.setattr(batch, "WAIT_FOR_A_RUN_SECONDS", 0)
    with locked(tmp_path / "out/.batch", 0):
        (tmp_path / "out/a" / STAGING).mkdir(parents=True)
        with pytest.raises(Refusal, match="Another run is writing"):
            run(tmp_path)
        assert (tmp_path / "out/a" / STAGING).exists()


def test_a_batch_that_is_stopped_during_dicom_leaves_no_file_that_names_the_patient(
    tmp_path, worker_starts, small_phantoms
):
    write_dicom_series(small_phantoms["left"].image, tmp_path / "scans/study")
    in_workers(
        tmp_path,
        "import time\n"
        "stop = lambda: (os.kill(os.getppid(), 15), time.sleep(100))\n"
        "sys.addaudithook(lambda event, of: event == 'open' and str(of[0]).endswith('measurements.dcm') and stop())",
    )
    assert run_command(tmp_path, "--dicom", "--no-report").returncode == 128 + 15
    assert not any(b"Doe^Jane" in content for content in snapshot(tmp_path / "out").values())


def test_a_failure_of_ours_is_not_kept_as_the_scans_refusal(tmp_path, add_scan, monkeypatch):
    failures = {
        "disk.nii.gz": OSError(28, "No space left on device", "/var/tmp/x y/0.dcm"),
        "memory.nii.gz": MemoryError(),
        "mistake.nii.gz": ZeroDivisionError(),
    }
    for name in failures:
        add_scan(name)
    opening = io.open

    def failing(file, *arguments, **keywords):
        if failure := failures.get(Path(str(file)).name):
            raise failure
        return opening(file, *arguments, **keywords)

    def run_case(job, progress):
        with monkeypatch.context() as patch:
            patch.setattr(io, "open", failing)
            return running(job, progress)

    running = analysing.run_case
    monkeypatch.setattr(analysing, "run_case", run_case)
    reasons = {name: row["reason"] for name, row in run(tmp_path)[0].items()}
    assert "No space left" in reasons["disk"] and "/var" not in reasons["disk"]
    assert "not enough memory" in reasons["memory"] and "ZeroDivisionError" in reasons["mistake"]
    failures.clear()
    assert [row["grade"] for row in run(tmp_path)[0].values()] == ["MiNCP"] * 3


@pytest.mark.usefixtures("only_the_table")
def test_a_zip_is_a_case_and_a_full_temporary_folder_is_not_held_against_it(
    tmp_path, add_scan, small_phantoms, monkeypatch
):
    write_dicom_series(small_phantoms["left"].image, tmp_path / "dicom/study")
    shutil.make_archive(tmp_path / "scans/study", "zip", tmp_path / "dicom")
    shutil.make_archive(tmp_path / "scans/image", "zip", add_scan("../image/ct.nii.gz").parent)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    rows, _ = run(tmp_path, dicom=True)
    assert rows["image"]["reason"].startswith("The temporary folder cannot be written")
    assert rows["study"]["grade"] == "MoNCP" and (tmp_path / "out/study/segmentation.dcm").is_file()
    (tmp_path / "temporary").mkdir()
    rows, unchanged = run(tmp_path, dicom=True)
    assert (rows["image"]["grade"], unchanged) == ("MiNCP", 1)
    assert "not DICOM" in rows["image"]["warnings"]


def test_a_case_whose_dicom_objects_cannot_be_made_is_analysed_once(tmp_path, small_phantoms, monkeypatch):
    write_dicom_series(small_phantoms["left"].image, tmp_path / "scans/study")
    monkeypatch.setitem(sys.modules, "CovidScreenLib.export.dicom.segmentation", None)
    rows, _ = run(tmp_path, dicom=True)
    assert rows["study"]["grade"] == "MoNCP" and "No DICOM objects were written." in rows["study"]["warnings"]
    assert run(tmp_path, dicom=True) == (rows, 1)


def test_tables_join_by_name_list_all_that_is_passed_over_and_hold_no_absolute_path(tmp_path, add_scan):
    add_scan("001.nii.gz"), add_scan("3-4.nii.gz").write_text("cut"), add_scan("old.tar.gz")
    (tmp_path / "scans/gone.nii").symlink_to(tmp_path / "nowhere.nii")
    outcome = CliRunner().invoke(main, command(tmp_path, "--no-report")[3:])
    assert "Passed over old.tar.gz: an archive" in outcome.stderr and "passed over: 1." in outcome.stdout

    out, rows = tmp_path / "out", table(tmp_path)
    expected = [("001", "MiNCP"), ("3-4", ""), ("gone", "")]
    assert [(row["case"], row["grade"]) for row in rows] == expected
    header, *cells = load_workbook(out / "cohort.xlsx").active.values
    assert (header, [row[0] for row in cells]) == (tuple(rows[0]), ["001", "3-4", "gone"])
    assert cells[0][header.index("right_percent")] == float(rows[0]["right_percent"])
    assert (out / "passed_over.csv").read_text().splitlines()[1:] == [
        "old.tar.gz,an archive that is not a zip: unpack it"
    ]
    summary = pages_of(out / "summary.pdf")[0]
    assert "passed over: 1." in summary and "gone:" in summary
    records = [path.read_text() for path in out.rglob("*.json")]
    assert tmp_path.name not in json.dumps([rows, cells, summary, records])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("analyze loop --out out", "loop cannot be read: Too many levels of symbolic links"),
        ("analyze scans/a.nii.gz --out loop", "loop is not a folder"),
        ("batch loop --out out", "loop is not a folder"),
        ("batch scans --out loop", "loop is not a folder"),
    ],
)
def test_an_argument_that_links_to_itself_is_refused_by_name(tmp_path, add_scan, monkeypatch, arguments, cause):
    add_scan("a.nii.gz")
    (tmp_path / "loop").symlink_to("loop")
    monkeypatch.chdir(tmp_path)
    outcome = CliRunner().invoke(main, arguments)
    assert outcome.exit_code == 2 and cause in outcome.stderr


def test_a_scan_that_links_to_itself_gets_a_row_that_says_so(tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/a.nii.gz").symlink_to("a.nii.gz")
    assert "cannot be read: Too many levels of symbolic links" in run(tmp_path)[0]["a"]["reason"]
