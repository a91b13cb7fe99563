import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import slicer

from CovidScreenLib import analyze
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.gui import child_process
from CovidScreenLib.gui.actions import loading
from CovidScreenLib.gui.protocol.mailbox import Mailbox
from Testing.dicom_writer import write_dicom_series
from Testing.gui.scenes import add_image, add_labels, count, phantom
from Testing.released.stored import CHEST, STORED, json_of
from Testing.slicer_harness.common import CHECKOUT

SLICER_PYTHON = CHECKOUT / ".venv-slicer312" / "bin" / "python"


def worker():
    """The Python behind the launcher."""
    launchers = [child for child in psutil.Process().children() if child.name() == "PythonSlicer"]
    newest = max(launchers, key=lambda process: (process.create_time(), process.pid))
    return next(iter(newest.children()), None)


def start_and_hold(panel):
    """Returns once the child exists, and before its answer can have been read."""
    volume = add_image(phantom().image)
    panel.use_unsupervised_methods()
    panel.press("analyzeButton")
    while (process := worker()) is None:
        assert not panel.widget.panel.session.idle
    return volume, process


def test_a_second_analysis_uses_the_same_process_and_reports_progress(panel):
    _, first = start_and_hold(panel)
    assert (panel.ui.progressBox.visible, panel.ui.analyzeButton.enabled) == (True, False)
    steps = []
    panel.ui.progressBar.connect("valueChanged(int)", steps.append)
    panel.wait()
    assert len(steps) > 2
    assert steps == sorted(steps)
    panel.select("ownLungs", add_labels(phantom().lungs))
    assert panel.analyze().findings.methods["lungs"] == "user"
    assert worker() == first
    assert [path.name for path in Path(slicer.app.temporaryPath).glob("CovidScreen-*/**/*")] == ["stay-alive"]


@pytest.mark.parametrize("how", ["cancel", "close the scene", "remove the volume"])
def test_a_run_that_is_interrupted_ends_its_process_and_leaves_nothing(panel, how):
    volume, process = start_and_hold(panel)
    {
        "cancel": panel.ui.cancelButton.click,
        "close the scene": lambda: slicer.mrmlScene.Clear(0),
        "remove the volume": lambda: slicer.mrmlScene.RemoveNode(volume),
    }[how]()
    assert panel.widget.panel.session.idle
    panel.app.wait_until(lambda: not process.is_running())
    assert (count("Segmentation"), panel.ui.progressBox.visible, panel.ui.loadDemoButton.enabled) == (0, False, True)
    assert not list(Path(slicer.app.temporaryPath).glob("CovidScreen-*"))


@pytest.fixture
def open_files_cannot_be_deleted(monkeypatch):
    """As on Windows. The child is taken to have every mask and array that it was sent open for as long as it lives."""
    unlink, holders = os.unlink, []

    def unlink_unless_open(path, **where):
        if str(path).endswith((".nrrd", ".npy")) and any(process.is_running() for process in holders):
            raise PermissionError(13, "The file is being used by another process", str(path))
        unlink(path, **where)

    monkeypatch.setattr(os, "unlink", unlink_unless_open)
    return holders


def test_cancel_frees_the_panel_and_leaves_no_scan_behind_though_the_child_has_files_open(
    panel, open_files_cannot_be_deleted
):
    _, process = start_and_hold(panel)
    panel.wait()
    panel.select("ownLungs", add_labels(phantom().lungs))
    process.suspend()
    try:
        panel.press("analyzeButton")
        open_files_cannot_be_deleted.append(process)
        panel.ui.cancelButton.click()
        assert (panel.ui.statusLabel.text, panel.ui.analyzeButton.enabled) == ("Cancelled.", True)
        assert list(Path(slicer.app.temporaryPath).glob("CovidScreen-*/**/lungs.nrrd"))
    finally:
        process.kill()  # So that it deletes nothing itself, as it could not on Windows.
    panel.app.wait_until(lambda: not list(Path(slicer.app.temporaryPath).glob("CovidScreen-*")))


