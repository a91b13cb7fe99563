"""What the slice and 3D views show."""

from collections.abc import Sequence

import numpy as np
import slicer

from CovidScreenLib.core.masks import Segment
from CovidScreenLib.gui.scene import side_by_side
from CovidScreenLib.gui.scene.belongings import ROLE, Node, Role, drawn_on, find, owner_of

LUNG_WINDOW, LUNG_LEVEL = 1500, -600
HEAT_OPACITY = 0.45
ON_A_SLICE_MM = 0.1


def red_view() -> Node | None:
    return slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")


def shown_volume() -> Node | None:
    red = red_view()
    return slicer.mrmlScene.GetNodeByID(red.GetBackgroundVolumeID()) if red and red.GetBackgroundVolumeID() else None


def show_volume(volume: Node) -> None:
    """Overlays of any other volume are hidden, so that one patient's never lie on another's CT."""
    side_by_side.end()
    if shown_volume() is not volume:
        slicer.util.setSliceViewerLayers(background=volume, fit=True)
    for node in drawn_on(None):
        if owner_of(node) is not volume:
            node.SetDisplayVisibility(False)
    if (heat := _shown_heat_map()) and owner_of(heat) is not volume:
        show_heat_map(None)


def show_only(volume: Node, role: Role) -> None:
    show_volume(volume)
    for node in drawn_on(volume):
        node.SetDisplayVisibility(node is find(volume, role))
    show_overlays(True)


def show_overlays(shown: bool) -> None:
    """In the slice views only, and without forgetting which of them were chosen."""
    for node in drawn_on(None):
        node.GetDisplayNode().SetVisibility2D(shown)
    if _shown_heat_map():
        slicer.util.setSliceViewerLayers(foregroundOpacity=HEAT_OPACITY if shown else 0)


def overlays_are_shown(volume: Node) -> bool:
    return all(node.GetDisplayNode().GetVisibility2D() for node in drawn_on(volume))


def use_lung_window(volume: Node) -> None:
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().AutoWindowLevelOff()
    volume.GetDisplayNode().SetWindowLevel(LUNG_WINDOW, LUNG_LEVEL)


def jump_to(volume: Node, position_lps_mm: Sequence[float]) -> None:
    """Move every slice view through a point that is given in the volume's own coordinates."""
    group = -1
    if side_by_side.is_on() and shown_volume() is volume:  # The earlier CT's view follows by itself.
        group = slicer.vtkMRMLSliceLogic.GetSliceNode(red_view()).GetViewGroup()
    else:
        show_volume(volume)
    world = _in_world(volume, position_lps_mm)
    slicer.vtkMRMLSliceNode.JumpAllSlices(slicer.mrmlScene, *world, slicer.vtkMRMLSliceNode.OffsetJumpSlice, group)


def cross_at(volume: Node, position_lps_mm: Sequence[float]) -> bool:
    """Whether the views are where `jump_to` puts them."""
    world = _in_world(volume, position_lps_mm)
    nodes = [slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode") for name in ("Red", "Green")]
    planes = [slicer.util.arrayFromVTKMatrix(node.GetSliceToRAS()) for node in nodes if node]
    return bool(planes) and all(abs(np.dot(plane[:3, 2], world - plane[:3, 3])) < ON_A_SLICE_MM for plane in planes)


def pointer_on(volume: Node) -> list[float] | None:
    """In the volume's own LPS. None unless the mouse is over a slice view of that volume."""
    crosshair, world, own = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode"), [0.0] * 3, [0.0] * 3
    view = crosshair.GetCursorPositionXYZ([0.0] * 3) if crosshair else None
    if view is None or not crosshair.GetCursorPositionRAS(world):
        return None
    if slicer.vtkMRMLSliceLogic.GetSliceCompositeNode(view).GetBackgroundVolumeID() != volume.GetID():
        return None
    volume.TransformPointFromWorld(world, own)
    return [-own[0], -own[1], own[2]]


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
    if heat:
        side_by_side.end()
    if heat or _shown_heat_map():
        slicer.util.setSliceViewerLayers(foreground=heat, foregroundOpacity=HEAT_OPACITY if heat else 0)


def is_heat_map_shown(heat: Node | None) -> bool:
    return heat is not None and heat is _shown_heat_map()


def show_table(table: Node) -> None:
    layouts, application = slicer.app.layoutManager(), slicer.app.applicationLogic()
    layouts.setLayout(slicer.modules.tables.logic().GetLayoutWithTable(layouts.layout))
    application.GetSelectionNode().SetActiveTableID(table.GetID())
    application.PropagateTableSelection()


def open_in_segment_editor(segmentation: Node, volume: Node, first: Segment) -> None:
    """Lobes share their borders, so painting one takes from the others. Painting an opacity must erase no lung."""
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)
    settings = editor.mrmlSegmentEditorNode()
    settings.SetOverwriteMode(settings.OverwriteAllSegments if first.mask == "lobes" else settings.OverwriteNone)
    if segmentation.GetSegmentation().GetSegment(first.id):
        editor.setCurrentSegmentID(first.id)


def _in_world(volume: Node, position_lps_mm: Sequence[float]) -> list[float]:
    left, posterior, superior = position_lps_mm
    world = [0.0] * 3
    volume.TransformPointToWorld([-left, -posterior, superior], world)
    return world


def _shown_heat_map() -> Node | None:
    red = red_view()
    node = slicer.mrmlScene.GetNodeByID(red.GetForegroundVolumeID()) if red and red.GetForegroundVolumeID() else None
    return node if node and node.GetAttribute(ROLE) else None
