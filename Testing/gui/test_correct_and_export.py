import json

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk

import CovidScreenLib
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.gui.scene.belongings import FORMAT, RECORD
from Testing.gui.scenes import (
    UNSUPERVISED,
    add_image,
    add_labels,
    count,
    phantom,
    put_under,
    save_and_reopen,
    true_result,
    voxels_of,
)

SHIFT = [[1, 0, 0, 30], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]


def part_of_left_lung(percent):
    stroke, voxels = np.zeros(phantom().hu.shape, bool), np.flatnonzero(phantom().lungs == 2)
    stroke.flat[voxels[: round(len(voxels) * percent / 100)]] = True
    return stroke


def paint_left_lung(panel, percent):
    panel.click("correctButton")
    panel.app.segment_editor.paint("ground_glass", part_of_left_lung(percent))
    panel.app.processEvents()


def exported(folder):
    masks = (sitk.GetArrayFromImage(sitk.ReadImage(folder / f"{name}.nii.gz")) for name in ("lungs", "opacities"))
    return json.loads((folder / "result.json").read_text()), *masks


def test_painting_erases_no_lung_and_recompute_measures_it(panel, logic):
    result = true_result(logic)
    assert not panel.ui.staleLabel.visible
    paint_left_lung(panel, 40)
    assert panel.app.segment_editor.selected
    assert np.array_equal(voxels_of(result.segmentation, "left_lung", result.volume), phantom().lungs == 2)
    panel.come_back()
    assert panel.ui.staleLabel.visible

    panel.click("recomputeButton")
    assert (panel.ui.gradeLabel.text, panel.table("extent")["Involvement"]["Left"]) == ("MoNCP", "40.0%")
    assert panel.table("extent")["Involvement"]["Right"] == "12.0%"
    assert result.findings.corrected == ["opacities"]
    assert "corrected" in panel.ui.methodsLabel.text.split("Opacities:")[1]
    assert not panel.ui.staleLabel.visible


def test_an_opacity_painted_beyond_the_lung_and_lungs_that_overlap_are_said(panel, logic, tmp_path):
    true_result(logic)
    panel.click("correctButton")
    editor, stroke = panel.app.segment_editor, part_of_left_lung(10)
    editor.paint("left_lung", stroke, erase=True)
    editor.paint("consolidation", stroke)
    editor.paint("right_lung", part_of_left_lung(12) & ~stroke)
    logic.export(panel.volume, tmp_path, report=False)
    findings, lungs, opacities = exported(tmp_path)
    for said in ("now count as lung", "both lungs' segments"):
        assert " ".join(findings["warnings"]).count(said) == 1
    assert findings["involvement_percent"]["left"] == pytest.approx(10, abs=0.1)
    assert np.array_equal(lungs, phantom().lungs)
    assert (opacities[stroke] == 2).all()


def test_the_scene_s_segments_say_who_drew_them(logic):
    def tags(name):
        texts = {segment: vtk.reference("") for segment in ("right_lung", "ground_glass")}
        for segment, text in texts.items():
            result.segmentation.GetSegmentation().GetSegment(segment).GetTag(f"DICOM.SegmentAlgorithm{name}", text)
        return [text.get() for text in texts.values()]

    result = logic.analyze(add_image(phantom().image), lungs=add_labels(phantom().lungs), opacities="spcnn")
    assert (tags("Type"), tags("Name")) == (["MANUAL", "AUTOMATIC"], ["", "CovidScreen"])
    result.segmentation.GetSegmentation().RemoveSegment("consolidation")
    logic.recompute(result.volume)
    assert (tags("Type"), tags("Name")) == (["MANUAL", "SEMIAUTOMATIC"], ["", "CovidScreen"])


def test_edits_keep_the_detection_limit_of_the_method_that_drew_the_opacities(panel):
    add_image(phantom().image)
    before = panel.analyze().findings
    panel.click("recomputeButton")
    assert vars(panel.result.findings) == vars(before)

    panel.result.segmentation.GetSegmentation().RemoveSegment("ground_glass")
    panel.result.segmentation.GetSegmentation().RemoveSegment("consolidation")
    panel.result.segmentation.GetSegmentation().AddEmptySegment("mine", "Effusion")
    panel.click("recomputeButton")
    after = panel.result.findings
    assert (after.grade, after.edited, after.detection_limit_percent) == ("NOR", True, before.detection_limit_percent)
    assert "not measured: Effusion" in panel.ui.warningsLabel.text


@pytest.mark.parametrize("measured", [False, True])
def test_analysing_again_asks_before_it_replaces_edits(panel, logic, measured):
    result = true_result(logic)
    paint_left_lung(panel, 40)
    if measured:
        panel.click("recomputeButton")
    with pytest.raises(Refusal, match="has been edited"):
        logic.analyze(result.volume)
    panel.analyze(False)
    assert voxels_of(result.segmentation, "ground_glass", result.volume)[part_of_left_lung(40)].all()
    assert panel.analyze(True).findings.involvement_percent["left"] < 5
    assert not result.holds_edits()


def test_what_is_painted_during_an_analysis_is_kept(panel, logic):
    result = true_result(logic)
    panel.click("correctButton")
    panel.use_unsupervised_methods()
    panel.press("analyzeButton")
    panel.app.segment_editor.paint("ground_glass", part_of_left_lung(40))
    panel.wait()
    assert (count("Segmentation"), result.segmentation.GetName()) == (4, "CT result (edited)")
    assert voxels_of(result.segmentation, "ground_glass", result.volume)[part_of_left_lung(40)].all()
    assert panel.result.findings.methods["opacities"] == "spcnn"


