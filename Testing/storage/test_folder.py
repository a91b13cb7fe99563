"""`analyze`, `demo`, `compare` and `Result.save` replace only what we wrote, and nobody has changed."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import SimpleITK as sitk
from click.testing import CliRunner

import CovidScreenLib
from CovidScreenLib import Refusal, api
from CovidScreenLib.cli import analyze as demo
from CovidScreenLib.cli.main import main
from CovidScreenLib.export import dicom
from CovidScreenLib.export.dicom import OVERLAY_IMAGES
from CovidScreenLib.follow_up.visit import read_visit
from CovidScreenLib.storage import results as folder
from CovidScreenLib.storage.results import PREVIEW, RESULT_FILES, read_findings
from CovidScreenLib.storage.swap import KEPT, STAGING
from Testing.dicom_writer import write_dicom_series
from Testing.released.stored import CHEST, STORED, copy_of
from Testing.storage.snapshots import change, snapshot

MASKS = {mask: STORED / f"results/corrected/{mask}.nii.gz" for mask in ("lungs", "opacities")}
MASK_OPTIONS = [f"--{mask}={path}" for mask, path in MASKS.items()]
VISITS = STORED / "results/learned", STORED / "results/lobes"
FILES = [name for name in RESULT_FILES if name not in (*OVERLAY_IMAGES[1:], PREVIEW)]


def covidscreen(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_dicom_series(sitk.ReadImage(CHEST), tmp_path_factory.mktemp("study"))[0].parent


@pytest.fixture(scope="module")
def result(study):
    return CovidScreenLib.analyze(study, **MASKS)


@pytest.fixture(scope="module")
def written(result, tmp_path_factory):
    """Whole result folders, by who wrote them."""
    now = tmp_path_factory.mktemp("now")
    assert result.save(now, dicom=True) is None
    without_ledger = shutil.copytree(now, now.parent / "copied", ignore=shutil.ignore_patterns(".*"))
    return {"now": now, "copied": without_ledger, "0.1.0": STORED / "results/lobes"}


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr(api, "analyze_scan", lambda *_: pytest.fail("The work was started."))


@pytest.mark.parametrize("name", FILES)
def test_a_users_file_is_named_before_the_work_and_nothing_is_touched(tmp_path, no_work, name):
    (tmp_path / name).write_text("mine")
    outcome = covidscreen("analyze", CHEST, "--out", tmp_path, "--no-report")
    assert (outcome.exit_code, name in outcome.stderr, "--overwrite" in outcome.stderr) == (2, True, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_overwrite_replaces_what_is_in_the_way_and_no_other_file_of_the_users(tmp_path):
    for name in ("lungs.nii.gz", "report.pdf", "segmentation.dcm"):
        (tmp_path / name).write_text("mine")
    assert covidscreen("analyze", CHEST, "--out", tmp_path, "--no-report", "--overwrite", *MASK_OPTIONS).exit_code == 0
    assert read_visit(tmp_path).findings.grade == "MoNCP"
    assert (tmp_path / "report.pdf").read_text() == (tmp_path / "segmentation.dcm").read_text() == "mine"


@pytest.mark.parametrize("origin", ["now", "copied", "0.1.0"])
def test_an_untouched_result_is_replaced(result, written, tmp_path, origin):
    out = shutil.copytree(written[origin], tmp_path / "out")
    unverified = {} if origin == "now" else {f"1/{name}": content for name, content in snapshot(out).items()}
    result.save(out, report=False)
    assert snapshot(out / KEPT) == unverified
    assert {name for name in RESULT_FILES if (out / name).exists()} == {
        *folder.MASKS,
        "histogram.csv",
        "lobes.nii.gz",
        "other_findings.nii.gz",
        "result.json",
    }
    assert read_findings(out).source == result.source


@pytest.mark.parametrize("name", ["opacities.nii.gz", "report.pdf", "segmentation.dcm", "result.json"])
def test_a_changed_file_is_refused_or_else_moved_aside(result, written, tmp_path, name):
    out = shutil.copytree(written["now"], tmp_path / "out")
    change(out / name)
    before = snapshot(out)
    with pytest.raises(Refusal, match=name):
        result.save(out, report=False)
    assert snapshot(out) == before
    result.save(out, report=False, overwrite=True)
    assert read_visit(out).findings.source == result.source
    assert snapshot(out / KEPT) == {f"1/{name}": before[name]}


def test_a_result_that_was_corrected_in_slicer_is_kept(result, tmp_path):
    replace(result, edited=True).save(tmp_path / "now", report=False)
    for out in (tmp_path / "now", copy_of("results/corrected", tmp_path / "then")):
        with pytest.raises(Refusal, match=r"result\.json \(a result that a reader has corrected"):
            result.save(out)
        assert read_findings(out).edited


def test_a_readers_work_on_a_single_result_outlasts_overwrite_and_another_scan(result, study, tmp_path):
    out = tmp_path / "out"
    result.save(out, report=False)
    review = CovidScreenLib.open_review(out, reader="Dr A")  # It finds the scan by itself.
    review.save("out", replace(review.load("out"), edited=True))
    outcome = covidscreen("analyze", study, "--out", out, "--no-report", "--overwrite", *MASK_OPTIONS)
    assert "still shows a reader's correction" in outcome.stderr and read_findings(out).edited

    other = replace(result.scan, hu=result.scan.hu + 1)
    replace(result, scan=other, source=result.source | {"fingerprint": None}).save(out, report=False, overwrite=True)
    review = CovidScreenLib.open_review(out)
    assert (review.case("out").state, [work.last_step.reader for work in review.lost()]) == ("outdated", ["Dr A"])
    result.save(out, report=False)
    assert read_findings(out).edited and review.case("out").state == "corrected"
    assert review.undo("out").state == "unreviewed" and not read_findings(out).edited


@pytest.mark.parametrize("spelling", ["out/lungs.nii.gz", "out/../out/lungs.nii.gz", "link.nii.gz"])
def test_a_ct_is_never_replaced_by_its_mask(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    shutil.copyfile(CHEST, "out/lungs.nii.gz")
    Path("link.nii.gz").symlink_to("out/lungs.nii.gz")
    outcome = covidscreen("analyze", spelling, "--out", "out", "--overwrite")
    assert outcome.exit_code == 2 and "lungs.nii.gz is an input" in outcome.stderr
    analysed = CovidScreenLib.analyze(spelling, **MASKS)
    monkeypatch.chdir("out")
    with pytest.raises(Refusal, match="is an input"):
        analysed.save(".", overwrite=True)
    assert snapshot(tmp_path / "out") == {"lungs.nii.gz": CHEST.read_bytes()}


def test_a_mask_that_was_given_is_an_input_even_if_we_wrote_it(written, tmp_path, no_work):
    out = shutil.copytree(written["now"], tmp_path / "out")
    outcome = covidscreen("analyze", CHEST, "--out", out, "--opacities", out / "opacities.nii.gz", "--overwrite")
    assert outcome.exit_code == 2 and "opacities.nii.gz is an input" in outcome.stderr


def test_what_the_user_saves_during_the_work_is_kept(result, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "write_masks", lambda *_: (tmp_path / "report.pdf").write_text("mine"))
    with pytest.raises(Refusal, match=r"report\.pdf"):
        result.save(tmp_path)
    assert snapshot(tmp_path) == {"report.pdf": b"mine"}


def test_the_demo_replaces_only_its_own_phantom(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "DEMO_SPACING", (8.0, 3.5, 3.5))
    assert covidscreen("demo", "--out", tmp_path).exit_code == 0
    shutil.copyfile(CHEST, tmp_path / "phantom.nii.gz")
    outcome = covidscreen("demo", "--out", tmp_path)
    assert outcome.exit_code == 2 and "holds phantom.nii.gz" in outcome.stderr


def test_compare_keeps_the_files_of_the_first_release_and_refuses_one_that_was_changed(tmp_path):
    out = copy_of("comparison", tmp_path / "out")
    of_the_first_release = snapshot(out)
    assert covidscreen("compare", *VISITS, "--out", out).exit_code == 0
    assert snapshot(out / KEPT / "1") == of_the_first_release
    (out / "comparison.csv").write_text("mine")
    assert covidscreen("compare", *VISITS, "--out", out).exit_code == 2


def test_runs_on_one_folder_take_turns(result, tmp_path):
    start = threading.Barrier(4)

    def save(number):
        start.wait()
        for _ in range(3):
            replace(result, warnings=[str(number)]).save(tmp_path, report=False)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(4)))
    assert read_visit(tmp_path).findings.grade == "MoNCP"
    assert not (tmp_path / STAGING).exists()


def test_files_are_written_in_a_folder_that_is_as_open_as_any_new_one(result, tmp_path, monkeypatch):
    """On Windows, Python gives a folder of mode 700 an access list for its owner alone, which its files take along."""
    modes, write_masks = [], folder.write_masks

    def noting(analysis, staging):
        modes.append(stat.S_IMODE(staging.stat().st_mode))
        write_masks(analysis, staging)

    monkeypatch.setattr(folder, "write_masks", noting)
    before = os.umask(0o002)
    try:
        result.save(tmp_path / "out", report=False)
    finally:
        os.umask(before)
    assert modes == [0o775]


KILLED_AFTER_THE_SEG = """
import os, sys
from CovidScreenLib.cli.main import main

