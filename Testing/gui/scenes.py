"""Phantoms in the scene, and what the scene then holds."""

import functools
import json

import numpy as np
import SimpleITK as sitk
import slicer

from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.scans.scan import Grid
from CovidScreenLib.storage.results import findings_as_json
from Testing.gui.screen import slice_views

UNSUPERVISED = {"lungs": "unsupervised", "opacities": "spcnn"}
TO_RAS = np.array([-1, -1, 1])


@functools.cache
def phantom(right=12.0, left=0.0):
    return make_phantom(right, left, consolidation_share=0.1, spacing=(6.0, 2.5, 2.5))


def add_image(image, name="CT", kind="vtkMRMLScalarVolumeNode"):
    grid, matrix = Grid.of(image), np.eye(4)
    matrix[:3] = np.column_stack([grid.steps, grid.origin]) * TO_RAS[:, None]
    node = slicer.util.addVolumeFromArray(sitk.GetArrayFromImage(image), matrix, name, kind)
    slicer.app.processEvents()
    return node


def add_labels(labels, name="labels"):
    return add_image(phantom().grid.image(labels), name, "vtkMRMLLabelMapVolumeNode")


def true_result(logic, right=12.0, left=0.0, name="CT", **options):
    """A phantom analysed with its true masks, so that every figure is known."""
    truth = phantom(right, left)
    volume, masks = add_image(truth.image, name), [add_labels(truth.lungs), add_labels(truth.opacities)]
    result = logic.analyze(volume, lungs=masks[0], opacities=masks[1], **options)
    for node in masks:
        slicer.mrmlScene.RemoveNode(node)
    slicer.app.processEvents()
    return result


def findings_json(findings):
    return json.loads(json.dumps(findings_as_json(findings)))


def voxels_of(segmentation, segment_id, volume):
    """Through Slicer's own export, in world coordinates."""
    return slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, segment_id, volume) > 0


def segment_names(segmentation):
    segments = segmentation.GetSegmentation()
    return [segments.GetSegment(id_).GetName() for id_ in segments.GetSegmentIDs()]


def count(kind):
    return len(slicer.util.getNodesByClass(f"vtkMRML{kind}Node"))


def crossing_of_the_slice_views():
    """In world RAS."""
    planes = [slicer.util.arrayFromVTKMatrix(view.node.GetSliceToRAS()) for view in slice_views().values()]
    return np.linalg.solve([plane[:3, 2] for plane in planes], [plane[:3, 2] @ plane[:3, 3] for plane in planes])


def put_under(matrix, *nodes):
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(np.array(matrix, float)))
    for node in nodes:
        node.SetAndObserveTransformNodeID(transform.GetID())


def save_and_reopen(folder):
    bundle = str(folder / "scene.mrb")
    assert slicer.mrmlScene.WriteToMRB(bundle)
    slicer.mrmlScene.Clear(0)
    slicer.app.processEvents()
    assert slicer.mrmlScene.ReadFromMRB(bundle, True)
    slicer.app.processEvents()