def test_work_that_fails_to_tidy_up_leaves_the_panel_free(panel, caplog):
    def steps():
        try:
            yield from loading.load_demo()
        finally:
            raise PermissionError("in use")

    panel.widget.panel.session.run(steps())
    panel.ui.cancelButton.click()
    assert (panel.ui.statusLabel.text, panel.ui.loadDemoButton.enabled) == ("Cancelled.", True)
    assert "PermissionError: in use" in caplog.text


def test_a_crash_is_a_sentence_and_the_next_analysis_works(panel, logic):
    volume, process = start_and_hold(panel)
    process.send_signal(signal.SIGKILL)
    with pytest.raises(Refusal, match="still busy"):
        logic.analyze(volume)
    panel.wait()
    assert "stopped unexpectedly" in panel.error()
    assert panel.analyze().findings.grade == "MiNCP"


def test_an_idle_process_gives_its_memory_back(panel, monkeypatch):
    monkeypatch.setattr(child_process, "IDLE_MINUTES", 0)
    _, process = start_and_hold(panel)
    panel.wait()
    panel.app.wait_until(lambda: not process.is_running())
    assert panel.result.findings.grade == "MiNCP"


def test_the_process_ends_and_tidies_up_if_slicer_dies(tmp_path):
    mailbox = Mailbox(tmp_path / "mailbox")
    mailbox.folder.mkdir()
    mailbox.stay_alive.touch()
    slicer_s_end, child_s_end = os.pipe()
    process = subprocess.Popen([sys.executable, "-m", "CovidScreenLib.gui.jobs", mailbox.folder], stdout=child_s_end)
    os.close(child_s_end)
    os.read(slicer_s_end, 1)
    os.close(slicer_s_end)
    assert process.wait(60) == 0
    assert not mailbox.folder.exists()


@pytest.fixture
def slicer_s_own_python(app, user):
    assert SLICER_PYTHON.exists(), "run Testing/slicer_harness/make_slicer_python.sh"
    child_process.CHILD.stop()
    app.use_python(SLICER_PYTHON)
    del app.packages.versions["torch"]
    yield
    child_process.CHILD.stop()
    app.use_python(app.packages.python)


def test_a_python_with_slicer_s_packages_and_no_torch(slicer_s_own_python, panel, logic, tmp_path):
    add_image(phantom().image)
    panel.click("analyzeButton")
    assert (panel.ui.gradeLabel.text, panel.user.questions) == ("MiNCP", [])
    assert panel.result.findings.probabilities == pytest.approx(analyze(phantom().image).probabilities, abs=1e-3)
    assert ".venv-slicer312" in worker().cmdline()[0]
    panel.click("exportButton", tmp_path / "out")
    assert (tmp_path / "out" / "report.pdf").exists()
    write_dicom_series(phantom().image, tmp_path / "cases" / "one")
    (row,) = logic.analyze_folder(tmp_path / "cases", tmp_path / "cohort", dicom=True)
    assert (row["grade"], (tmp_path / "cohort" / "one" / "segmentation.dcm").exists()) == ("MiNCP", True)
    with pytest.raises(Refusal, match="torch is not installed"):
        logic.attention(panel.volume)
    expected = json_of("models/probabilities.json")["slices"]
    classified = logic.classify(logic.load(CHEST), STORED / "models/slices.safetensors")
    assert classified["probabilities"] == pytest.approx(expected, abs=0.005)
    assert "no heat map" in classified["warnings"][0]
    shipped = logic.classify(add_image(phantom().image[:, :, 24:25]))
    assert (list(shipped["probabilities"]), shipped["warnings"]) == (["normal", "opacity"], [])

    panel.app.module.CovidScreenTest().runTest()
    panel.app.processEvents()
    assert panel.result.findings.methods["opacities"] == "learned"
