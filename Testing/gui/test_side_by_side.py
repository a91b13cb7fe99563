import numpy as np
import pytest
import slicer

from CovidScreenLib.follow_up.legend import CHANGE_COLOURS, Change
from CovidScreenLib.gui.scene import views
from CovidScreenLib.gui.scene.belongings import view_of
from CovidScreenLib.gui.scene.volumes import box_around
from Testing.gui.scenes import add_image, add_labels, phantom, save_and_reopen, true_result
from Testing.gui.screen import slice_views

pytestmark = pytest.mark.desktop

LAYOUTS = slicer.vtkMRMLLayoutNode
TABLE_SHIFT_MM = np.array([15.0, -20.0, 400.0])
GROUND_GLASS_OUTLINE = (255, 204, 0)


def shown(name):
    return slice_views()[name].logic.GetBackgroundLayer().GetVolumeNode().GetName()


def centre(name):
    return slicer.util.arrayFromVTKMatrix(slice_views()[name].node.GetSliceToRAS())[:3, 3]


def resize_views(panel, width):
    for view in slice_views().values():
        view.logic.ResizeSliceNode(width, 400)
    panel.wait()


def draws(name, colour):
    return bool((np.abs(slice_views()[name].picture().astype(int) - colour).max(2) < 8).any())


def test_the_two_cts_scroll_together_each_under_its_own_overlay_until_another_is_shown(panel, logic, tmp_path):
    truth = phantom(30.0, 0.0)
    nodes = add_image(truth.image, "March"), add_labels(truth.lungs), add_labels(truth.opacities)
    for node in nodes:
        node.SetOrigin(node.GetOrigin() + TABLE_SHIFT_MM)
    earlier = logic.analyze(nodes[0], lungs=nodes[1], opacities=nodes[2])
    true_result(logic, 12.0, 20.0, "April")
    panel.select("earlier", earlier.volume)
    panel.click("compareButton")
    assert (shown("Red"), shown("Yellow"), panel.volume.GetName()) == ("April", "March", "April")
    assert slicer.app.layoutManager().layout == LAYOUTS.SlicerLayoutSideBySideView
    assert [draws(name, GROUND_GLASS_OUTLINE) for name in ("Red", "Yellow")] == [False, True]
    assert [draws(name, CHANGE_COLOURS[Change.RESOLVED]) for name in ("Red", "Yellow")] == [True, False]
    assert "Resolved: opacity at the earlier visit only" in panel.ui.changeLegendLabel.text

    assert [view_of(name).GetLayoutLabel() for name in ("Red", "Yellow")] == ["Later", "Earlier"]
    resize_views(panel, 200)
    for name, result in (("Red", panel.result), ("Yellow", earlier)):
        columns = [slice_views()[name].pixel_of(corner)[1] for corner in box_around(result.segmentation).T]
        assert 5 < min(columns) < 30
        assert 170 < max(columns) < 195
    resize_views(panel, 400)

    save_and_reopen(tmp_path)
    moves = [
        lambda name=name: slice_views()[name].node.SetSliceOffset(centre(name)[2] + 18) for name in ("Red", "Yellow")
    ]
    for move in (*moves, lambda: panel.key("o")):
        before = centre("Red")
        move()
        assert centre("Red") != pytest.approx(before)
        assert centre("Yellow") - centre("Red") == pytest.approx(TABLE_SHIFT_MM)

    panel.select("volume", slicer.util.getNode("March"))
    assert (shown("Red"), shown("Yellow")) == ("March", "March")
    assert slice_views()["Yellow"].node.GetOrientation() == "Sagittal"
    assert slicer.app.layoutManager().layout == LAYOUTS.SlicerLayoutFourUpView
    views.jump_to(panel.volume, panel.result.findings.lesions[0]["position_lps_mm"])
    assert [draws(name, GROUND_GLASS_OUTLINE) for name in ("Red", "Yellow")] == [True, True]

    panel.select("volume", slicer.util.getNode("April"))
    panel.click("sideBySideCheckBox")
    assert shown("Yellow") == "March"
    slicer.mrmlScene.Clear(0)
    states = [
        (view.GetOrientation(), view.GetViewGroup(), view.GetLayoutLabel()) for view in map(view_of, ("Red", "Yellow"))
    ]
    assert states == [("Axial", 0, "R"), ("Sagittal", 0, "Y")]
