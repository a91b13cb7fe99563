"""The Segment Editor's widget, on its real logic, and a brush."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy


class SegmentEditor:
    def __init__(self):
        self._logic = slicer.vtkSlicerSegmentEditorLogic()
        self._logic.SetMRMLScene(slicer.mrmlScene)

    def paint(self, segment_id, where, erase=False):
        """`where` is a mask on the source volume's grid."""
        node = self.mrmlSegmentEditorNode()
        self._logic.SetSegmentEditorNode(node)
        volume, matrix = node.GetSourceVolumeNode(), vtk.vtkMatrix4x4()
        volume.GetIJKToRASMatrix(matrix)
        stroke = slicer.vtkOrientedImageData()
        stroke.SetExtent(volume.GetImageData().GetExtent())
        stroke.SetImageToWorldMatrix(matrix)
        stroke.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
        vtk_to_numpy(stroke.GetPointData().GetScalars())[:] = np.ravel(where)
        mode = self._logic.ModificationModeRemove if erase else self._logic.ModificationModeAdd
        self._logic.SetCurrentSegmentID(segment_id)
        self._logic.ModifySegmentByLabelmap(node.GetSegmentationNode(), segment_id, stroke, mode, True, False)


class StandInSegmentEditor(SegmentEditor):
    def __init__(self):
        super().__init__()
        self.selected = False
        self.setSegmentationNode = self._logic.SetSegmentationNode
        self.setSourceVolumeNode = self._logic.SetSourceVolumeNode
        self.setCurrentSegmentID = self._logic.SetCurrentSegmentID

    def select(self, module_name):
        """When entered empty, it takes the scene's first segmentation, and shows the volume that it was drawn on."""
        self.selected = module_name == "SegmentEditor"
        if not self.selected:
            return
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag("SegmentEditor")
        self._node = slicer.mrmlScene.GetSingletonNode(node) or slicer.mrmlScene.AddNode(node)
        self._logic.SetSegmentEditorNode(self._node)
        first = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSegmentationNode")
        if first and not self._node.GetSegmentationNode():
            self.setSegmentationNode(first)
            self.setSourceVolumeNode(first.GetNodeReference(first.GetReferenceImageGeometryReferenceRole()))
            slicer.util.setSliceViewerLayers(background=self._node.GetSourceVolumeNode())

    def mrmlSegmentEditorNode(self):
        return self._node
