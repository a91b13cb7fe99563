from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from scipy.spatial.transform import Rotation

import CovidScreenLib
from Testing.gui.scenes import (
    TO_RAS,
    UNSUPERVISED,
    add_image,
    count,
    crossing_of_the_slice_views,
    findings_json,
    phantom,
    put_under,
    segment_names,
    true_result,
    voxels_of,
)
from Testing.gui.screen import picture_of, slice_views, three_d_view
from Testing.phantoms import dice

SEGMENTS = ["Right lung", "Left lung", "Ground glass", "Consolidation"]


def test_one_click_gives_the_library_s_result_with_default_methods(panel):
    assert not panel.ui.analyzeButton.enabled
    volume = add_image(phantom().image)
    assert panel.volume is volume
    panel.click("analyzeButton")

    expected = CovidScreenLib.analyze(phantom().image)
    assert findings_json(panel.result.findings) == findings_json(expected)
    assert [expected.involvement_percent[lung] for lung in ("right", "left")] == pytest.approx([12, 0], abs=2)
    assert (panel.ui.gradeLabel.text, panel.ui.meaningLabel.text) == ("MiNCP", expected.grade_meaning)
    assert panel.table("extent")["Involvement"]["Right"] == f"{expected.involvement_percent['right']:.1f}%"
    assert panel.table("extent")["range"]["Right"] == "{:.1f}\N{EN DASH}{:.1f}".format(
        *expected.involvement_range_percent["right"]
    )
    assert panel.ui.impressionLabel.text == " ".join(expected.impression)
    assert segment_names(panel.result.segmentation) == SEGMENTS
    assert (volume.GetDisplayNode().GetWindow(), volume.GetDisplayNode().GetLevel()) == (1500, -600)
    assert not panel.ui.progressBox.visible


@pytest.mark.parametrize("orientation", ["RAS", "PIL"])
def test_segments_lie_on_the_right_voxels_and_side_of_an_oblique_volume(logic, orientation):
    truth = phantom()
    images = [truth.grid.image(array) for array in (truth.hu, truth.lungs)]
    for image in images:
        image.SetDirection(Rotation.from_euler("xyz", [9, -7, 14], degrees=True).as_matrix().ravel())
    image, lungs = (sitk.DICOMOrient(image, orientation) for image in images)
    volume = add_image(image)
    segmentation = logic.analyze(volume, **UNSUPERVISED).segmentation

    expected = CovidScreenLib.analyze(image, **UNSUPERVISED)
    for labels, ids in (
        (expected.lungs, ("right_lung", "left_lung")),
        (expected.opacities, ("ground_glass", "consolidation")),
    ):
        on_input = sitk.GetArrayFromImage(expected.scan.on_input_grid(labels))
        for label, segment_id in enumerate(ids, 1):
            assert np.array_equal(voxels_of(segmentation, segment_id, volume), on_input == label)
    right = voxels_of(segmentation, "right_lung", volume)
    assert dice(right, sitk.GetArrayFromImage(lungs) == 1) > 0.9
    assert segmentation.GetSegmentCenterRAS("right_lung")[0] > segmentation.GetSegmentCenterRAS("left_lung")[0] + 80


