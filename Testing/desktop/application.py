"""The desktop application, behind the interface that the harness gives the tests of Testing/gui."""

import os
import sys
import time
from importlib import invalidate_caches, metadata

import qt
import slicer
import slicer.packaging
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from CovidScreenLib.gui.packages import REQUIREMENTS
from Testing.slicer_harness.common import BaseApplication
from Testing.slicer_harness.segment_editor import SegmentEditor
from Testing.slicer_harness.user import User

LAPTOP = 1366, 708
"""A 1366 x 768 screen, less a title bar and a task bar."""
PANEL_WIDTH = 455
SETTLING_ROUNDS = 30
"""The window system answers a change of size or focus in its own time."""


class Application(BaseApplication):
    themes = ("Light Slicer", "Dark Slicer")

    def __init__(self, folder):
        self.window, self.packages = MainWindow(), Packages()
        self.errors_in_slots = []
        sys.excepthook = lambda kind, error, traceback: self.errors_in_slots.append(error)
        slicer.app.temporaryPath = str(folder)
        self.close_panel(slicer.util.getModuleWidget("CovidScreen"))

    @property
    def module(self):
        return sys.modules["CovidScreen"]

    def new_session(self):
        slicer.mrmlScene.Clear(0)
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        self.use_theme(self.themes[0])
        self.segment_editor = DesktopSegmentEditor()
        self.take_vtk_complaints()
        user = User()
        user.take_over_dialogs(qt)
        return user

    def use_theme(self, name):
        slicer.app.settingsDialog().findChild("QComboBox", "StyleComboBox").currentText = name

    def open_panel(self):
        """A new one, as the Reload button makes it."""
        slicer.util.reloadScriptedModule("CovidScreen")
        slicer.util.selectModule("CovidScreen")
        self.window.fit_laptop()
        return slicer.modules.CovidScreenWidget

    def close_panel(self, widget):
        slicer.util.selectModule("Welcome")
        widget.cleanup()
        widget.cleanup = lambda: None  # Reloading asks again.


class MainWindow:
    def __init__(self):
        self._window = slicer.util.mainWindow()
        self._dock = self._window.findChild("QDockWidget", "PanelDockWidget")

    def fit_laptop(self):
        self._window.showNormal()
        self._window.setGeometry(0, 0, *LAPTOP)
        self._window.activateWindow()
        self.settle()
        self._window.resizeDocks([self._dock], [PANEL_WIDTH], qt.Qt.Horizontal)
        self._dock.setFocus()
        self.settle()

    def width(self):
        """The module panel's."""
        return self._dock.width

    def settle(self):
        for _ in range(SETTLING_ROUNDS):
            slicer.app.processEvents()
            time.sleep(0.01)

    def press(self, keys):
        """To whichever widget has the focus, unless a shortcut takes them."""
        self.settle()
        *modifiers, name = keys.split("+")
        held = sum({"Shift": qt.Qt.ShiftModifier, "Ctrl": qt.Qt.ControlModifier}[each] for each in modifiers)
        key, text = getattr(qt.Qt, f"Key_{name.capitalize()}"), name if len(name) == 1 else ""
        for kind in (qt.QEvent.KeyPress, qt.QEvent.KeyRelease):
            qt.QApplication.sendEvent(
                qt.QApplication.focusWidget() or self._window, qt.QKeyEvent(kind, key, held, text)
            )

    def save_picture(self, path):
        self.settle()
        slicer.util.forceRenderAllViews()
        self.settle()
        assert self._window.grab().save(os.fspath(path))


class Packages:
    @property
    def versions(self):
        invalidate_caches()
        return {canonicalize_name(package.name): package.version for package in metadata.distributions()}

    def keep_only_bundled(self):
        if installed := {Requirement(requirement).name for requirement in REQUIREMENTS} & set(self.versions):
            slicer.packaging.pip_uninstall(list(installed))
        invalidate_caches()


class DesktopSegmentEditor(SegmentEditor):
    """The harness's brush, on whatever the application's editor holds."""

    def mrmlSegmentEditorNode(self):
        return slicer.util.getModuleWidget("SegmentEditor").editor.mrmlSegmentEditorNode()

    @property
    def selected(self):
        return slicer.util.selectedModule() == "SegmentEditor"