def die(event, arguments):
    if event == "open" and str(arguments[0]).endswith("measurements.dcm") and not sent:
        sent.append(True)
        os.kill(os.getpid(), number)

number, sent = int(sys.argv.pop(1)), []
sys.modules["torch"] = None
sys.addaudithook(die)
main()
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_kill_during_dicom_hides_no_file_that_names_the_patient(result, study, tmp_path, number):
    arguments = [number.value, "analyze", study, "--out", tmp_path, "--dicom", "--no-report", *MASK_OPTIONS]
    killed = subprocess.run([sys.executable, "-c", KILLED_AFTER_THE_SEG, *map(str, arguments)], timeout=300)
    assert killed.returncode in (-number, 128 + number)
    identified = [name for name, content in snapshot(tmp_path).items() if b"Doe^Jane" in content]
    assert identified == ([f"{STAGING}/new/segmentation.dcm"] if number == signal.SIGKILL else [])

    (tmp_path / ".partial-result-of_0.1.0").mkdir()
    (tmp_path / ".partial-result-of_0.1.0/segmentation.dcm").write_text("Doe^Jane")
    (tmp_path / ".partial-notes").write_text("mine")
    result.save(tmp_path, report=False)
    assert not any(b"Doe^Jane" in content for content in snapshot(tmp_path).values())
    assert (tmp_path / ".partial-notes").exists()