def test_views_go_to_each_opacity_and_draw_it_on_the_patient_s_right(panel, logic):
    result = true_result(logic)
    lesions = result.findings.lesions
    first = np.multiply(lesions[0]["position_lps_mm"], TO_RAS)
    assert crossing_of_the_slice_views() == pytest.approx(first)
    assert panel.ui.opacityLabel.text.startswith(f"1 of {len(lesions)}: {lesions[0]['type']}")

    for name in ("Red", "Green"):
        view = slice_views()[name]
        picture = view.picture().astype(int)
        row, column = view.pixel_of(first)
        assert column < picture.shape[1] / 2
        assert picture[row, column, 0] > picture[row, column, 2] + 30
    has_surfaces = partial(result.segmentation.GetSegmentation().ContainsRepresentation, "Closed surface")
    panel.app.wait_until(has_surfaces)
    warm = np.subtract(*picture_of(three_d_view()).astype(int)[..., ::2].T) > 40
    assert warm[: len(warm) // 2].sum() > 500
    assert not warm[len(warm) // 2 + 20 :].any()

    panel.click("nextOpacityButton")
    assert crossing_of_the_slice_views() == pytest.approx(np.multiply(lesions[1]["position_lps_mm"], TO_RAS))
    panel.click("previousOpacityButton")
    panel.click("previousOpacityButton")
    assert panel.ui.opacityLabel.text.startswith(f"{len(lesions)} of")
    panel.click("threeDCheckBox")
    panel.app.wait_until(lambda: not has_surfaces())


def test_regions_table_holds_the_measurements_and_opens_in_the_layout(panel, logic):
    table = true_result(logic, 12.0, 30.0).table
    rows = {table.GetCellText(row, 0): table.GetCellText(row, 1) for row in range(table.GetNumberOfRows())}
    assert (rows["Right lung, whole"], rows["Left lung, whole"]) == ("12", "30")
    panel.click("regionsButton")
    assert slicer.app.applicationLogic().GetSelectionNode().GetActiveTableID() == table.GetID()
    assert slicer.app.layoutManager().layout == slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpTableView


def test_a_chest_with_no_opacity(panel, logic):
    result = true_result(logic, 0.0)
    assert panel.ui.gradeLabel.text == "NOR"
    assert "detection limit" in panel.ui.meaningLabel.text
    assert segment_names(result.segmentation) == SEGMENTS
    assert not panel.ui.nextOpacityButton.enabled
    panel.click("recomputeButton")
    assert (result.findings.grade, result.findings.edited) == ("NOR", False)


def test_part_of_a_chest_says_why_it_has_no_grade(panel):
    add_image(phantom().image[:, :, 22:28])
    findings = panel.analyze().findings
    assert (panel.ui.gradeLabel.text, panel.ui.meaningLabel.text[:22]) == ("Not graded", "Only part of the chest")
    assert findings.not_graded_because in panel.ui.impressionLabel.text
    assert "Only part of the chest" in findings.not_graded_because
    assert not panel.offers("probabilitiesBox")


def test_a_single_slice_is_measured(panel):
    add_image(phantom().image[:, :, 25:26])
    result = panel.analyze()
    assert result.findings.grade is None
    assert dice(voxels_of(result.segmentation, "left_lung", result.volume), phantom().lungs[25:26] == 2) > 0.9


def test_a_range_across_a_grade_boundary_is_said(panel):
    add_image(phantom(25.0).image)
    panel.analyze()
    assert "MiNCP or MoNCP" in panel.ui.warningsLabel.text
    assert panel.offers("warningsLabel")


def test_what_is_not_a_ct_is_refused_in_a_sentence(panel):
    add_image(phantom().image + 1024)
    assert panel.analyze() is None
    assert "1024" in panel.error()
    assert panel.ui.analyzeButton.enabled


def test_an_empty_volume_is_refused(panel):
    slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "<b>new")
    panel.analyze()
    assert panel.error() == "'<b>new' holds no image."


def test_analysing_twice_replaces_the_result_without_a_question(panel):
    add_image(phantom().image)
    first = panel.analyze().findings
    panel.ui.groundGlassSpinBox.value = -500
    panel.ui.consolidationSpinBox.value = -150
    second = panel.analyze().findings
    assert second.involvement_percent["right"] < first.involvement_percent["right"] - 1
    assert (count("Segmentation"), count("Table"), panel.user.questions) == (2, 1, [])


def test_under_a_transform_the_overlay_and_the_views_follow_the_volume(panel):
    volume = add_image(phantom().image)
    turn = np.array([[0, -1, 0, 40], [1, 0, 0, -25], [0, 0, 1, 300], [0, 0, 0, 1]])
    put_under(turn, volume)
    result = panel.analyze()
    expected = CovidScreenLib.analyze(phantom().image, **UNSUPERVISED)
    assert findings_json(result.findings) == findings_json(expected)
    assert np.array_equal(voxels_of(result.segmentation, "right_lung", volume), expected.lungs == 1)
    lesion = np.multiply(expected.lesions[0]["position_lps_mm"], TO_RAS)
    assert crossing_of_the_slice_views() == pytest.approx(turn[:3] @ [*lesion, 1])

    put_under(np.diag([-1, 1, 1, 1]), volume)
    panel.analyze()
    assert "mirrors" in panel.ui.warningsLabel.text
