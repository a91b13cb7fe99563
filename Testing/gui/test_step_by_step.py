import numpy as np
import pytest
import slicer

from CovidScreenLib.gui.scene import views
from CovidScreenLib.gui.scene.belongings import Role, find
from Testing.gui.scenes import add_image, add_labels, phantom, put_under, segment_names, true_result, voxels_of
from Testing.phantoms import dice
from Testing.scans.chest import lobes_of

TOTAL_SEGMENTATOR = [
    "superior lobe of left lung",
    "inferior lobe of left lung",
    "superior lobe of right lung",
    "middle lobe of right lung",
    "inferior lobe of right lung",
]


def add_lobes(offset_mm=0):
    labels = add_labels(lobes_of(phantom().lungs))
    labels.SetOrigin(np.add(labels.GetOrigin(), [offset_mm, 0, 0]))
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "TotalSegmentator")
    slicer.modules.segmentations.logic().ImportLabelmapToSegmentationNode(labels, node)
    for index, name in enumerate(TOTAL_SEGMENTATOR):
        node.GetSegmentation().GetNthSegment(index).SetName(name)
    return node


def test_the_lungs_of_step_1_are_used_by_step_2_and_once_corrected_by_analyze(panel):
    volume = add_image(phantom().image)
    panel.click("segmentLungsButton")
    lungs = find(volume, Role.LUNGS)
    assert segment_names(lungs) == ["Right lung", "Left lung"]
    assert not panel.ui.gradeLabel.visible
    panel.choose("opacities", "SPCNN (unsupervised)")
    for button, method in (("gradeButton", "unsupervised"), ("analyzeButton", "learned")):
        panel.click(button)
        assert (panel.result.findings.methods["lungs"], panel.ui.probabilityNORBar.visible) == (method, True)

    views.open_in_segment_editor(lungs, "left_lung")
    panel.app.segment_editor.paint("left_lung", phantom().lungs == 2)
    result = panel.analyze()
    assert result.findings.methods["lungs"] == "user"
    left = voxels_of(result.segmentation, "left_lung", volume)
    assert left[phantom().lungs == 2].all()
    assert dice(left, phantom().lungs == 2) > 0.95
    assert not lungs.GetDisplayVisibility()


def test_spcnn_overlay_alone_and_beside_the_result(panel, logic):
    result = true_result(logic)
    panel.use_unsupervised_methods()
    panel.click("spcnnCheckBox")
    overlay = find(result.volume, Role.SPCNN)
    assert segment_names(overlay) == ["Ground glass (SPCNN)", "Consolidation (SPCNN)"]
    assert dice(voxels_of(overlay, "ground_glass", result.volume), phantom().opacities == 1) > 0.6
    assert (overlay.GetDisplayVisibility(), result.segmentation.GetDisplayVisibility()) == (1, 1)
    assert result.findings.methods["opacities"] == "user"
    panel.click("spcnnCheckBox")
    assert not overlay.GetDisplayVisibility()

    other = add_image(phantom().image, "other")
    panel.select("volume", other)
    panel.click("spcnnButton")
    assert panel.result is None
    assert find(other, Role.SPCNN).GetDisplayVisibility()
    assert panel.ui.statusLabel.text.startswith("SPCNN marks")


def test_own_lungs_under_another_transform_are_taken_where_they_are_shown(panel):
    volume, lobes = add_image(phantom().image), add_lobes(offset_mm=-50)
    put_under([[1, 0, 0, 50], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], lobes)
    panel.select("ownLungs", lobes)
    segmentation = panel.analyze().segmentation
    assert np.array_equal(voxels_of(segmentation, "right_lung", volume), phantom().lungs == 1)

    slicer.mrmlScene.RemoveNode(lobes)
    panel.app.processEvents()
    assert panel.ui.ownLungsSelector.currentNode() is None


def test_an_empty_segmentation_is_refused_as_lungs(panel):
    add_image(phantom().image)
    panel.select("ownLungs", slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Segmentation"))
    panel.analyze()
    assert panel.error() == "'Segmentation' is empty."


def test_lobes_from_the_scene_give_the_severity_score(panel, logic):
    result = true_result(logic, 100.0)
    panel.select("lobes", add_lobes())
    panel.click("recomputeButton")
    assert panel.ui.scoreLabel.text.startswith("CT severity score: 15 of 25")
    rows = {result.table.GetCellText(row, 0): row for row in range(result.table.GetNumberOfRows())}
    percents = [float(result.table.GetCellText(rows[f"{lobe} lobe"], 1)) for lobe in ("Right middle", "Left lower")]
    assert percents == pytest.approx([100, 0])
