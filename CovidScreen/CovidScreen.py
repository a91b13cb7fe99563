"""The Slicer module. Slicer runs this file at every start, so it imports nothing heavy.

It also runs in a Slicer that is too old, with Python 3.9, to say so.
"""

import sys
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# Installed, the library lies beside this file. In a checkout it lies one folder up.
if (Path(__file__).resolve().parents[1] / "CovidScreenLib").is_dir():
    sys.path.append(str(Path(__file__).resolve().parents[1]))

OLDEST_SLICER = (5, 12)
"""The first with `slicer.packaging`, and with child processes that do not block."""
THIS_SLICER = (slicer.app.majorVersion, slicer.app.minorVersion)
IS_SUPPORTED = THIS_SLICER >= OLDEST_SLICER
TOO_OLD = "CovidScreen needs 3D Slicer {}.{} or newer, and this is {}.{}.".format(*OLDEST_SLICER, *THIS_SLICER)

if IS_SUPPORTED:
    from CovidScreenLib.core.vocabulary import RESEARCH_NOTICE

    HELP = (
        "Load a chest CT and click Analyze, to see both lungs, their opacities and a severity grade. "
        f"Check the overlay, correct it if need be, and export the result. {RESEARCH_NOTICE}"
    )
else:
    HELP = TOO_OLD


def __getattr__(name: str) -> Any:
    """`CovidScreenLogic` needs SimpleITK and scipy, so it is imported when it is first asked for."""
    if name != "CovidScreenLogic":
        raise AttributeError(name)
    if not IS_SUPPORTED:
        raise RuntimeError(TOO_OLD)
    from CovidScreenLib.gui.logic import CovidScreenLogic

    return CovidScreenLogic


class CovidScreen(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "CovidScreen"
        parent.categories = ["Quantification"]
        parent.dependencies = ["Segmentations", "Tables", "Terminologies"]
        parent.contributors = ["The CovidScreen contributors"]
        parent.helpText = HELP
        parent.acknowledgementText = "The trained models are for non-commercial use. Their cards credit their data."


class CovidScreenWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        if IS_SUPPORTED:
            self._add_panel()
        else:
            notice = qt.QLabel(TOO_OLD)
            notice.wordWrap = True
            self.layout.addWidget(notice)
            self.layout.addStretch()

    def _add_panel(self) -> None:
        from CovidScreenLib.gui.logic import CovidScreenLogic
        from CovidScreenLib.gui.panel.panel import Panel
        from CovidScreenLib.gui.scene.segmentations import load_terminology

        form = slicer.util.loadUI(self.resourcePath("UI/CovidScreen.ui"))
        form.setMRMLScene(slicer.mrmlScene)
        self.layout.addWidget(form)
        self.ui = slicer.util.childWidgetVariables(form)
        self.logic = CovidScreenLogic()
        self.panel = Panel(self.ui, self.logic.getParameterNode)
        load_terminology()
        if getattr(self.parent, "isEntered", True):  # Nobody calls enter() after Reload, or on a panel by itself.
            self.enter()

    def enter(self) -> None:
        if IS_SUPPORTED:
            self.panel.enter()

    def exit(self) -> None:
        if IS_SUPPORTED:
            self.panel.exit()

    def cleanup(self) -> None:
        if IS_SUPPORTED:
            self.panel.cleanup()


class CovidScreenTest(ScriptedLoadableModuleTest):
    WITHIN_POINTS = 2

    def setUp(self) -> None:
        slicer.mrmlScene.Clear(0)

    def runTest(self) -> None:
        self.setUp()
        self.test_phantom_gets_its_known_involvement_and_grade()

    def test_phantom_gets_its_known_involvement_and_grade(self) -> None:
        from CovidScreenLib.gui.actions.loading import DEMO
        from CovidScreenLib.gui.logic import CovidScreenLogic

        logic = CovidScreenLogic()
        self.delayDisplay("Analyzing a generated chest phantom")
        result = logic.analyze(logic.load_demo())
        for lung, known in (("right", DEMO.right_percent), ("left", DEMO.left_percent)):
            measured = result.findings.involvement_percent[lung]
            low, high = (result.findings.involvement_range_percent or {})[lung]
            self.assertTrue(low <= known <= high, f"The {lung} lung's {known}% is not within {low} to {high}%.")
            self.assertAlmostEqual(measured, known, delta=self.WITHIN_POINTS)
        self.assertEqual(result.findings.grade, "MiNCP")
        self.assertEqual(result.segmentation.GetSegmentation().GetNumberOfSegments(), 4)
        self.delayDisplay("Test passed")
