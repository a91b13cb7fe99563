"""What the slice and 3D views show."""

from collections.abc import Sequence

import slicer

from CovidScreenLib.gui.scene.belongings import ROLE, Node, Role, all_with, find, owner_of
from CovidScreenLib.gui.scene.segmentations import OPACITY_SEGMENTS

LUNG_WINDOW, LUNG_LEVEL = 1500, -600
HEAT_OPACITY = 0.45
SEGMENTATION_ROLES = (Role.RESULT, Role.LUNGS, Role.SPCNN, Role.CHANGE)


def red_view() -> Node | None:
    return slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")


def shown_volume() -> Node | None:
    red = red_view()
    return slicer.mrmlScene.GetNodeByID(red.GetBackgroundVolumeID()) if red and red.GetBackgroundVolumeID() else None


def show_volume(volume: Node) -> None:
    """Overlays of any other volume are hidden, so that one patient's never lie on another's CT."""
    if shown_volume() is not volume:
        slicer.util.setSliceViewerLayers(background=volume, fit=True)
    for role in SEGMENTATION_ROLES:
        for node in all_with(role):
            if owner_of(node) is not volume:
                node.SetDisplayVisibility(False)
    if (heat := _shown_heat_map()) and owner_of(heat) is not volume:
        show_heat_map(None)


def show_only(volume: Node, role: Role) -> None:
    show_volume(volume)
    for other in SEGMENTATION_ROLES:
        if node := find(volume, other):
            node.SetDisplayVisibility(other is role)


def use_lung_window(volume: Node) -> None:
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().AutoWindowLevelOff()
    volume.GetDisplayNode().SetWindowLevel(LUNG_WINDOW, LUNG_LEVEL)


def jump_to(volume: Node, position_lps_mm: Sequence[float]) -> None:
    """Move every slice view through a point that is given in the volume's own coordinates."""
    left, posterior, superior = position_lps_mm
    world = [0.0] * 3
    volume.TransformPointToWorld([-left, -posterior, superior], world)
    show_volume(volume)
    slicer.vtkMRMLSliceNode.JumpAllSlices(slicer.mrmlScene, *world, slicer.vtkMRMLSliceNode.OffsetJumpSlice)


def show_in_3d(segmentation: Node, shown: bool) -> None:
    if shown == segmentation.GetSegmentation().ContainsRepresentation("Closed surface"):
        return
    if not shown:
        segmentation.RemoveClosedSurfaceRepresentation()
        return
    # Surface nets with their own smoothing are several times quicker than the default, flying edges.
    segmentation.GetSegmentation().SetConversionParameter("Conversion method", "1")
    segmentation.GetSegmentation().SetConversionParameter("SurfaceNets smoothing", "1")
    segmentation.CreateClosedSurfaceRepresentation()
    if slicer.app.layoutManager():
        slicer.util.resetThreeDViews()


def show_heat_map(heat: Node | None) -> None:
    if heat or _shown_heat_map():
        slicer.util.setSliceViewerLayers(foreground=heat, foregroundOpacity=HEAT_OPACITY if heat else 0)


def is_heat_map_shown(heat: Node | None) -> bool:
    return heat is not None and heat is _shown_heat_map()


def show_table(table: Node) -> None:
    layouts, application = slicer.app.layoutManager(), slicer.app.applicationLogic()
    layouts.setLayout(slicer.modules.tables.logic().GetLayoutWithTable(layouts.layout))
    application.GetSelectionNode().SetActiveTableID(table.GetID())
    application.PropagateTableSelection()


def open_in_segment_editor(segmentation: Node, volume: Node) -> None:
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)
    settings = editor.mrmlSegmentEditorNode()
    settings.SetOverwriteMode(settings.OverwriteNone)
    if segmentation.GetSegmentation().GetSegment(OPACITY_SEGMENTS[0].id):
        editor.setCurrentSegmentID(OPACITY_SEGMENTS[0].id)


def _shown_heat_map() -> Node | None:
    red = red_view()
    node = slicer.mrmlScene.GetNodeByID(red.GetForegroundVolumeID()) if red and red.GetForegroundVolumeID() else None
    return node if node and node.GetAttribute(ROLE) else None
