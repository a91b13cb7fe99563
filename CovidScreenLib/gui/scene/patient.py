"""The patient on screen: the scan in the red view. Overlays, tables, the Segment Editor and the panel follow it.

Nothing else stores who that is, so nothing can disagree with the images.
"""

import functools
from collections.abc import Callable
from pathlib import Path

import qt
import slicer

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.gui.scene import side_by_side
from CovidScreenLib.gui.scene.belongings import ROLE, Node, Role, drawn_on, find, layers_of, owner_of, read_record
from CovidScreenLib.scans.dicom.identity import patient_identity
from CovidScreenLib.scans.scan import Source

SCAN_CLASSES = ("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode")
"""The second is for an X-ray that was saved as a colour picture."""
SLICER_S_NAME_FOR_NONE = "No name"
BEFORE_THE_VIEWS_ARE_RESET = 1000.0
"""A priority among the scene's observers."""


def is_scan(node: Node | None) -> bool:
    return (
        node is not None
        and node.GetClassName() in SCAN_CLASSES
        and not (node.GetAttribute(ROLE) or node.GetHideFromEditors())
    )


def on_screen() -> Node | None:
    shown = _background(layers_of("Red"))
    return shown if is_scan(shown) else None


def show(volume: Node) -> None:
    """In every slice view."""
    side_by_side.end()
    changed = [layers for layers in _all_layers() if _background(layers) is not volume]
    for layers in changed:
        layers.SetBackgroundVolumeID(volume.GetID())
    layouts = slicer.app.layoutManager()
    for logic in layouts.mrmlSliceLogics() if layouts else ():
        if logic.GetSliceCompositeNode() in changed:
            logic.FitSliceToBackground()
    follow()


def follow() -> None:
    """Take whatever is another patient's off this one's images, and out of Slicer's table view and editor."""
    volume = on_screen()
    side_by_side.follow(volume)
    for overlay in drawn_on(None):
        _keep_on_its_scan(overlay, volume)
    for layers in _all_layers():
        heat = slicer.mrmlScene.GetNodeByID(layers.GetForegroundVolumeID() or "")
        if _is_another_s(heat, _background(layers)):
            layers.SetForegroundVolumeID(None)
    table = find(volume, Role.REGIONS)
    for view in slicer.util.getNodesByClass("vtkMRMLTableViewNode"):
        if view.GetTableNode() is None or _is_another_s(view.GetTableNode(), volume):
            view.SetTableNodeID(table.GetID() if table else None)
    if drawn_on(None) and (_edited() is None or _is_another_s(_edited(), volume)):
        give_to_editor(_main_overlay(volume))


def give_to_editor(segmentation: Node | None) -> None:
    """Lobes share their borders, so painting one takes from the others. Painting an opacity must erase no lung."""
    editor = _editor()
    if editor is None:
        editor = slicer.vtkMRMLSegmentEditorNode()
        editor.SetSingletonTag("SegmentEditor")
        editor = slicer.mrmlScene.AddNode(editor)
    if segmentation is None and _edited() is None:
        return
    with slicer.util.NodeModify(editor):
        editor.SetAndObserveSegmentationNode(segmentation)
        editor.SetAndObserveSourceVolumeNode(owner_of(segmentation) if segmentation else None)
        if segmentation:
            is_lobes = segmentation.GetAttribute(ROLE) == Role.LOBES
            editor.SetOverwriteMode(editor.OverwriteAllSegments if is_lobes else editor.OverwriteNone)


