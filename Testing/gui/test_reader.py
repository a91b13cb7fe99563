"""The reader has the last word: on what a region is, on missing lobes and on the grade."""

import json
from dataclasses import replace

import numpy as np
import pytest
import slicer

from CovidScreenLib.core.vocabulary import Grade, OtherFinding
from CovidScreenLib.gui.panel.result import show_findings
from CovidScreenLib.gui.scene.drawings import OPTIONAL_LAYERS
from Testing.gui.scenes import (
    TO_RAS,
    crossing_of_the_slice_views,
    phantom,
    save_and_reopen,
    true_result,
    voxels_of,
)
from Testing.gui.screen import slice_views

pytestmark = pytest.mark.desktop

VOXEL_ML = 6 * 2.5 * 2.5 / 1000


def test_an_opacity_is_deleted_by_a_click_or_under_the_pointer_and_undo_leaves_no_correction(panel, logic):
    result = true_result(logic)
    before = result.findings
    panel.click("deleteOpacityButton")
    assert result.findings.lesions == before.lesions[1:]
    assert result.findings.lung_volume_ml == before.lung_volume_ml
    assert (result.findings.corrected, panel.ui.staleLabel.visible) == (["opacities"], False)
    assert not panel.ui.deleteOpacityButton.enabled

    panel.key("o")
    place = np.multiply(before.lesions[1]["position_lps_mm"], TO_RAS)
    assert crossing_of_the_slice_views() == pytest.approx(place)
    slice_views()["Red"].point_at(place * [-1, 1, 1])
    panel.key("d")
    assert panel.ui.statusLabel.text.startswith("There is no opacity")
    slice_views()["Red"].point_at(place)
    panel.key("d")
    slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode").SetCursorPositionInvalid()
    assert result.findings.lesions == before.lesions[2:]

    panel.click("undoButton")
    panel.click("undoButton")
    assert np.array_equal(result.masks().opacities, phantom().opacities)
    assert vars(result.findings) == vars(before)
    assert (result.holds_edits(), panel.ui.staleLabel.visible, panel.ui.undoButton.enabled) == (False, False, False)


def test_the_buttons_stay_under_the_pointer_while_a_correction_is_measured(panel, logic):
    true_result(logic)
    panel.press("deleteOpacityButton")
    panel.widget.panel.refresh()
    assert (panel.ui.progressBox.visible, panel.ui.gradeLabel.enabled) == (True, False)
    assert not panel.ui.staleBox.visible
    panel.wait()


def test_a_clicked_region_becomes_a_nodule_that_is_drawn_listed_and_can_be_pneumonia_again(panel, logic, tmp_path):
    result, crosshair = true_result(logic), slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
    before, place = result.findings, np.multiply(result.findings.lesions[1]["position_lps_mm"], TO_RAS)
    slice_views()["Red"].node.JumpSliceByOffsetting(*place)
    assert panel.offers("noduleButton")
    slice_views()["Red"].click_at(place)
    crosshair.SetCursorPositionInvalid()
    assert (crosshair.GetCrosshairRAS(), crosshair.GetCrosshairMode() > 0) == (pytest.approx(place, abs=2), True)
    panel.click("noduleButton")
    drawn_ml = voxels_of(result.segmentation, "nodule", result.volume).sum() * VOXEL_ML
    assert sum(nodule["volume_ml"] for nodule in result.findings.nodules) == pytest.approx(drawn_ml, abs=0.2)
    assert result.findings.involvement_percent["right"] < before.involvement_percent["right"]
    assert "Nodule or mass" in panel.ui.legendLabel.text
    assert panel.offers("extentLabel")
    assert crosshair.GetCrosshairMode() == crosshair.NoCrosshair

    save_and_reopen(tmp_path)
    assert not panel.ui.staleLabel.visible
    for _ in range(len(before.lesions) + 1):
        if "nodule or mass" not in panel.ui.opacityLabel.text:
            panel.click("previousOpacityButton")
    panel.click("pneumoniaButton")
    assert panel.result.findings.nodules == []
    assert np.array_equal(panel.result.masks().opacities > 0, phantom().opacities > 0)


def test_an_effusion_painted_in_the_editor_is_measured_and_is_no_lung(panel, logic):
    result, stroke = true_result(logic), np.zeros(phantom().hu.shape, bool)
    stroke.flat[np.flatnonzero(phantom().lungs == 2)[:4000]] = True
    panel.click("correctButton")
    panel.wait()
    assert not result.holds_edits()
    panel.app.segment_editor.paint("effusion", stroke)
    panel.click("refreshButton")
    assert result.findings.effusion_ml == {"right": 0, "left": pytest.approx(4000 * VOXEL_ML, abs=5)}
    masks = result.masks()
    assert np.array_equal(masks.other_findings == OtherFinding.EFFUSION, stroke)
    assert not masks.lungs[stroke].any()


def test_what_withholds_a_grade_is_the_first_region_and_an_indeterminate_chest_is_called_so(panel, logic):
    result, tissue = true_result(logic), np.zeros(phantom().hu.shape, np.uint8)
    tissue[3:6, 60:70, 60:70] = OtherFinding.POSSIBLE_LUNG
    result.write(replace(result.masks(), other_findings=tissue), OPTIONAL_LAYERS)
    panel.wait()
    panel.click("previousOpacityButton")
    assert panel.ui.opacityLabel.text.endswith(f"uncertain tissue\n{300 * VOXEL_ML:.1f} mL")
    assert panel.ui.opacityLabel.text.startswith("1 of")

    show_findings(panel.ui, replace(result.findings, possible_grades=[Grade.NOR, Grade.MILD]), None)
    assert panel.ui.meaningLabel.text == "indeterminate: NOR or MiNCP"
    assert "ndeterminate" in panel.ui.impressionLabel.text


def test_a_resected_lobe_is_declared(panel, logic):
    result = true_result(logic)
    panel.click("noRightMiddleCheckBox")
    assert (result.findings.missing_lobes, result.holds_edits()) == (["right middle"], True)
    assert "RML" not in panel.table("lobes")["Lobe score"]
    assert "right middle lobe is missing" in panel.ui.scoreLabel.text


def test_the_reader_s_grade_needs_a_reason_is_exported_and_stays_with_its_patient(panel, logic, tmp_path):
    other, result, ui = true_result(logic, 0.0, name="other"), true_result(logic), panel.ui
    ui.readerEdit.text = "Dr Ode"
    panel.choose("readersGrade", "NOR")
    panel.click("signButton")
    assert "needs a reason" in panel.error()

    ui.reasonEdit.text, ui.commentEdit.text = "Dependent atelectasis", "<b>Prone scan advised"
    panel.choose("coRads", "CO-RADS 2: low suspicion")
    panel.select("volume", other.volume)
    assert (ui.reasonEdit.text, ui.readersGradeComboBox.currentText) == ("", "As measured")
    panel.select("volume", result.volume)
    panel.click("exportReportCheckBox")
    panel.click("exportButton", tmp_path)
    stored = json.loads((tmp_path / "result.json").read_text())
    said = [stored["assessment"][key] for key in ("reader", "reason", "comment", "co_rads", "rsna")]
    assert (stored["grade"], said) == ("NOR", ["Dr Ode", "Dependent atelectasis", "<b>Prone scan advised", 2, None])
    assert (ui.gradeLabel.text, result.holds_edits(), other.findings.assessment) == ("NOR", True, None)
    assert "MiNCP" in ui.meaningLabel.text

    panel.choose("readersGrade", "As measured")
    panel.click("signButton")
    assert ui.gradeLabel.text == "MiNCP"
