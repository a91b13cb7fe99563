"""The nodes that CovidScreen makes for a volume, and the records it keeps on them. Both are saved with the scene."""

import json
from enum import StrEnum
from typing import Any

import slicer

from CovidScreenLib.core.formats import require_known_format
from CovidScreenLib.core.notices import Private, Refusal

Node = Any
"""A MRML node. VTK's Python wrappers have no types."""

FORMAT = 3
"""Format 1 lacks the lobes, a classifier's curve and what a review keeps, and format 2 the other findings and the codes
of warnings. Their entries are read as absent."""
ROLE, OWNER, RECORD = "CovidScreen.Role", "CovidScreen.Volume", "CovidScreen.Record"


class Role(StrEnum):
    RESULT = "result"
    LUNGS = "lungs"
    LOBES = "lobes"
    SPCNN = "SPCNN"
    CHANGE = "change"
    REGIONS = "regions"
    ATTENTION = "Grad-CAM"
    CLASSIFIER = "classifier"

    @property
    def node_class(self) -> str:
        if self in (Role.ATTENTION, Role.CLASSIFIER):
            return "vtkMRMLScalarVolumeNode"
        return "vtkMRMLTableNode" if self is Role.REGIONS else "vtkMRMLSegmentationNode"


SEGMENTATION_ROLES = [role for role in Role if role.node_class == "vtkMRMLSegmentationNode"]


def all_with(role: Role) -> list[Node]:
    return [node for node in slicer.util.getNodesByClass(role.node_class) if node.GetAttribute(ROLE) == role]


def owner_of(node: Node) -> Node | None:
    return node.GetNodeReference(OWNER)


def find(volume: Node | None, role: Role) -> Node | None:
    return next((node for node in all_with(role) if volume and owner_of(node) is volume), None)


def drawn_on(volume: Node | None) -> list[Node]:
    """CovidScreen's segmentations of `volume`, or of any."""
    nodes = [node for role in SEGMENTATION_ROLES for node in all_with(role) if node.GetDisplayNode()]
    return [node for node in nodes if volume in (None, owner_of(node))]


def view_of(name: str) -> Node:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")


def layers_of(name: str) -> Node:
    """Which volumes the slice view of that name shows."""
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode")


def find_or_add(volume: Node, role: Role) -> Node:
    node = find(volume, role)
    if node is None:
        node = slicer.mrmlScene.AddNewNodeByClass(role.node_class, f"{volume.GetName()} {role}")
        node.SetAttribute(ROLE, role.value)
        node.SetNodeReferenceID(OWNER, volume.GetID())
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        study = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(volume))
        hierarchy.SetItemParent(hierarchy.GetItemByDataNode(node), study)  # Slicer's DICOM export needs the study.
    return node


def remove(volume: Node, *roles: Role) -> None:
    for role in roles:
        if node := find(volume, role):
            _remove_whole(node)


def remove_with_belongings(volume: Node) -> None:
    remove(volume, *Role)
    _remove_whole(volume)


def _remove_whole(node: Node) -> None:
    """A display node that stayed behind would keep the voxels in memory."""
    parts = [
        node.GetNthNodeReference(kind, n)
        for kind in ("display", "storage")
        for n in range(node.GetNumberOfNodeReferences(kind))
    ]
    for each in (node, *parts):
        if slicer.mrmlScene.IsNodePresent(each):
            slicer.mrmlScene.RemoveNode(each)


def hand_to_user(node: Node) -> None:
    """From now on CovidScreen leaves the node alone."""
    node.RemoveAttribute(ROLE)
    node.RemoveAttribute(RECORD)
    node.RemoveNodeReferenceIDs(OWNER)


def write_record(node: Node, record: dict[str, Any]) -> None:
    node.SetAttribute(RECORD, json.dumps(record | {"format": FORMAT}, default=str))


def read_record(node: Node | None) -> dict[str, Any]:
    """Empty if there is none."""
    if node is None or not node.GetAttribute(RECORD):
        return {}
    try:
        record = json.loads(node.GetAttribute(RECORD))
        require_known_format(record, FORMAT, f"'{node.GetName()}'")
        del record["format"]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(node) from error
    return record


def damaged(node: Node) -> Refusal:
    return Refusal(
        "damaged_record",
        "What CovidScreen saved with '{node}' is damaged. Delete that node.",
        node=Private(node.GetName()),
    )
