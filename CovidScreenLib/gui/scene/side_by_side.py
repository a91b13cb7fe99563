"""The later CT in the red view and the earlier one in the yellow, each with its own overlay, scrolling together.

Neither CT is resampled. The views show the level at which the same share of the lungs lies below.
"""

import numpy as np
import qt
import slicer

from CovidScreenLib.core.vocabulary import Labels
from CovidScreenLib.gui.scene import volumes
from CovidScreenLib.gui.scene.belongings import RECORD, Node, Role, find, layers_of, read_record, view_of, write_record

EARLIER = "CovidScreen.Earlier"
"""A change map's reference to the CT that it starts from."""
LAYOUT = slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView
OWN_VIEW_GROUP = 19
"""Slicer moves the views of one group to the same coordinates, which mean nothing between two scans."""
LABELS = {"Red": "Later", "Yellow": "Earlier"}
LEVEL_SHARES = (0.01, 0.25, 0.5, 0.75, 0.99)
EVERY_NTH_PIXEL = 4
RESIZING_MS = 100
"""By then the views have their size in a new layout."""
MARGIN = 1.25
"""Around the lungs: enough for the ribs, and for lungs that lie off their common centre."""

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
    yellow = view_of("Yellow")
    return bool(yellow and yellow.GetAttribute(RECORD))


def begin(later: Node) -> None:
    """`later` is on screen, with its change map."""
    earlier, layouts, yellow = earlier_of(later), slicer.app.layoutManager(), view_of("Yellow")
    if is_on() or earlier is None or layouts is None:
        return
    former = {"layout": layouts.layout, "orientation": yellow.GetDefaultOrientation(), "group": yellow.GetViewGroup()}
    layouts.setLayout(LAYOUT)
    write_record(yellow, former)
    yellow.SetViewGroup(OWN_VIEW_GROUP)
    layers_of("Yellow").SetBackgroundVolumeID(earlier.GetID())
    if result := find(earlier, Role.RESULT):
        result.SetDisplayVisibility(True)
    follow(later)


def follow(later: Node | None) -> None:
    """It goes on, also in a scene that was saved so, for as long as the two views show the two visits."""
    if not is_on():
        return
    earlier = earlier_of(later)
    if earlier is None or layers_of("Yellow").GetBackgroundVolumeID() != earlier.GetID():
        end()
    elif not _COUPLING.Observations:
        _COUPLING.start(later, earlier)


def end() -> None:
    _COUPLING.removeObservers()
    if not is_on():
        return
    red, yellow = view_of("Red"), view_of("Yellow")
    former = read_record(yellow)
    yellow.RemoveAttribute(RECORD)
    for name in LABELS:
        view_of(name).SetLayoutLabel(name[0])
    layers_of("Yellow").SetBackgroundVolumeID(layers_of("Red").GetBackgroundVolumeID())
    yellow.SetViewGroup(former["group"])
    yellow.GetSliceToRAS().DeepCopy(red.GetSliceToRAS())
    yellow.SetXYZOrigin(0, 0, 0)
    yellow.SetOrientation(former["orientation"] or "Sagittal")
    yellow.UpdateMatrices()
    layouts = slicer.app.layoutManager()
    if layouts and layouts.layout == LAYOUT:
        layouts.setLayout(former["layout"])
        qt.QTimer.singleShot(RESIZING_MS, _fill_the_views)


def _fill_the_views() -> None:
    """At the level that they show. They would keep the height in millimetres that the tall views had."""
    layouts = slicer.app.layoutManager()
    for name in LABELS if layouts and not is_on() else ():
        logic = layouts.sliceWidget(name).sliceLogic()
        level = logic.GetSliceOffset()
        logic.FitSliceToBackground()
        logic.SetSliceOffset(level)


class _Coupling(slicer.util.VTKObservationMixin):
    def __init__(self) -> None:
        super().__init__()
        self._volumes: dict[str, Node] = {}
        self._landmarks: dict[str, np.ndarray] = {}
        self._fitted_to: object = None
        self._is_moving = False

    def start(self, later: Node, earlier: Node) -> None:
        landmarks = read_record(find(later, Role.CHANGE))["landmarks"]
        self._volumes, self._fitted_to = {"Red": later, "Yellow": earlier}, None
        self._landmarks = {"Red": np.array(landmarks["later"]), "Yellow": np.array(landmarks["earlier"])}
        for name, label in LABELS.items():
            view_of(name).SetLayoutLabel(label)
            self.addObserver(view_of(name), "ModifiedEvent", self._on_moved)
        self._on_moved(view_of("Red"))

    def _on_moved(self, leader: Node, *_: object) -> None:
        if self._is_moving:
            return
        self._is_moving = True
        try:
            self._lead(*(("Red", "Yellow") if leader is view_of("Red") else ("Yellow", "Red")))
        finally:
            self._is_moving = False
        # A new layout reaches the views some time after it was asked for, and keeps their height, not their width.
        shape = [view_of(name).GetDimensions() for name in LABELS], view_of("Red").GetOrientation()
        if shape != self._fitted_to:
            self._fitted_to = shape
            qt.QTimer.singleShot(0, self._fit_the_lungs)  # A view ignores changes while it tells of one.

    def _fit_the_lungs(self) -> None:
        """Those of either visit, whichever are larger."""
        overlays = find(self._volumes["Red"], Role.CHANGE), find(self._volumes["Yellow"], Role.RESULT)
        if not (self.Observations and overlays[0]):
            return
        red, boxes = view_of("Red"), [volumes.box_around(overlay) for overlay in overlays if overlay]
        plane = slicer.util.arrayFromVTKMatrix(red.GetSliceToRAS())
        in_plane, (columns, rows, _) = plane[:3, :2], red.GetDimensions()
        width_mm, height_mm = MARGIN * np.max([np.ptp(box, axis=1) for box in boxes], axis=0) @ np.abs(in_plane)
        plane[:3, 3] += in_plane @ in_plane.T @ (boxes[0].mean(axis=1) - plane[:3, 3])
        _place(red, plane, (0, 0, 0), max(width_mm, height_mm * columns / rows))

    def _lead(self, source: str, target: str) -> None:
        leader = view_of(source)
        plane = slicer.util.arrayFromVTKMatrix(leader.GetSliceToRAS())
        plane[:3, 3] = self._same_place(plane[:3, 3].tolist(), source, target)
        _place(view_of(target), plane, leader.GetXYZOrigin(), leader.GetFieldOfView()[0])

    def _same_place(self, world: list[float], source: str, target: str) -> list[float]:
        own, there = [0.0] * 3, [0.0] * 3
        self._volumes[source].TransformPointFromWorld(world, own)
        levels, shifts = self._landmarks[source][:, 2], self._landmarks[target] - self._landmarks[source]
        moved = [value + float(np.interp(own[2], levels, shift)) for value, shift in zip(own, shifts.T, strict=True)]
        self._volumes[target].TransformPointToWorld(moved, there)
        return there


_COUPLING = _Coupling()


def _place(view: Node, plane: np.ndarray, pan: tuple[float, ...], width_mm: float) -> None:
    columns, rows, _ = view.GetDimensions()
    view.GetSliceToRAS().DeepCopy(slicer.util.vtkMatrixFromArray(plane))
    view.SetXYZOrigin(*pan)
    view.SetFieldOfView(width_mm, width_mm * rows / columns, view.GetFieldOfView()[2])
    view.UpdateMatrices()
