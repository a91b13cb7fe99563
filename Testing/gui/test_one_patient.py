"""Nothing of one patient ever stands beside, or lies on, another's images."""

import pytest
import slicer

from CovidScreenLib.gui.scene import patient, views
from CovidScreenLib.gui.scene.belongings import Role, layers_of, view_of
from Testing.dicom_writer import write_dicom_series
from Testing.gui.scenes import add_image, add_labels, phantom, save_and_reopen, true_result

pytestmark = pytest.mark.desktop


@pytest.fixture
def clear_and_ill(panel, logic):
    """The second is on screen."""
    return true_result(logic, 0.0, name="clear"), true_result(logic, 60.0, name="ill")


def drawn_in(view):
    """The names of the segmentations that a slice view draws."""
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return [node.GetName() for node in nodes if node.GetDisplayNode().GetVisibility(view_of(view).GetID())]


def on_screen(panel):
    panel.wait()
    ui = panel.ui
    return patient.on_screen().GetName(), panel.volume.GetName(), ui.patientLabel.text, ui.gradeLabel.text


def in_the_editor(panel):
    panel.wait()
    editor = slicer.util.getModuleWidget("SegmentEditor").editor.mrmlSegmentEditorNode()
    return editor.GetSegmentationNode(), editor.GetSourceVolumeNode()


def test_the_grade_the_name_and_the_overlay_follow_the_selector_and_the_red_view(panel, clear_and_ill):
    clear, ill = clear_and_ill
    assert (on_screen(panel), drawn_in("Red")) == (("ill", "ill", "ill", "SeNCP"), ["ill result"])
    panel.select("ownLungs", add_labels(phantom().lungs))
    panel.select("volume", clear.volume)
    assert (on_screen(panel), drawn_in("Red")) == (("clear", "clear", "clear", "NOR"), ["clear result"])
    assert panel.ui.ownLungsSelector.currentNode() is None

    layers_of("Red").SetBackgroundVolumeID(ill.volume.GetID())
    assert (on_screen(panel), drawn_in("Green")) == (("ill", "ill", "ill", "SeNCP"), ["ill result"])
    layers_of("Green").SetBackgroundVolumeID(clear.volume.GetID())
    assert (on_screen(panel)[3], drawn_in("Red"), drawn_in("Green")) == ("SeNCP", ["ill result"], [])

    slicer.util.setSliceViewerLayers(background=add_image(phantom().image, "new"))
    assert (on_screen(panel), drawn_in("Red")) == (("new", "new", "new", ""), [])
    assert not panel.offers("extentLabel")


def test_a_scene_with_two_cts_opens_on_the_one_that_was_on_screen(panel, clear_and_ill, tmp_path):
    save_and_reopen(tmp_path)
    assert (on_screen(panel), drawn_in("Red")) == (("ill", "ill", "ill", "SeNCP"), ["ill result"])


def test_no_segment_is_left_hidden_when_a_scene_opens_or_a_segmentation_goes(panel, clear_and_ill, tmp_path):
    def hidden():
        panel.wait()
        return [
            (node.GetName(), id_)
            for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
            for id_ in node.GetSegmentation().GetSegmentIDs()
            if not node.GetDisplayNode().GetSegmentVisibility(id_)
        ]

    save_and_reopen(tmp_path)
    assert hidden() == []
    for name in ("clear result", "clear lobes"):
        slicer.mrmlScene.RemoveNode(slicer.util.getNode(name))
        assert hidden() == []
    panel.result.segmentation.GetDisplayNode().SetSegmentVisibility("left_lung", False)
    add_labels(phantom().lungs)
    assert hidden() == [("ill result", "left_lung")]


def test_a_scene_that_is_imported_over_an_open_ct_shows_one_overlay(panel, logic, tmp_path):
    true_result(logic, 60.0, name="ill")
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "ill.mrb"))
    slicer.mrmlScene.Clear(0)
    true_result(logic, 0.0, name="clear")
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "ill.mrb"), False)
    assert (on_screen(panel), drawn_in("Red")) == (("ill", "ill", "ill", "SeNCP"), ["ill result"])


def test_the_segment_editor_holds_the_patient_on_screen_however_it_is_opened(panel, clear_and_ill):
    clear, ill = clear_and_ill
    slicer.util.selectModule("SegmentEditor")
    assert in_the_editor(panel) == (ill.segmentation, ill.volume)
    slicer.util.setSliceViewerLayers(background=clear.volume)
    assert (in_the_editor(panel), drawn_in("Red")) == ((clear.segmentation, clear.volume), ["clear result"])

    slicer.util.getModuleWidget("SegmentEditor").editor.setSegmentationNode(ill.segmentation)
    panel.wait()
    assert (patient.on_screen(), drawn_in("Red")) == (ill.volume, ["ill result"])

    panel.select("volume", new := add_image(phantom().image, "new"))
    slicer.util.selectModule("SegmentEditor")
    assert (in_the_editor(panel)[0], patient.on_screen(), drawn_in("Red")) == (None, new, [])


def test_the_table_of_measurements_is_named_and_follows_the_patient(panel, clear_and_ill):
    clear, ill = clear_and_ill
    panel.click("regionsButton")
    view = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLTableViewNode")
    assert (view.GetTableNode(), ill.table.GetColumnName(0)) == (ill.table, "ill")
    panel.select("volume", clear.volume)
    assert view.GetTableNode() is clear.table
    panel.select("volume", add_image(phantom().image, "new"))
    assert view.GetTableNode() is None


def test_a_heat_map_is_not_offered_as_a_ct_and_leaves_with_its_patient(panel, clear_and_ill):
    clear, ill = clear_and_ill
    heat = views.add_heat_map(ill.volume, Role.ATTENTION, (phantom().opacities > 0).astype("float32"))
    panel.wait()
    assert heat.GetID() in panel.ui.volumeSelector.sortFilterProxyModel().hiddenNodeIDs
    assert clear.segmentation.GetID() in panel.ui.ownLungsSelector.sortFilterProxyModel().hiddenNodeIDs
    assert (panel.volume, layers_of("Red").GetForegroundVolumeID()) == (ill.volume, heat.GetID())
    panel.select("volume", clear.volume)
    assert layers_of("Red").GetForegroundVolumeID() is None


def test_the_patient_is_named_from_dicom_and_the_name_is_not_saved_with_the_scene(panel, logic, tmp_path):
    write_dicom_series(phantom().image, tmp_path / "study", PatientName="Roe^Mary^Ann", PatientID="H-77")
    logic.load(tmp_path / "study")
    panel.wait()
    assert panel.ui.patientLabel.text.startswith("Roe, Mary Ann · H-77")
    assert slicer.mrmlScene.Commit(str(tmp_path / "scene.mrml"))
    assert "Roe" not in (tmp_path / "scene.mrml").read_text()

    volume, hierarchy = add_image(phantom().image, "2: Chest"), slicer.mrmlScene.GetSubjectHierarchyNode()
    person = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "from the DICOM module")
    hierarchy.SetItemAttribute(person, "DICOM.PatientName", "Poe^Ed")
    hierarchy.SetItemParent(hierarchy.GetItemByDataNode(volume), person)
    panel.select("volume", volume)
    assert panel.ui.patientLabel.text == "Poe, Ed"
