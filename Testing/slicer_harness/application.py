"""The part of the desktop application that slicer-core leaves out. Importing this makes `qt` and `ctk` importable."""

import importlib.util
import os
import shlex
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import slicer
import vtk
from PySide6 import QtCore, QtWidgets

from Testing.slicer_harness import qt_adapter, scripted_module, views, widgets
from Testing.slicer_harness.common import MODULE, BaseApplication
from Testing.slicer_harness.main_window import MainWindow
from Testing.slicer_harness.packages import Packages
from Testing.slicer_harness.segment_editor import StandInSegmentEditor
from Testing.slicer_harness.user import User


def _module(name, **members):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members)
    return module


os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkOSOpenGLRenderWindow")
qt = sys.modules["qt"] = qt_adapter.make_module()
_module("ctk", ctkPathLineEdit=qt_adapter.Class(widgets.ctkPathLineEdit), ctkDICOMIndexer=widgets.ctkDICOMIndexer)
slicer.qMRMLNodeComboBox = qt_adapter.Class(widgets.qMRMLNodeComboBox)
slicer.packaging = _module("slicer.packaging")
slicer.ScriptedLoadableModule = sys.modules["slicer.ScriptedLoadableModule"] = scripted_module
qt_adapter.custom_widgets += [
    widgets.qMRMLWidget,
    widgets.qMRMLNodeComboBox,
    widgets.ctkCollapsibleButton,
    widgets.ctkPathLineEdit,
]


class Application(BaseApplication):
    """`slicer.app`, with the scene and the module logics. Make one a process."""

    themes = ("Light Slicer",)
    errors_in_slots = qt_adapter.errors_in_slots

    def __init__(self, folder, version=(5, 12)):
        self.majorVersion, self.minorVersion = version
        self.packages = Packages(folder / "Python")
        slicer.packaging.pip_check, slicer.packaging.pip_ensure = self.packages.pip_check, self.packages.pip_ensure
        if version < (5, 12):
            del slicer.packaging, sys.modules["slicer.packaging"]
        self.temporaryPath = str(folder)
        self._qt = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
        self._logic = _start_scene(folder)
        self._layout_manager = views.LayoutManager(self._logic)
        self.window = MainWindow()
        self.take_vtk_complaints()
        self._panel, self._is_entered = None, False
        slicer.app = self
        self.use_python(self.packages.python)
        os.environ["PATH"] += f"{os.pathsep}{folder}"
        self.module = _load_module(MODULE)

    def applicationLogic(self):
        return self._logic

    def layoutManager(self):
        return self._layout_manager

    def userSettings(self):
        return QtCore.QSettings(f"{self.temporaryPath}/Slicer.ini", QtCore.QSettings.Format.IniFormat)

    def processEvents(self):
        self._qt.processEvents()

    def pauseRender(self):
        """The harness's views are drawn only when a test looks at them."""

    resumeRender = pauseRender

    def testingEnabled(self):
        return False

    def use_theme(self, name):
        assert name in self.themes

    def use_python(self, python):
        """PythonSlicer is a launcher: Python is its child, and outlives it when it is killed."""
        launcher = Path(self.temporaryPath) / "PythonSlicer"
        launcher.write_text(f'#!/bin/sh\n{shlex.quote(str(python))} "$@"\nexit $?\n')
        launcher.chmod(0o755)

    def new_session(self):
        """An empty scene and a new user, who is returned."""
        slicer.mrmlScene.Clear(0)
        for view in self._layout_manager.slice_views.values():
            view.reset()
        self._layout_manager.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        user = User()
        user.take_over_dialogs(qt)
        self.packages.install("torch")  # As for a user who has taken the offer.
        slicer.util.mainWindow = lambda: qt_adapter.wrap(self.window)
        slicer.dicomDatabase = None
        self.segment_editor = StandInSegmentEditor()
        slicer.util.selectModule = self.select_module
        slicer.util.selectedModule = lambda: "SegmentEditor" if self.segment_editor.selected else "CovidScreen"
        slicer.util.getModuleWidget = lambda name: {"SegmentEditor": SimpleNamespace(editor=self.segment_editor)}[name]
        return user

    def select_module(self, name):
        """The module that is left hears of it, and so does the one that is entered."""
        self.segment_editor.select(name)
        if self._panel and self._is_entered != (name == "CovidScreen"):
            self._is_entered = name == "CovidScreen"
            self.window.forget_wrapped_heights()
            (self._panel.enter if self._is_entered else self._panel.exit)()

    def open_panel(self):
        parent = widgets.qSlicerScriptedLoadableModuleWidget()
        QtWidgets.QVBoxLayout(parent)
        widget = self.module.CovidScreenWidget(qt_adapter.wrap(parent))
        widget.setup()
        self.window.show_module(parent)
        widget.enter()
        self._panel, self._is_entered = widget, True
        return widget

    def close_panel(self, widget):
        self._panel = None
        widget.exit()
        widget.cleanup()
        parent = qt_adapter.unwrap(widget.parent)
        for selector in parent.findChildren(widgets.qMRMLNodeComboBox):
            selector.setMRMLScene(None)
        self.window.remove_module(parent)


