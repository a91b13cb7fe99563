"""Slice and 3D views drawn off screen by Slicer's own displayable managers."""

from types import SimpleNamespace

import numpy as np
import slicer
import vtk

SIZE = 400


class _View:
    def __init__(self, app_logic, node, factory, managers):
        self.node = node
        self.renderer = vtk.vtkRenderer()
        self.window = vtk.vtkRenderWindow()
        self.window.SetOffScreenRendering(True)
        self.window.SetSize(SIZE, SIZE)
        self.window.AddRenderer(self.renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self.window)
        self._interactor.SetInteractorStyle(None)

        factory.SetMRMLApplicationLogic(app_logic)
        for manager in managers:
            if not factory.IsDisplayableManagerRegistered(manager):
                factory.RegisterDisplayableManager(manager)
        self.managers = factory.InstantiateDisplayableManagers(self.renderer)
        self.managers.SetMRMLDisplayableNode(node)

    def forceRender(self):
        self.window.Render()

    def renderWindow(self):
        return self.window

    def interactor(self):
        return self._interactor


class SliceView(_View):
    def __init__(self, app_logic, name, orientation):
        self.orientation = orientation
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(app_logic)
        self.logic.SetMRMLScene(slicer.mrmlScene)
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        super().__init__(
            app_logic, self.logic.AddSliceNode(name), factory, ["vtkMRMLSegmentationsDisplayableManager2D"]
        )

        self.mapper = vtk.vtkImageMapper()
        self.mapper.SetColorWindow(255)
        self.mapper.SetColorLevel(127.5)
        background = vtk.vtkActor2D()
        background.SetMapper(self.mapper)
        background.SetLayerNumber(-1)
        self.renderer.AddViewProp(background)

    def reset(self):
        self.node.SetDefaultOrientation(self.orientation)
        self.node.SetOrientation(self.orientation)
        self.logic.ResizeSliceNode(SIZE, SIZE)

    def forceRender(self):
        self.mapper.SetInputConnection(self.logic.GetImageDataConnection())
        super().forceRender()


class ThreeDView(_View):
    def __init__(self, app_logic):
        node = slicer.vtkMRMLViewNode()
        node.SetLayoutName("1")
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        super().__init__(
            app_logic, slicer.mrmlScene.AddNode(node), factory, ["vtkMRMLSegmentationsDisplayableManager3D"]
        )
        self.renderer.SetBackground(node.GetBackgroundColor())
        camera = self.renderer.GetActiveCamera()
        camera.SetPosition(0, 500, 0)  # From the front, as the application starts.
        camera.SetViewUp(0, 0, 1)

    def resetFocalPoint(self):
        """The camera turns, and stays where it is."""
        bounds = np.reshape(self.renderer.ComputeVisiblePropBounds(), (3, 2))
        self.renderer.GetActiveCamera().SetFocalPoint(bounds.mean(1))
        self.renderer.GetActiveCamera().OrthogonalizeViewUp()


class LayoutManager:
    """What the panel uses of `slicer.app.layoutManager()`."""

    __slots__ = ("layout", "slice_views", "three_d_view")
    threeDViewCount = 1

    def __init__(self, app_logic):
        self.layout = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
        orientations = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
        self.slice_views = {name: SliceView(app_logic, name, plane) for name, plane in orientations.items()}
        self.three_d_view = ThreeDView(app_logic)

    def setLayout(self, layout):
        self.layout = layout
        if layout == slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpTableView:
            table_view = slicer.vtkMRMLTableViewNode()
            table_view.SetLayoutName("TableView1")
            slicer.mrmlScene.AddNode(table_view)

    def mrmlSliceLogics(self):
        logics = vtk.vtkCollection()
        for view in self.slice_views.values():
            logics.AddItem(view.logic)
        return logics

    def sliceViewNames(self):
        return tuple(self.slice_views)

    def sliceWidget(self, name):
        view = self.slice_views[name]
        return SimpleNamespace(sliceView=lambda: view, sliceLogic=lambda: view.logic)

    def threeDWidget(self, index):
        return SimpleNamespace(threeDView=lambda: self.three_d_view)
