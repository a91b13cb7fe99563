"""Habits of the desktop application that the panel must allow for. Run in both, these keep the harness true to it."""

import pytest
import qt
import slicer

from Testing.gui.scenes import add_image, phantom, save_and_reopen, true_result
from Testing.gui.screen import slice_views

pytestmark = pytest.mark.desktop


def test_a_selector_jumps_to_the_first_volume_as_a_scene_opens(user, tmp_path):
    selector = slicer.qMRMLNodeComboBox()
    selector.nodeTypes = ["vtkMRMLScalarVolumeNode"]
    selector.addEnabled = selector.removeEnabled = False
    selector.setMRMLScene(slicer.mrmlScene)
    for name in ("first", "second"):
        add_image(phantom().image, name)
    scene = slicer.mrmlScene
    observer = scene.AddObserver(
        scene.EndImportEvent, lambda *_: selector.setCurrentNode(scene.GetFirstNodeByName("second")), 100
    )
    save_and_reopen(tmp_path)
    scene.RemoveObserver(observer)
    chosen = selector.currentNode().GetName()
    selector.setMRMLScene(None)
    assert chosen == "first"


def test_the_views_are_reset_before_ordinary_observers_hear_that_the_scene_closes(user):
    yellow, scene, seen = slice_views()["Yellow"].node, slicer.mrmlScene, []
    yellow.SetOrientation("Axial")
    observers = [
        scene.AddObserver(scene.StartCloseEvent, lambda *_: seen.append(yellow.GetOrientation()), priority)
        for priority in (100, 0)
    ]
    scene.Clear(0)
    for observer in observers:
        scene.RemoveObserver(observer)
    assert seen == ["Axial", "Sagittal"]


def test_the_segment_editor_keeps_its_nodes_when_another_volume_is_shown(app, logic):
    result = true_result(logic)
    slicer.util.selectModule("SegmentEditor")
    slicer.util.setSliceViewerLayers(background=add_image(phantom().image, "another"))
    app.processEvents()
    held = app.segment_editor.mrmlSegmentEditorNode()
    assert (held.GetSegmentationNode(), held.GetSourceVolumeNode()) == (result.segmentation, result.volume)
    slicer.util.selectModule("Welcome")


def test_a_label_that_does_not_wrap_widens_the_panel(panel):
    panel.widget.layout.addWidget(qt.QLabel(80 * "W"))
    panel.app.window.settle()
    assert panel.app.window.width() > 600