def _start_scene(folder):
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    cache = slicer.vtkCacheManager()  # Scene bundles are unpacked here.
    cache.SetRemoteCacheDirectory(str(folder / "cache"))
    data_manager = slicer.vtkDataIOManager()
    data_manager.SetCacheManager(cache)
    scene.SetDataIOManager(data_manager)
    app_logic = slicer.vtkSlicerApplicationLogic()
    app_logic.SetMRMLScene(scene)

    slicer.modules = SimpleNamespace()
    vtk.vtkObject.GlobalWarningDisplayOff()  # Two logics complain that the wheel has no colour or terminology files.
    for name, logic in {
        "Colors": slicer.vtkSlicerColorLogic(),
        "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic(),
        "Terminologies": slicer.vtkSlicerTerminologiesModuleLogic(),
        "Volumes": slicer.vtkSlicerVolumesLogic(),
        "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic(),
        "Tables": slicer.vtkSlicerTablesLogic(),
    }.items():
        logic.SetMRMLApplicationLogic(app_logic)
        app_logic.SetModuleLogic(name, logic)
        logic.SetMRMLScene(scene)
        setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
    vtk.vtkObject.GlobalWarningDisplayOn()
    app_logic.SetColorLogic(slicer.modules.colors.logic())

    scene.AddNode(slicer.vtkMRMLCrosshairNode())
    for name in ("GenericColors", "GenericAnatomyColors"):
        table = slicer.vtkMRMLColorTableNode()
        table.SetTypeToLabels()
        table.SetSingletonTag(f"File{name}.txt")
        table.SaveWithSceneOff()
        scene.AddNode(table)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def add_to_hierarchy(scene, event, node):
        """The application's subject hierarchy plug-ins do this."""
        if node.IsA("vtkMRMLStorableNode") and not (node.GetHideFromEditors() or scene.IsImporting()):
            hierarchy = scene.GetSubjectHierarchyNode()
            hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def remove_from_hierarchy(scene, event, node):
        if not scene.IsClosing() and (item := scene.GetSubjectHierarchyNode().GetItemByDataNode(node)):
            scene.GetSubjectHierarchyNode().RemoveItem(item, False, False)

    def renew_hierarchy(scene, event):
        """So they do as a scene closes or opens, which adds or removes a hierarchy node in the midst of that event."""
        slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene)

    def hide_segments(scene, event):
        """The slice views' controls, one segment each, if they last held a segmentation with other segments."""
        first = scene.GetFirstNodeByClass("vtkMRMLSegmentationNode")
        for segment_id in first.GetSegmentation().GetSegmentIDs()[:3] if first and first.GetDisplayNode() else ():
            first.GetDisplayNode().SetSegmentVisibility(segment_id, False)

    scene.AddObserver(scene.EndImportEvent, hide_segments)
    scene.AddObserver(scene.EndCloseEvent, renew_hierarchy)
    scene.AddObserver(scene.EndImportEvent, renew_hierarchy)
    scene.AddObserver(scene.NodeAddedEvent, add_to_hierarchy)
    scene.AddObserver(scene.NodeAboutToBeRemovedEvent, remove_from_hierarchy)
    return app_logic


def _load_module(path):
    """By its path, as the application does: `import CovidScreen` from the checkout would find the folder."""
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module