def test_segments_that_may_have_left_their_ct_are_not_measured(panel, logic):
    result = true_result(logic)
    put_under(SHIFT, result.volume)
    assert logic.recompute(result.volume).findings.involvement_percent["right"] == pytest.approx(12, abs=0.01)
    result.volume.HardenTransform()
    panel.click("recomputeButton")
    assert "changed or moved" in panel.error()
    assert panel.ui.staleLabel.text.startswith("The CT has changed")


def test_export_gives_the_command_line_s_files_and_asks_before_replacing_them(panel, tmp_path):
    sitk.WriteImage(sitk.DICOMOrient(phantom().image, "RSA"), tmp_path / "chest.nii.gz")
    CovidScreenLib.analyze(tmp_path / "chest.nii.gz", **UNSUPERVISED).save(tmp_path / "library")
    panel.click("loadFileButton", tmp_path / "chest.nii.gz")
    panel.analyze()
    panel.click("exportButton", tmp_path / "panel")
    assert (tmp_path / "panel" / "report.pdf").exists()
    for name in (
        "result.json",
        "lungs.nii.gz",
        "opacities.nii.gz",
        "lobes.nii.gz",
        "segmentation.seg.nrrd",
        "histogram.csv",
    ):
        assert (tmp_path / "panel" / name).read_bytes() == (tmp_path / "library" / name).read_bytes()

    panel.click("exportReportCheckBox")
    panel.click("exportButton", tmp_path / "panel", False)
    assert (tmp_path / "panel" / "report.pdf").exists()
    panel.click("exportButton", tmp_path / "panel", True)
    assert not (tmp_path / "panel" / "report.pdf").exists()


def test_export_asks_about_the_user_s_files_by_name_and_never_replaces_a_ct(panel, logic, tmp_path):
    result = true_result(logic)
    (tmp_path / "report.pdf").write_text("mine")
    with pytest.raises(Refusal, match=r"report\.pdf"):
        logic.export(result.volume, tmp_path)
    panel.click("exportButton", tmp_path, False)
    assert "holds report.pdf (not written by CovidScreen" in panel.user.questions[-1]
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("report.pdf", "mine")]
    panel.click("exportButton", tmp_path, True)
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")

    sitk.WriteImage(phantom().image, tmp_path / "lungs.nii.gz")
    panel.click("exportButton", tmp_path)
    assert "lungs.nii.gz is an input" in panel.error()
    with pytest.raises(Refusal, match="is an input"):
        logic.export(result.volume, tmp_path, overwrite=True)
    assert np.array_equal(exported(tmp_path)[1], phantom().hu)


def test_settings_result_and_edits_survive_a_saved_scene_and_can_be_exported(panel, logic, tmp_path):
    add_image(phantom(0.0).image, "another patient")
    true_result(logic, name='a "b"; <c> 100% 肺')
    panel.choose("device", "CPU")
    panel.click("exportReportCheckBox")
    panel.ui.batchInputPath.currentPath = "/scans; 肺"
    before = vars(panel.result.findings)
    paint_left_lung(panel, 40)

    panel.come_back()
    save_and_reopen(tmp_path)
    assert vars(panel.result.findings) == before
    assert (panel.ui.deviceComboBox.currentText, panel.ui.batchInputPath.currentPath) == ("CPU", "/scans; 肺")
    assert (panel.ui.gradeLabel.text, panel.ui.staleLabel.visible) == ("MiNCP", True)
    assert panel.result.table.GetCellText(0, 1) == "12"

    panel.click("exportButton", tmp_path / "out")
    findings, lungs, opacities = exported(tmp_path / "out")
    assert (findings["grade"], findings["edited"], panel.ui.gradeLabel.text) == ("MoNCP", True, "MoNCP")
    assert np.array_equal(lungs, phantom().lungs)
    assert np.array_equal(opacities, phantom().opacities + part_of_left_lung(40))

    slicer.mrmlScene.Clear(0)
    panel.app.processEvents()
    assert (panel.volume, panel.ui.gradeLabel.visible) == (None, False)
    assert panel.ui.deviceComboBox.currentText == "Automatic"


def test_reopening_a_left_handed_volume_is_not_taken_for_an_edit(logic, tmp_path):
    logic.analyze(add_image(sitk.DICOMOrient(phantom().image, "LPI")), **UNSUPERVISED)
    save_and_reopen(tmp_path)
    result = logic.result(slicer.util.getNode("CT"))
    assert (result.holds_edits(), result.volume_has_changed()) == (False, False)


def test_a_result_from_a_newer_version_is_named_and_not_shown(panel, logic):
    node = true_result(logic).segmentation
    node.SetAttribute(RECORD, json.dumps(json.loads(node.GetAttribute(RECORD)) | {"format": FORMAT + 1}))
    panel.app.processEvents()
    assert "newer CovidScreen" in panel.ui.statusLabel.text
    assert not panel.ui.gradeLabel.visible

    node.SetAttribute(RECORD, json.dumps({"format": FORMAT, "findings": {"format": 2}}))
    panel.app.processEvents()
    assert "is damaged" in panel.ui.statusLabel.text
