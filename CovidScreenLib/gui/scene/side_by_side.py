"""The later CT in the red view and the earlier one in the yellow, each with its own overlay, scrolling together.

Neither CT is resampled. The views show the level at which the same share of the lungs lies below.
"""

import numpy as np
import slicer
import vtk

from CovidScreenLib.core.vocabulary import Labels
from CovidScreenLib.gui.scene import volumes
from CovidScreenLib.gui.scene.belongings import RECORD, Node, Role, drawn_on, find, read_record, write_record

EARLIER = "CovidScreen.Earlier"
"""A change map's reference to the CT that it starts from."""
LAYOUT = slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView
OWN_VIEW_GROUP = 19
"""Slicer moves the views of one group to the same coordinates, which mean nothing between two scans."""
LEVEL_SHARES = (0.01, 0.25, 0.5, 0.75, 0.99)
EVERY_NTH_PIXEL = 4

Landmarks = list[list[float]]


def landmarks_of(volume: Node, lungs: Labels) -> Landmarks:
    """Points up the middle of the chest, in the volume's own RAS."""
    k, j, i = np.nonzero(lungs[:, ::EVERY_NTH_PIXEL, ::EVERY_NTH_PIXEL])
    indices = [i * EVERY_NTH_PIXEL, j * EVERY_NTH_PIXEL, k, np.ones_like(k)]
    right, anterior, superior, _ = slicer.util.arrayFromVTKMatrix(volumes.ijk_to_ras(volume)) @ indices
    return [[right.mean(), anterior.mean(), level] for level in np.quantile(superior, LEVEL_SHARES)]


def earlier_of(later: Node | None) -> Node | None:
    change = find(later, Role.CHANGE)
    return change.GetNodeReference(EARLIER) if change else None


def is_on() -> bool:
    return bool(read_record(_view("Yellow")))


def begin(later: Node) -> None:
    """`later` is on view, with its change map."""
    earlier, layouts = earlier_of(later), slicer.app.layoutManager()
    if is_on() or earlier is None or layouts is None:
        return
    former_layout = layouts.layout
    layouts.setLayout(LAYOUT)
    yellow = _view("Yellow")
    former = {"layout": former_layout, "orientation": yellow.GetDefaultOrientation(), "group": yellow.GetViewGroup()}
    write_record(yellow, former)
    yellow.SetViewGroup(OWN_VIEW_GROUP)
    _layers("Yellow").SetBackgroundVolumeID(earlier.GetID())
    _layers("Yellow").SetForegroundVolumeID(None)
    others = [view.GetID() for view in slicer.util.getNodesByClass("vtkMRMLAbstractViewNode") if view is not yellow]
    for node in drawn_on(later):
        node.GetDisplayNode().SetViewNodeIDs(others)
    for node in drawn_on(earlier):
        node.GetDisplayNode().SetViewNodeIDs([yellow.GetID()])
    if result := find(earlier, Role.RESULT):
        result.SetDisplayVisibility(True)
    _COUPLING.start(later, earlier)


def resume(later: Node | None) -> None:
    """In a scene that was saved side by side."""
    if is_on() and not _COUPLING.Observations and (earlier := earlier_of(later)):
        _COUPLING.start(later, earlier)


def end() -> None:
    _COUPLING.stop()
    red, yellow = _view("Red"), _view("Yellow")
    former = read_record(yellow)
    if not former:
        return
    yellow.RemoveAttribute(RECORD)
    for node in drawn_on(None):
        display = node.GetDisplayNode()
        if not display.IsDisplayableInView(red.GetID()):
            display.SetVisibility(False)
        display.RemoveAllViewNodeIDs()
    _layers("Yellow").SetBackgroundVolumeID(_layers("Red").GetBackgroundVolumeID())
    yellow.SetViewGroup(former["group"])
    yellow.GetSliceToRAS().DeepCopy(red.GetSliceToRAS())
    yellow.SetXYZOrigin(0, 0, 0)
    yellow.SetOrientation(former["orientation"] or "Sagittal")
    yellow.UpdateMatrices()
    layouts = slicer.app.layoutManager()
    if layouts and layouts.layout == LAYOUT:
        layouts.setLayout(former["layout"])


class _Coupling(slicer.util.VTKObservationMixin):
    def __init__(self) -> None:
        super().__init__()
        self._volumes: dict[str, Node] = {}
        self._landmarks: dict[str, np.ndarray] = {}
        self._is_moving = False

    def start(self, later: Node, earlier: Node) -> None:
        landmarks = read_record(find(later, Role.CHANGE))["landmarks"]
        self._volumes = {"Red": later, "Yellow": earlier}
        self._landmarks = {"Red": np.array(landmarks["later"]), "Yellow": np.array(landmarks["earlier"])}
        self._follow(_view("Red"))
        for name in self._volumes:
            self.addObserver(_view(name), "ModifiedEvent", self._follow)
            self.addObserver(_layers(name), "ModifiedEvent", self._check_volumes)
        # The layout, and a view's orientation and group, would outlast the scene.
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._on_close)

    def stop(self) -> None:
        self.removeObservers()
        self._volumes = {}

    def _on_close(self, *_: object) -> None:
        end()

    def _check_volumes(self, *_: object) -> None:
        if any(_layers(name).GetBackgroundVolumeID() != volume.GetID() for name, volume in self._volumes.items()):
            end()

    def _follow(self, leader: Node, *_: object) -> None:
        if self._is_moving:
            return
        source, target = ("Red", "Yellow") if leader is _view("Red") else ("Yellow", "Red")
        follower, plane = _view(target), vtk.vtkMatrix4x4()
        plane.DeepCopy(leader.GetSliceToRAS())
        centre = self._same_place([plane.GetElement(row, 3) for row in range(3)], source, target)
        for row, value in enumerate(centre):
            plane.SetElement(row, 3, value)
        (columns, rows, _), height_mm = follower.GetDimensions(), leader.GetFieldOfView()[1]
        self._is_moving = True
        try:
            follower.GetSliceToRAS().DeepCopy(plane)
            follower.SetXYZOrigin(*leader.GetXYZOrigin())
            follower.SetFieldOfView(height_mm * columns / max(rows, 1), height_mm, follower.GetFieldOfView()[2])
            follower.UpdateMatrices()
        finally:
            self._is_moving = False

    def _same_place(self, world: list[float], source: str, target: str) -> list[float]:
        own, there = [0.0] * 3, [0.0] * 3
        self._volumes[source].TransformPointFromWorld(world, own)
        levels, shifts = self._landmarks[source][:, 2], self._landmarks[target] - self._landmarks[source]
        moved = [value + float(np.interp(own[2], levels, shift)) for value, shift in zip(own, shifts.T, strict=True)]
        self._volumes[target].TransformPointToWorld(moved, there)
        return there


_COUPLING = _Coupling()


def _view(name: str) -> Node:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")


def _layers(name: str) -> Node:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode")