@pytest.mark.parametrize(
    ("error", "reason"),
    [(Refusal("no_uids", "It has no UIDs."), "no UIDs."), (KeyError("Doe^Jane"), "failed: KeyError.")],
)
def test_the_result_is_written_with_the_reason_where_dicom_objects_cannot_be(
    study, tmp_path, monkeypatch, error, reason
):
    def half_written(analysis, staging, *_, **__):
        (staging / "segmentation.dcm").touch()
        raise error

    monkeypatch.setattr(dicom, "write_dicom", half_written)
    outcome = covidscreen("analyze", study, "--out", tmp_path, "--dicom", *MASK_OPTIONS)
    stored = json.loads((tmp_path / "result.json").read_text())
    assert (outcome.exit_code, stored["grade"]) == (3, "MoNCP")
    assert stored["warnings"][-1].startswith("No DICOM objects were written.") and stored["warnings"][-1].endswith(
        reason
    )
    assert stored["warnings"][-1] in outcome.stderr
    assert not any((tmp_path / name).exists() for name in dicom.ALWAYS_WRITTEN)


def test_dicom_output_of_other_input_is_refused_before_the_work(tmp_path, no_work):
    outcome = covidscreen("analyze", CHEST, "--out", tmp_path / "out", "--dicom")
    assert outcome.exit_code == 2 and "not DICOM" in outcome.stderr
    assert not (tmp_path / "out").exists()
