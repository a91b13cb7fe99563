"""What the slice and 3D views show, and where in them the reader points."""

from collections.abc import Callable, Sequence

import numpy as np
import slicer
from numpy.typing import NDArray

from CovidScreenLib.gui.scene import patient, side_by_side, volumes
from CovidScreenLib.gui.scene.belongings import (
    ROLE,
    Node,
    Role,
    drawn_on,
    find,
    find_or_add,
    layers_of,
    owner_of,
    view_of,
)

LUNG_WINDOW, LUNG_LEVEL = 1500, -600
HEAT_COLOURS = "vtkMRMLColorTableNodeMagenta"
"""A warm scale would look like the opacities' yellow and red."""
HEAT_OPACITY, HEAT_HIDDEN_BELOW = 0.45, 0.2
FILLED_IN_3D = 0.9
"""The share of the 3D view that the lungs take."""
ON_A_SLICE_MM = 0.1

BEFORE_THE_VIEW_S_TOOLS = 10.0
"""A priority. They keep a click to themselves."""


def show_only(volume: Node, role: Role) -> None:
    patient.show(volume)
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
    if side_by_side.is_on() and patient.on_screen() is volume:  # The earlier CT's view follows by itself.
        group = view_of("Red").GetViewGroup()
    else:
        patient.show(volume)
    world = volumes.in_world(volume, position_lps_mm)
    slicer.vtkMRMLSliceNode.JumpAllSlices(slicer.mrmlScene, *world, slicer.vtkMRMLSliceNode.OffsetJumpSlice, group)


def cross_at(volume: Node, position_lps_mm: Sequence[float]) -> bool:
    """Whether the views are where `jump_to` puts them."""
    world = volumes.in_world(volume, position_lps_mm)
    nodes = [view_of(name) for name in ("Red", "Green")]
    planes = [slicer.util.arrayFromVTKMatrix(node.GetSliceToRAS()) for node in nodes if node]
    return bool(planes) and all(abs(np.dot(plane[:3, 2], world - plane[:3, 3])) < ON_A_SLICE_MM for plane in planes)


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
    frame_in_3d(segmentation)


def frame_in_3d(segmentation: Node) -> None:
    """From whichever side the user is looking."""
    layouts = slicer.app.layoutManager()
    for index in range(layouts.threeDViewCount if layouts else 0):
        view = layouts.threeDWidget(index).threeDView()
        renderer = view.renderWindow().GetRenderers().GetFirstRenderer()
        camera = renderer.GetActiveCamera()
        towards_the_user, up = camera.GetViewPlaneNormal(), camera.GetViewUp()
        view.resetFocalPoint()  # It brings Slicer's box and letters along, but turns the camera.
        camera.SetPosition(np.add(camera.GetFocalPoint(), towards_the_user))
        camera.SetViewUp(up)
        renderer.ResetCameraScreenSpace(*volumes.box_around(segmentation).ravel(), FILLED_IN_3D)
        renderer.ResetCameraClippingRange()


def add_heat_map(volume: Node, role: Role, heat: NDArray) -> Node:
    """Where a network looked, from 0 to 1 on the volume's grid, in the foreground of the slice views."""
    node = find_or_add(volume, role)
    node.CopyOrientation(volume)
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    slicer.util.updateVolumeFromArray(node, heat)
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID(HEAT_COLOURS)
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(0, 1)
    display.SetThreshold(HEAT_HIDDEN_BELOW, 1)
    display.ApplyThresholdOn()
    show_heat_map(node)
    return node


def show_heat_map(heat: Node | None) -> None:
    if heat:
        patient.show(owner_of(heat))
    if heat or _shown_heat_map():
        slicer.util.setSliceViewerLayers(foreground=heat, foregroundOpacity=HEAT_OPACITY if heat else 0)


def is_heat_map_shown(heat: Node | None) -> bool:
    return heat is not None and heat is _shown_heat_map()


def show_table(table: Node) -> None:
    layouts, application = slicer.app.layoutManager(), slicer.app.applicationLogic()
    layouts.setLayout(slicer.modules.tables.logic().GetLayoutWithTable(layouts.layout))
    application.GetSelectionNode().SetActiveTableID(table.GetID())
    application.PropagateTableSelection()


def open_in_segment_editor(segmentation: Node, segment_id: str) -> None:
    patient.give_to_editor(segmentation)
    slicer.util.selectModule("SegmentEditor")
    if segmentation.GetSegmentation().GetSegment(segment_id):
        slicer.util.getModuleWidget("SegmentEditor").editor.setCurrentSegmentID(segment_id)


def _shown_heat_map() -> Node | None:
    red = layers_of("Red")
    node = slicer.mrmlScene.GetNodeByID(red.GetForegroundVolumeID()) if red and red.GetForegroundVolumeID() else None
    return node if node and node.GetAttribute(ROLE) else None


def pointer_on(volume: Node) -> list[float] | None:
    """In the volume's own LPS. None unless the mouse is over a slice view of that volume."""
    crosshair, world, own = _crosshair(), [0.0] * 3, [0.0] * 3
    view = crosshair.GetCursorPositionXYZ([0.0] * 3)
    if view is None or not crosshair.GetCursorPositionRAS(world):
        return None
    if slicer.vtkMRMLSliceLogic.GetSliceCompositeNode(view).GetBackgroundVolumeID() != volume.GetID():
        return None
    volume.TransformPointFromWorld(world, own)
    return [-own[0], -own[1], own[2]]


class Picker(slicer.util.VTKObservationMixin):
    """While it is on, it tells of clicks in the slice views, and marks a place with Slicer's crosshair."""

    def __init__(self, on_click: Callable[[], None]) -> None:
        super().__init__()
        self._on_click = on_click
        self._shows_the_cross = False

    def turn_on(self, volume: Node, marked_lps_mm: Sequence[float] | None) -> None:
        self.turn_off()
        layouts, crosshair = slicer.app.layoutManager(), _crosshair()
        for name in layouts.sliceViewNames() if layouts else ():
            interactor = layouts.sliceWidget(name).sliceView().interactor()
            self.addObserver(interactor, "LeftButtonPressEvent", self._clicked, priority=BEFORE_THE_VIEW_S_TOOLS)
        if marked_lps_mm:
            crosshair.SetCrosshairRAS(volumes.in_world(volume, marked_lps_mm))
            if crosshair.GetCrosshairMode() == crosshair.NoCrosshair:
                self._shows_the_cross = True
                crosshair.SetCrosshairMode(crosshair.ShowBasic)

    def turn_off(self) -> None:
        self.removeObservers()
        if self._shows_the_cross:
            self._shows_the_cross = False
            _crosshair().SetCrosshairMode(_crosshair().NoCrosshair)

    def _clicked(self, *_: object) -> None:
        self._on_click()


def _crosshair() -> Node:
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
