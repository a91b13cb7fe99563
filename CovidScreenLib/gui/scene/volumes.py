"""Volume nodes to and from the data that the child process understands."""

import functools
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice, Private, Refusal
from CovidScreenLib.gui.protocol.contents import NoticeJson, Origin, VolumeData
from CovidScreenLib.gui.scene.belongings import Node, read_record, write_record

RIGID_TOLERANCE = 1e-3
SAME_PLACE_MM = 0.01
TRANSFORMED = Notice(
    "transformed",
    "The CT is under a transform that stretches or mirrors it. Sides and sizes are those of the CT without it; "
    "harden the transform to measure the CT as it is shown.",
)


def require_voxels(volume: Node | None) -> None:
    if not (isinstance(volume, slicer.vtkMRMLVolumeNode) and slicer.mrmlScene.IsNodePresent(volume)):
        raise Refusal("no_volume", "Choose a volume of the scene first.")
    if volume.GetImageData() is None or volume.GetImageData().GetPointData().GetScalars() is None:
        raise Refusal("empty_volume", "'{node}' holds no image.", node=Private(volume.GetName()))


def ijk_to_ras(volume: Node) -> vtk.vtkMatrix4x4:
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return matrix


def index_to_lps(volume: Node) -> NDArray:
    """From `[z, y, x, 1]` in the volume's array to its own LPS."""
    return (np.diag([-1, -1, 1, 1]) @ slicer.util.arrayFromVTKMatrix(ijk_to_ras(volume)))[:, [2, 1, 0, 3]]


def in_world(volume: Node, position_lps_mm: Sequence[float]) -> list[float]:
    left, posterior, superior = position_lps_mm
    world = [0.0] * 3
    volume.TransformPointToWorld([-left, -posterior, superior], world)
    return world


def box_around(node: Node) -> NDArray:
    """In world RAS: a row for each axis, with its least and its greatest value."""
    bounds = [0.0] * 6
    node.GetRASBounds(bounds)
    return np.reshape(bounds, (3, 2))


def data_of(volume: Node) -> VolumeData:
    """In the volume's own coordinates, whatever transform it is under."""
    return VolumeData(
        voxels=slicer.util.arrayFromVolume(volume),
        ijk_to_ras=slicer.util.arrayFromVTKMatrix(ijk_to_ras(volume)).tolist(),
        reading=read_record(volume).get("reading"),
        warnings=_transform_warnings(volume),
    )


def add_volume(data: VolumeData, name: str) -> Node:
    volume = slicer.util.addVolumeFromArray(data.voxels, np.array(data.ijk_to_ras), name)
    write_record(volume, {"reading": data.reading})
    return volume


def checksum(array: NDArray) -> int:
    """Blind to the order of the slices, which Slicer reverses when it reopens a left-handed volume."""
    return zlib.crc32(np.sort([zlib.crc32(plane.tobytes()) for plane in array]).astype("<u4").tobytes())


def state_of(volume: Node) -> dict[str, Any]:
    bounds = [0.0] * 6
    volume.GetBounds(bounds)
    return {"checksum": _checksum_at(volume.GetID(), volume.GetImageData().GetMTime()), "bounds": bounds}


@functools.lru_cache(maxsize=16)
def _checksum_at(volume_id: str, time_of_last_change: int) -> int:
    return checksum(slicer.util.arrayFromVolume(slicer.mrmlScene.GetNodeByID(volume_id)))


def is_as_it_was(volume: Node, state: dict[str, Any]) -> bool:
    now = state_of(volume)
    return now["checksum"] == state["checksum"] and np.allclose(now["bounds"], state["bounds"], atol=SAME_PLACE_MM)


def origin_of(volume: Node) -> Origin | None:
    """What Slicer made the volume from. Its own readers drop the modality and hide gaps, so ours look again."""
    if uids := (volume.GetAttribute("DICOM.instanceUIDs") or "").split():
        database = slicer.dicomDatabase
        files = [database.fileForInstance(uid) for uid in uids] if database and database.isOpen else []
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        modality = hierarchy.GetItemAttribute(hierarchy.GetItemByDataNode(volume), "DICOM.Modality")
        return Origin(files if all(Path(file).is_file() for file in files) else [], modality)
    storage = volume.GetStorageNode()
    if storage and not volume.GetModifiedSinceRead() and Path(storage.GetFullNameFromFileName()).is_file():
        listed = [storage.GetFullNameFromNthFileName(index) for index in range(storage.GetNumberOfFileNames())]
        return Origin([storage.GetFullNameFromFileName(), *listed], modality="")
    return None


def _transform_warnings(volume: Node) -> list[NoticeJson]:
    transform, matrix = volume.GetParentTransformNode(), vtk.vtkMatrix4x4()
    if transform is None:
        return []
    if transform.IsTransformToWorldLinear():
        transform.GetMatrixTransformToWorld(matrix)
        turn = slicer.util.arrayFromVTKMatrix(matrix)[:3, :3]
        if np.linalg.det(turn) > 0 and np.allclose(turn @ turn.T, np.eye(3), atol=RIGID_TOLERANCE):
            return []
    return [TRANSFORMED.as_json()]
