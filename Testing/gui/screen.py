"""The views as the user sees and clicks them, in the harness or the desktop application."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy


def picture_of(view):
    """RGB, with row 0 at the bottom."""
    view.forceRender()
    grab = vtk.vtkWindowToImageFilter()
    grab.SetInput(view.renderWindow())
    grab.ReadFrontBufferOff()
    grab.Update()
    width, height, _ = grab.GetOutput().GetDimensions()
    return np.array(vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3))


def three_d_view():
    return slicer.app.layoutManager().threeDWidget(0).threeDView()


def slice_views():
    return {name: SliceView(name) for name in ("Red", "Green", "Yellow")}


class SliceView:
    def __init__(self, name):
        widget = slicer.app.layoutManager().sliceWidget(name)
        self._view, self.logic = widget.sliceView(), widget.sliceLogic()
        self.node = self.logic.GetSliceNode()

    def picture(self):
        return picture_of(self._view)

    def pixel_of(self, ras):
        """The row and column of a point."""
        x, y, _, _ = np.linalg.solve(slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS()), [*ras, 1])
        return round(y), round(x)

    def point_at(self, ras):
        """Move the mouse there, as the view's interactor style reports it."""
        row, column = self.pixel_of(ras)
        self._view.interactor().SetEventPosition(column, row)
        slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode").SetCursorPositionXYZ([column, row, 0], self.node)

    def click_at(self, ras):
        self.point_at(ras)
        self._view.interactor().InvokeEvent("LeftButtonPressEvent")
        self._view.interactor().InvokeEvent("LeftButtonReleaseEvent")
