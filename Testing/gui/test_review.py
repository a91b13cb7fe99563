import csv
import gc
import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk

import CovidScreenLib
from CovidScreenLib.cohort.review import open_review
from CovidScreenLib.core.progress import silent
from CovidScreenLib.gui import tasks
from CovidScreenLib.gui.jobs import dispatch
from CovidScreenLib.gui.protocol.mailbox import Answered
from CovidScreenLib.training.segmenter import fine_tuning
from Testing.dicom_writer import write_dicom_series
from Testing.gui.driver import cut_off
from Testing.gui.scenes import TO_RAS, UNSUPERVISED, count, crossing_of_the_slice_views, phantom, voxels_of
from Testing.slicer_harness.qt_adapter import unwrap


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    write_dicom_series(phantom(25.0).image, folder / "scans" / "borderline")
    sitk.WriteImage(sitk.DICOMOrient(phantom().image, "RAI"), folder / "scans" / "a.nrrd")
    sitk.WriteImage(phantom(40.0).image, folder / "scans" / "c.nrrd")
    CovidScreenLib.run_batch(folder / "scans", folder / "out", report=False, **UNSUPERVISED)
    return folder


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "study") / "out"


def stored(out, column):
    with (out / "cohort.csv").open(encoding="utf-8-sig") as file:
        return {row["case"]: row[column] for row in csv.DictReader(file)}


def listed(panel, column):
    table = panel.ui.reviewTable
    return [table.item(row, column).text() for row in range(table.rowCount)]


def name(panel):
    return panel.ui.caseLabel.text.split(": ")[1].split(" (")[0]


def erase_all_ground_glass(panel):
    panel.click("correctButton")
    panel.app.segment_editor.paint("ground_glass", np.ones(phantom().hu.shape, bool), erase=True)


def test_a_batch_is_reviewed_by_key_worst_first_in_constant_memory_and_resumed(panel, out):
    cases = open_review(out).cases()
    names = [case.name for case in cases]
    panel.click("openResultsButton", out)
    assert listed(panel, 0) == names != sorted(names)
    assert (name(panel), panel.ui.uncertaintyLabel.text) == ("borderline", cases[0].priority.reason)
    assert crossing_of_the_slice_views() == pytest.approx(np.multiply(cases[0].priority.place_lps_mm, TO_RAS))
    assert panel.result.findings.involvement_percent == cases[0].findings.involvement_percent

    nodes, voxels = slicer.mrmlScene.GetNumberOfNodes(), vtk.vtkWeakReference()
    voxels.Set(panel.volume.GetImageData())
    for key, expected in (("n", 1), ("n", 2), ("n", 2), ("p", 1), ("p", 0)):
        panel.key(key)
        assert (name(panel), slicer.mrmlScene.GetNumberOfNodes()) == (names[expected], nodes)
    gc.collect()
    assert voxels.Get() is None

    unwrap(panel.ui.acceptButton).setFocus()
    panel.click("acceptButton")
    assert not unwrap(panel.ui.noteEdit).hasFocus()
    unwrap(panel.ui.noteEdit).setFocus()
    for key in ("u", "n", "k", "Return", "u"):
        panel.key(key)
    assert name(panel) == names[2]
    assert listed(panel, 1) == ["accepted", "rejected", "unreviewed"] == [stored(out, "review")[each] for each in names]
    assert open_review(out).case(names[1]).note == "unk"

    slicer.mrmlScene.Clear(0)
    panel.click("openResultsButton", out)
    assert name(panel) == names[2]
    panel.ui.readerEdit.text, panel.ui.commentEdit.text = "Dr Ode", "Motion at the bases."
    panel.key("k")
    assert panel.ui.statusLabel.text.endswith("No case is waiting.")
    case = open_review(out).case(names[2])
    assert (case.reader, case.findings.assessment["comment"]) == ("Dr Ode", "Motion at the bases.")
    assert cut_off(panel, "acceptButton", "rejectButton", "caseLabel", "statusLabel") == []
    panel.click("undoStepButton")
    assert open_review(out).case(names[2]).last_step.action == "assess"


def test_corrections_reach_the_table_at_once_and_none_is_lost_by_stepping_on(panel, out):
    panel.click("openResultsButton", out / "a")
    before, opacities = panel.result.findings, panel.result.masks().opacities
    panel.key("o")
    panel.click("deleteOpacityButton")
    right = panel.result.findings.involvement_percent["right"]
    assert float(stored(out, "right_percent")["a"]) == right < before.involvement_percent["right"]
    assert (listed(panel, 1), listed(panel, 3)) == (["corrected"], [f"{right:.1f}%"])

    panel.click("undoButton")
    assert (panel.result.findings.edited, panel.result.holds_edits(), listed(panel, 1)) == (
        False,
        False,
        ["unreviewed"],
    )
    assert np.array_equal(panel.result.masks().opacities, opacities)
    assert float(stored(out, "right_percent")["a"]) == before.involvement_percent["right"]

    erase_all_ground_glass(panel)
    panel.come_back()
    assert float(stored(out, "right_percent")["a"]) == panel.result.findings.involvement_percent["right"] < right / 2
    assert not panel.ui.staleLabel.visible

    panel.click("openResultsButton", out)
    segments = panel.result.segmentation.GetSegmentation()
    segments.RemoveSegment("ground_glass")
    segments.AddEmptySegment("mine", "Nodule")
    panel.key("n")
    assert float(stored(out, "right_percent")["borderline"]) < 10
    assert "borderline stays in the scene" in panel.ui.statusLabel.text
    panel.key("p")
    assert panel.volume.GetName() == "borderline"
    assert not voxels_of(panel.result.segmentation, "ground_glass", panel.volume).any()


