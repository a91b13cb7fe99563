"""Puts the panel's parts together, and keeps them in step with the patient on screen."""

import contextlib
from collections.abc import Callable
from typing import Any

import slicer

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import RESEARCH_NOTICE
from CovidScreenLib.gui.child_process import CHILD
from CovidScreenLib.gui.panel.classifier import ClassifierSection
from CovidScreenLib.gui.panel.cohort import BatchSection, FineTuningSection
from CovidScreenLib.gui.panel.correcting import CorrectingSection
from CovidScreenLib.gui.panel.follow_up import FollowUpSection
from CovidScreenLib.gui.panel.report import ReportSection
from CovidScreenLib.gui.panel.result import ResultSection
from CovidScreenLib.gui.panel.review import ReviewSection
from CovidScreenLib.gui.panel.session import Session
from CovidScreenLib.gui.panel.settings import Controls, Settings
from CovidScreenLib.gui.panel.start import StartSection
from CovidScreenLib.gui.scene import patient, side_by_side
from CovidScreenLib.gui.scene.belongings import Node, Role, find

SECTIONS = (StartSection, ResultSection, FollowUpSection, BatchSection, FineTuningSection, ClassifierSection)
SMALL_PRINT = (
    "notice",
    "legend",
    "changeLegend",
    "methods",
    "fissures",
    "densityNote",
    "provenance",
    "uncertainty",
    "signed",
)
TEXT_SIZES = {"grade": 2.0} | dict.fromkeys(SMALL_PRINT, 0.88)
"""Of labels, relative to the application's, which differs between systems and which the user can set."""
ROOMY_WINDOW_PIXELS = 900
"""In a lower window, the Data Probe would take up to half of the panel's height."""


class Panel(slicer.util.VTKObservationMixin):
    def __init__(self, ui: Any, parameter_node: Callable[[], Node]) -> None:
        super().__init__()
        self._entered = False
        self._data_probe = _DataProbe()
        self._watcher = patient.Watcher(self._show)
        self._settings = Settings(parameter_node)
        self._controls = Controls(ui, self._settings)
        self.session = Session(ui, self._settings, self.refresh)
        self._correcting, report = CorrectingSection(self.session), ReportSection(self.session)
        self._review = ReviewSection(self.session, report)
        self._sections: list[Any] = [kind(self.session) for kind in SECTIONS]
        self._sections += [self._correcting, report, self._review]
        ui.noticeLabel.text = RESEARCH_NOTICE
        for name, size in TEXT_SIZES.items():
            label = getattr(ui, f"{name}Label")
            font = label.font
            font.setPointSizeF(size * font.pointSizeF())
            label.font = font

    def enter(self) -> None:
        self._entered = self._controls.is_listening = True
        self._data_probe.fold()
        self.refresh()
        self.session.keys.enable(True)
        with contextlib.suppress(Refusal):  # The refresh has said it.
            self._review.enter()

    def exit(self) -> None:
        self._entered = self._controls.is_listening = False
        self.session.keys.enable(False)
        self._correcting.exit()
        self._data_probe.unfold()

    def cleanup(self) -> None:
        self.exit()
        self.session.cancel()
        self.session.keys.remove()
        self._watcher.stop()
        side_by_side.end()
        self._controls.removeObservers()
        self.removeObservers()
        CHILD.stop()

    def refresh(self) -> None:
        self._watcher.update()

    def _show(self) -> None:
        if not self._entered:
            return
        self._settle_on_a_patient()
        self._controls.update()
        self.session.forget_another_s_status()
        for section in self._sections:
            try:
                section.refresh()
            except Refusal as refusal:
                self.session.say(str(refusal))
        self._watch(self.session.volume)

    def _settle_on_a_patient(self) -> None:
        """Empty views get a scan, and one that was chosen for the red view alone goes into the others."""
        former = self._settings["volume"]
        scans = filter(patient.is_scan, [former, *slicer.util.getNodesByClass("vtkMRMLVolumeNode")])
        volume = patient.on_screen() or next(scans, None)
        if volume and (patient.on_screen() is None or (volume is not former and not side_by_side.is_on())):
            patient.show(volume)
        self._settings["volume"] = volume

    def _watch(self, volume: Node | None) -> None:
        self.removeObservers()
        self.addObserver(self._settings.parameter_node(), "ModifiedEvent", self._watcher.update_soon)
        events = slicer.vtkSegmentation
        changes = (events.SourceRepresentationModified, events.SegmentAdded, events.SegmentRemoved)
        for result in filter(None, (find(volume, Role.RESULT), find(volume, Role.LOBES))):
            for event in ("ModifiedEvent", *changes):
                self.addObserver(result, event, self._watcher.update_soon)


class _DataProbe:
    """Slicer's own section beneath the panel. On a laptop it is folded for the visit, unless the user opens it."""

    def __init__(self) -> None:
        self._folded: Any = None
        self._is_wanted = False

    def fold(self) -> None:
        window = slicer.util.mainWindow()
        if window and window.height < ROOMY_WINDOW_PIXELS and not self._is_wanted:
            for probe in slicer.util.findChildren(window, "DataProbeCollapsibleWidget"):
                if not probe.collapsed:
                    probe.collapsed, self._folded = True, probe

    def unfold(self) -> None:
        if self._folded:
            self._is_wanted = not self._folded.collapsed
            self._folded.collapsed, self._folded = False, None