def name_of(volume: Node) -> str:
    """The patient's name, ID and study date if DICOM tells them, or else the volume's. It is never stored."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(volume)
    name, id_, day = (
        hierarchy.GetAttributeFromItemAncestor(item, f"DICOM.{keyword}") if item else ""
        for keyword in ("PatientName", "PatientID", "StudyDate")
    )
    name, day = name.strip("^ ").replace("^", ", ", 1).replace("^", " "), day and f"{day[:4]}-{day[4:6]}-{day[6:]}"
    name = "" if name == SLICER_S_NAME_FOR_NONE else name
    files = (read_record(volume).get("reading") or {}).get("source", {}).get("dicom_files")
    if files and not (name or id_):
        name, id_, day = _identity_in(files[0])
    return " · ".join(dict.fromkeys(filter(None, (name or id_ or volume.GetName(), id_, day))))


class Watcher(slicer.util.VTKObservationMixin):
    """Follows the red view in whichever module the user is, once the scene has come to rest. Then tells `listener`."""

    def __init__(self, listener: Callable[[], None]) -> None:
        super().__init__()
        self._listener = listener
        self._is_due = self._nodes_changed = False
        self._volume: Node | None = None
        self._edited: Node | None = None
        self._segmentation_ids: set[str] | None = None
        scene = slicer.mrmlScene
        for event in (scene.StartCloseEvent, scene.StartImportEvent):
            self.addObserver(scene, event, self._on_scene_leaving, priority=BEFORE_THE_VIEWS_ARE_RESET)
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            self.addObserver(scene, event, self._on_nodes_changed)

    def update(self) -> None:
        self._is_due = False
        if slicer.mrmlScene.IsBatchProcessing():
            return
        edited = _edited()
        # An empty editor helps itself to the first segmentation, and its selector jumps when nodes come and go.
        was_chosen = self._edited is not None and edited is not self._edited and not self._nodes_changed
        if was_chosen and _is_another_s(edited, on_screen()) and owner_of(edited):
            show(owner_of(edited))
        elif self._edited is None and _is_editing() and self._volume and _is_another_s(edited, self._volume):
            self._return_to(self._volume)
        follow()
        self._show_segments_that_slicer_hid()
        volume = on_screen()
        is_bare = not any(overlay.GetDisplayVisibility() for overlay in drawn_on(volume))
        if volume is not self._volume and is_bare and (overlay := _main_overlay(volume)):
            overlay.SetDisplayVisibility(True)
        self._volume, self._edited, self._nodes_changed = volume, _edited(), False
        self.removeObservers(self.update_soon)
        for node in filter(None, (*_all_layers(), _editor())):
            self.addObserver(node, "ModifiedEvent", self.update_soon)
        self._listener()

    def update_soon(self, *_: object) -> None:
        if not self._is_due:
            self._is_due = True
            qt.QTimer.singleShot(0, lambda: self.update() if self._is_due else None)

    def stop(self) -> None:
        self._is_due = False
        self.removeObservers()

    def _show_segments_that_slicer_hid(self) -> None:
        """Each slice view's controls hide a segment when they turn to a segmentation with other segments than before.

        They do so as a scene opens or a segmentation is removed, and ground glass would then lie unmarked.
        """
        ids = {node.GetID() for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")}
        if self._segmentation_ids is None or self._segmentation_ids - ids:
            for overlay in drawn_on(None):
                overlay.GetDisplayNode().SetAllSegmentsVisibility(True)
        self._segmentation_ids = ids

    def _return_to(self, volume: Node) -> None:
        """The editor has also put the CT of the segmentation that it took into the views."""
        if slicer.mrmlScene.IsNodePresent(volume):
            show(volume)

    def _on_nodes_changed(self, *_: object) -> None:
        self._nodes_changed = True
        self.update_soon()

    def _on_scene_leaving(self, *_: object) -> None:
        self._volume = self._segmentation_ids = None
        side_by_side.end()  # The layout, and a view's orientation and group, would outlast the scene.


def _keep_on_its_scan(overlay: Node, volume: Node | None) -> None:
    """It is drawn in the slice views that show its scan, and in 3D if that is the patient on screen."""
    owner, display = owner_of(overlay), overlay.GetDisplayNode()
    shown = {slicer.vtkMRMLSliceLogic.GetSliceNode(layers): _background(layers) for layers in _all_layers()}
    views = [view for view, background in shown.items() if view and owner and background is owner]
    if not views:
        display.SetVisibility(False)
    elif owner is volume:
        views += slicer.util.getNodesByClass("vtkMRMLViewNode")
    is_alone = set(shown.values()) <= {owner, None} and owner is volume
    ids = () if is_alone else tuple(view.GetID() for view in views)
    if tuple(display.GetViewNodeIDs()) != ids:
        display.SetViewNodeIDs(ids)


def _main_overlay(volume: Node | None) -> Node | None:
    return find(volume, Role.RESULT) or find(volume, Role.LUNGS)


def _is_another_s(node: Node | None, volume: Node | None) -> bool:
    """The user's own nodes are left alone."""
    return bool(node and node.GetAttribute(ROLE)) and (volume is None or owner_of(node) is not volume)


def _all_layers() -> list[Node]:
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")


def _background(layers: Node | None) -> Node | None:
    return slicer.mrmlScene.GetNodeByID(layers.GetBackgroundVolumeID() or "") if layers else None


def _editor() -> Node | None:
    return slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")


def _is_editing() -> bool:
    return bool(slicer.util.mainWindow()) and slicer.util.selectedModule() == "SegmentEditor"


def _edited() -> Node | None:
    return editor.GetSegmentationNode() if (editor := _editor()) else None


@functools.lru_cache(maxsize=64)
def _identity_in(file: str) -> tuple[str, str, str]:
    try:
        identity = patient_identity(Source(dicom_files=(Path(file),)))
    except Refusal:
        identity = {}
    return identity.get("Name", ""), identity.get("ID", ""), identity.get("Study date", "")