def test_a_correction_that_cannot_be_saved_stays_in_the_scene(panel, out):
    panel.click("openResultsButton", out)
    result = panel.result
    result.segmentation.GetSegmentation().RemoveSegment("ground_glass")
    (out / "borderline" / "result.json").write_text((out / "borderline" / "result.json").read_text() + " ")
    panel.click("acceptButton")
    assert "has changed since it was opened" in panel.error()
    panel.click("nextCaseButton", False)
    assert panel.volume is result.volume
    panel.click("nextCaseButton", True)
    assert (count("ScalarVolume"), result.masks_have_changed()) == (2, True)
    assert stored(out, "review")["borderline"] == "unreviewed"


def test_a_result_on_its_own_and_the_cases_that_disagree_are_opened(panel, logic, out, tmp_path):
    alone, scans = shutil.copytree(out / "borderline", tmp_path / "alone"), out.parent / "scans"
    panel.click("openResultsButton", alone, scans / "c.nrrd")
    assert (panel.error() is not None, panel.volume) == (True, None)
    panel.click("locateScansButton", next((scans / "borderline").iterdir()))
    assert (name(panel), panel.ui.fineTuneButton.enabled) == ("alone", False)

    disagreement = {"case": "c", "reason": "Dr <b>A read SeNCP."}
    (tmp_path / "agreement.json").write_text(
        json.dumps({"format": 1, "results": "study/out", "disagreements": [disagreement]})
    )
    panel.click("openResultsButton", tmp_path, scans.rename(tmp_path / "moved"))
    assert (listed(panel, 0), panel.ui.uncertaintyLabel.text) == (["c"], disagreement["reason"])

    result = logic.open_result(out, case="a")
    logic.delete_opacity(result.volume, result.findings.lesions[0]["position_lps_mm"])
    logic.save_corrections(result.volume)
    assert float(stored(out, "right_percent")["a"]) == result.findings.involvement_percent["right"]


def test_the_list_of_cases_in_a_scene_of_the_first_release_can_be_reviewed(panel, logic, out):
    figures = {"grade": "MiNCP", "right_percent": 12.0, "left_percent": 0.0, "reason": None, "warnings": "Noisy."}
    rows = [{"case": "a", "status": "analysed", "input": "a.nrrd", **figures}]
    as_then = {"folder": str(out.parent / "scans"), "out": str(out), "options": {}, "rows": rows, "passed_over": 0}
    logic.getParameterNode().SetParameter("batch", json.dumps(as_then))
    panel.app.processEvents()
    assert (listed(panel, 2), listed(panel, 5)) == (["MiNCP"], ["Noisy."])
    panel.double_click_row(0)
    assert (name(panel), listed(panel, 1)) == ("a", ["unreviewed"])


def test_fine_tuning_shows_its_verdict_and_its_model_is_then_used(panel, out, tmp_path, monkeypatch):
    """The training has tests of its own. Here the job runs in this process, around a stand-in for it."""

    def stand_in(data, folder, *, start_from, notify, **options):
        notify("Skipped c.")
        return fine_tuning.FineTuned(tmp_path / "model.safetensors", False, f"From {start_from}: 0.7, then 0.6.")

    assert not panel.ui.fineTuneButton.enabled
    panel.click("openResultsButton", out)
    del panel.app.packages.versions["torch"]
    panel.click("fineTuneButton", False)
    assert panel.user.questions[-1].startswith("Fine-tuning needs PyTorch")
    panel.app.packages.install("torch")

    with monkeypatch.context() as patch:
        patch.setattr(fine_tuning, "fine_tune_segmenter", stand_in)
        patch.setattr(tasks.CHILD, "send", lambda request, listener: answers.append((request, listener)))
        answers = []
        panel.press("fineTuneButton", tmp_path)
        ((request, listener),) = answers
        assert (request.batch, panel.ui.progressBox.visible) == (str(out), True)
        listener(Answered(dispatch.answer(request, silent)))
    assert panel.ui.verdictLabel.text.startswith("Skipped c.\nFrom shipped: 0.7, then 0.6.")
    panel.click("useModelButton", False)
    assert panel.ui.modelPath.currentPath == ""
    panel.click("useModelButton", True)
    slicer.mrmlScene.Clear(0)
    panel.app.processEvents()
    assert panel.ui.modelPath.currentPath == str(tmp_path / "model.safetensors")
