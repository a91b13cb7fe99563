"""A batch loses nothing of the user's, and accounts for every scan."""

import json
import pickle
import shutil

import pytest
import SimpleITK as sitk
from click.testing import CliRunner
from openpyxl import load_workbook

import CovidScreenLib
from CovidScreenLib import Refusal
from CovidScreenLib.cli.main import main
from CovidScreenLib.cohort import batch
from CovidScreenLib.cohort.running import jobs
from CovidScreenLib.cohort.table.overview import OVERVIEW_FILES
from CovidScreenLib.storage.lock import locked
from CovidScreenLib.storage.swap import STAGING
from Testing.cohort.batches import METHODS, finished, in_workers, result, run, run_command, table
from Testing.dicom_writer import write_dicom_series
from Testing.output.snapshots import change, snapshot
from Testing.pdf_reading import pages_of
from Testing.released.stored import CHEST, STORED, copy_of


@pytest.mark.parametrize("name", OVERVIEW_FILES)
def test_a_users_table_stops_the_batch_before_it_starts(tmp_path, add_scan, worker_starts, name):
    add_scan("a.nii.gz")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("case,status,grade,reason\na,refused,,my own reading\n")
    with pytest.raises(Refusal, match=f"holds {name}"):
        run(tmp_path)
    assert (worker_starts(), [path.name for path in (tmp_path / "out").iterdir()]) == ([], [name])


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
    assert rows["corrected"]["reason"].startswith("out/corrected holds opacities.nii.gz (changed")
    assert rows["new"]["reason"].startswith("out/new holds report.pdf")
    assert (snapshot(out / "corrected"), snapshot(out / "new")) == (kept, {"report.pdf": b"mine"})
    assert finished(tmp_path)["plain"] != times["plain"]

    (out / "new/report.pdf").unlink()
    assert run(tmp_path, ground_glass_hu=-640)[0]["new"]["grade"] == "MiNCP"
    change(out / "cohort.csv")
    with pytest.raises(Refusal, match=r"cohort\.csv \(changed"):
        run(tmp_path, ground_glass_hu=-640)
    rows, unchanged = run(tmp_path, ground_glass_hu=-640, overwrite=True)
    assert (rows["corrected"]["grade"], unchanged) == ("MiNCP", 2)
    assert "mine" not in table(tmp_path)[0]

    rows, _ = run(tmp_path, lungs=out, overwrite=True)
    assert ["lungs.nii.gz is an input" in row["reason"] for row in rows.values()] == [True] * 3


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
    assert rows["p1"]["reason"].startswith("out/p1/result.json is the result of another scan")
    assert snapshot(tmp_path / "out/p1") == kept
    assert run(tmp_path, overwrite=True)[0]["p1"]["grade"] == "MoNCP"


@pytest.fixture
def released(tmp_path, worker_starts):
    """The batch that 0.1.0 wrote, with its scans."""
    (tmp_path / "scans/site").mkdir(parents=True)
    shutil.copyfile(CHEST, tmp_path / "scans/001.nii.gz")
    sitk.WriteImage(sitk.ReadImage(CHEST)[:, :, 20:], tmp_path / "scans/site/half.nii.gz")
    (tmp_path / "scans/broken.nii").write_text("not a scan")
    out = copy_of("batch", tmp_path / "out")
    (out / "cohort.csv").touch()
    return out


def test_a_batch_of_the_first_release_is_run_again(tmp_path, released):
    run(tmp_path)
    statuses = {"001": "analysed", "broken": "refused", "half": "analysed"}
    assert {row["case"]: row["status"] for row in table(tmp_path)} == statuses
    assert result(released / "001")["methods"] == result(released / "half")["methods"] == METHODS


def test_an_upgrade_keeps_a_corrected_case_in_the_table(tmp_path, released, add_scan, monkeypatch):
    (tmp_path / "scans/site/half.nii.gz").unlink()
    shutil.copytree(STORED / "results/corrected", released / "001", dirs_exist_ok=True)
    (released / "cohort.csv").unlink()
    kept = snapshot(released / "001")
    for version in ("98", "99"):
        monkeypatch.setattr(jobs, "__version__", version)
        row = run(tmp_path)[0]["001"]
        assert (row["right_percent"], row["edited"]) == (30, True)
    add_scan("001.nii.gz", "left")
    assert "another scan" in run(tmp_path)[0]["001"]["reason"]
    assert snapshot(released / "001") == kept


def test_a_batch_of_the_first_release_keeps_corrections_and_another_cohorts_cases(tmp_path, released, add_scan):
    add_scan("001.nii.gz", "left")
    change(released / "half/lungs.nii.gz")
    kept = [snapshot(released / name) for name in ("001", "half")]
    rows, _ = run(tmp_path)
    assert "another scan" in rows["001"]["reason"] and "lungs.nii.gz" in rows["half"]["reason"]
    assert [snapshot(released / name) for name in ("001", "half")] == kept


