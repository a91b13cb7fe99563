"""Where the reader points in a slice view, and the cross that shows which region is meant."""

from collections.abc import Callable, Sequence

import slicer

from CovidScreenLib.gui.scene import volumes
from CovidScreenLib.gui.scene.belongings import Node

BEFORE_THE_VIEW_S_TOOLS = 10.0
"""A priority. They keep a click to themselves."""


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
