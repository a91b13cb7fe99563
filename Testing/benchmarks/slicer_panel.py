"""Seconds from a click on Analyze to the grade and the overlays, and the longest that Slicer stands still meanwhile.

python -m Testing.benchmarks.slicer_panel [SCAN]; without a scan, a phantom of about 512 x 512 x 130.
"""

import sys
import tempfile
import time
from pathlib import Path

from Testing.slicer_harness.application import Application

# isort: split
import numpy as np

from CovidScreenLib.gui import packages
from CovidScreenLib.gui.child_process import CHILD
from CovidScreenLib.gui.jobs.scans import data_of
from CovidScreenLib.gui.scene.volumes import add_volume
from CovidScreenLib.scans.phantom import FIELD_OF_VIEW_MM, make_phantom
from CovidScreenLib.scans.reading import read_scan
from Testing.benchmarks.conditions import as_installed

SHAPE = (130, 512, 512)


def timed_click(app, widget):
    ticks = [time.perf_counter()]
    widget.ui.analyzeButton.click()
    app.wait_until(lambda: ticks.append(time.perf_counter()) or widget.panel.session.idle)
    return ticks[-1] - ticks[0], np.diff(ticks).max()


def main(path=None):
    as_installed()
    scan = read_scan(path) if path else make_phantom(spacing=tuple(np.divide(FIELD_OF_VIEW_MM, SHAPE).tolist())).scan
    with tempfile.TemporaryDirectory() as folder:
        app = Application(Path(folder))
        user, widget = app.new_session(), app.open_panel()
        user.answers.append(True)  # To the first use's question, so that no click waits for the installation.
        packages.ensure_for_job()
        add_volume(data_of(scan), "CT")
        app.processEvents()
        print(" x ".join(map(str, scan.grid.size)))
        for name, in_3d in (("First click", True), ("Second click", True), ("Third, with 3D unticked", False)):
            widget.panel.session.settings["threeD"] = in_3d
            app.processEvents()
            seconds, stall = timed_click(app, widget)
            assert not user.errors, user.errors
            assert widget.ui.gradeLabel.text
            print(f"{name}: {seconds:.2f} s, longest pause {stall:.2f} s")
        CHILD.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