@pytest.mark.parametrize(("old", "new"), [(b",analysed,MoNCP", b",analysed,SeNCP"), (b"\r\n", b",\r\n")])
def test_a_table_of_the_first_release_that_was_changed_is_kept(tmp_path, released, old, new):
    (released / "cohort.csv").write_bytes((released / "cohort.csv").read_bytes().replace(old, new))
    with pytest.raises(Refusal, match=r"holds cohort\.csv \("):
        run(tmp_path)


def test_a_second_batch_on_the_folder_is_refused_and_touches_nothing(tmp_path, add_scan, monkeypatch):
    add_scan("a.nii.gz")
    monkeypatch.setattr(batch, "WAIT_FOR_A_RUN_SECONDS", 0)
    with locked(tmp_path / "out", 0):
        (tmp_path / "out" / STAGING).mkdir()
        with pytest.raises(Refusal, match="Another run is writing"):
            run(tmp_path)
        assert (tmp_path / "out" / STAGING).exists()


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


def test_a_failure_of_ours_is_not_kept_as_the_scans_refusal(tmp_path, add_scan):
    failures = {
        "disk.nii.gz": OSError(28, "No space left on device", "/var/tmp/x y/0.dcm"),
        "memory.nii.gz": MemoryError(),
        "mistake.nii.gz": ZeroDivisionError(),
    }
    for name in failures:
        add_scan(name)
    flag = tmp_path / "failing"
    flag.touch()
    in_workers(
        tmp_path,
        f"import pickle; failures = pickle.loads({pickle.dumps(failures)})\n"
        "def fail(event, of):\n"
        f"    if event == 'open' and os.path.basename(str(of[0])) in failures and os.path.exists({str(flag)!r}):\n"
        "        raise failures[os.path.basename(of[0])]\n"
        "sys.addaudithook(fail)",
    )
    reasons = {name: row["reason"] for name, row in run(tmp_path)[0].items()}
    assert "No space left" in reasons["disk"] and "/var" not in reasons["disk"]
    assert "not enough memory" in reasons["memory"] and "ZeroDivisionError" in reasons["mistake"]
    flag.unlink()
    assert [row["grade"] for row in run(tmp_path)[0].values()] == ["MiNCP"] * 3


def test_a_zip_is_a_case_and_a_full_temporary_folder_is_not_held_against_it(tmp_path, add_scan, small_phantoms):
    write_dicom_series(small_phantoms["left"].image, tmp_path / "dicom/study")
    shutil.make_archive(tmp_path / "scans/study", "zip", tmp_path / "dicom")
    shutil.make_archive(tmp_path / "scans/image", "zip", add_scan("../image/ct.nii.gz").parent)
    in_workers(tmp_path, f"import tempfile; tempfile.tempdir = {str(tmp_path / 'temporary')!r}")
    rows, _ = run(tmp_path, dicom=True)
    assert rows["image"]["reason"].startswith("The temporary folder cannot be written")
    assert rows["study"]["grade"] == "MoNCP" and (tmp_path / "out/study/segmentation.dcm").is_file()
    (tmp_path / "temporary").mkdir()
    rows, unchanged = run(tmp_path, dicom=True)
    assert (rows["image"]["grade"], unchanged) == ("MiNCP", 1)
    assert "not DICOM" in rows["image"]["warnings"]


def test_a_case_whose_dicom_objects_cannot_be_made_is_analysed_once(tmp_path, worker_starts, small_phantoms):
    write_dicom_series(small_phantoms["left"].image, tmp_path / "scans/study")
    in_workers(tmp_path, "sys.modules['CovidScreenLib.export.dicom.segmentation'] = None")
    rows, _ = run(tmp_path, dicom=True)
    assert rows["study"]["grade"] == "MoNCP" and "No DICOM objects were written." in rows["study"]["warnings"]
    assert run(tmp_path, dicom=True) == (rows, 1)


def test_tables_join_by_name_list_all_that_is_passed_over_and_hold_no_absolute_path(tmp_path, add_scan):
    add_scan("001.nii.gz"), add_scan("3-4.nii.gz").write_text("cut"), add_scan("old.tar.gz")
    (tmp_path / "scans/gone.nii").symlink_to(tmp_path / "nowhere.nii")
    outcome = run_command(tmp_path, "--no-report")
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
    assert "passed over: 1." in summary and "gone.nii" in summary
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
    assert "a.nii.gz cannot be read: Too many levels of symbolic links" in run(tmp_path)[0]["a"]["reason"]
