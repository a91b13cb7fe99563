"""What the tests ask of an application, whether it is the harness's or the desktop's."""

import time
from pathlib import Path

import slicer
import vtk

CHECKOUT = Path(__file__).resolve().parents[2]
MODULE = CHECKOUT / "CovidScreen" / "CovidScreen.py"
PATIENCE_SECONDS = 300


class BaseApplication:
    def processEvents(self):
        slicer.app.processEvents()

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        self.processEvents()
        while not condition():
            assert time.monotonic() < deadline, "gave up waiting"
            time.sleep(0.01)
            self.processEvents()

    def take_vtk_complaints(self):
        """VTK's warnings and errors since the last call."""
        earlier = vtk.vtkOutputWindow.GetInstance()
        vtk.vtkOutputWindow.SetInstance(vtk.vtkStringOutputWindow())
        return earlier.GetOutput() if isinstance(earlier, vtk.vtkStringOutputWindow) else ""
