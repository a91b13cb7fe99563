"""Puts the sections together, and keeps them in step with the scene."""

import contextlib
from collections.abc import Callable
from typing import Any

import qt
import slicer

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import RESEARCH_NOTICE
from CovidScreenLib.gui.child_process import CHILD
from CovidScreenLib.gui.panel.classifier import ClassifierSection
from CovidScreenLib.gui.panel.cohort import BatchSection, FineTuningSection
from CovidScreenLib.gui.panel.correcting import OpacityStepper
from CovidScreenLib.gui.panel.follow_up import FollowUpSection
from CovidScreenLib.gui.panel.result import ResultSection
from CovidScreenLib.gui.panel.review import ReviewSection
from CovidScreenLib.gui.panel.session import Session
from CovidScreenLib.gui.panel.settings import Controls, Settings
from CovidScreenLib.gui.panel.start import AnalysisSection
from CovidScreenLib.gui.scene import views
from CovidScreenLib.gui.scene.belongings import ROLE, Node, Role, find

SECTIONS = (
    AnalysisSection,
    ResultSection,
    OpacityStepper,
    FollowUpSection,
    BatchSection,
    FineTuningSection,
    ClassifierSection,
)
BEFORE_THE_SELECTORS, AFTER_THE_SELECTORS = 100.0, -100.0
"""Priorities of scene observers."""


class Panel(slicer.util.VTKObservationMixin):
    def __init__(self, ui: Any, parameter_node: Callable[[], Node]) -> None:
        super().__init__()
        self._entered = self._refresh_is_due = self._scene_is_changing = False
        self._last_volume: Node | None = None
        self._settings = Settings(parameter_node)
        self._controls = Controls(ui, self._settings, lambda: self._entered and not self._scene_is_changing)
        self.session = Session(ui, self._settings, self.refresh)
        self._review = ReviewSection(self.session)
        self._sections: list[Any] = [*(kind(self.session) for kind in SECTIONS), self._review]
        ui.noticeLabel.text = RESEARCH_NOTICE
        ui.resultSection.visible = ui.detailsSection.visible = False

        # When nodes come and go, a selector may jump to another node. That is not the user's choice.
        scene = slicer.mrmlScene
        for start, end in (
            (scene.StartCloseEvent, scene.EndCloseEvent),
            (scene.StartImportEvent, scene.EndImportEvent),
            (scene.NodeAddedEvent, scene.NodeAddedEvent),
            (scene.NodeAboutToBeRemovedEvent, scene.NodeRemovedEvent),
        ):
            self.addObserver(scene, start, self._on_scene_changing, priority=BEFORE_THE_SELECTORS)
            self.addObserver(scene, end, self._on_scene_changed, priority=AFTER_THE_SELECTORS)
        self.addObserver(scene, scene.EndImportEvent, self._on_scene_opened)

    def enter(self) -> None:
        self._entered = True
        self._follow_views()
        self.refresh()
        self.session.keys.enable(True)
        with contextlib.suppress(Refusal):  # The refresh has said it.
            self._review.enter()

    def exit(self) -> None:
        self._entered = False
        self.session.keys.enable(False)

    def cleanup(self) -> None:
        self.exit()
        self.session.cancel()
        self.session.keys.remove()
        self.removeObservers()
        CHILD.stop()

    def refresh(self) -> None:
        self._refresh_is_due = False
        if not self._entered or self._scene_is_changing:
            return
        if self._settings["volume"] is None:
            self._settings["volume"] = next(filter(_is_scan, slicer.util.getNodesByClass("vtkMRMLVolumeNode")), None)
        volume = self._settings["volume"]
        if volume is not self._last_volume:
            self._last_volume = volume
            self._show(volume)
        self._controls.update()
        for section in self._sections:
            try:
                section.refresh()
            except Refusal as refusal:
                self.session.say(str(refusal))
        self._watch(volume)

    def _show(self, volume: Node | None) -> None:
        if self.session.idle:
            self.session.say("")
        if volume:
            views.show_volume(volume)
            views.show_overlays(True)
            if drawn := find(volume, Role.RESULT) or find(volume, Role.LUNGS):
                drawn.SetDisplayVisibility(True)

    def _watch(self, volume: Node | None) -> None:
        for method in (self._refresh_soon, self._follow_views):
            self.removeObservers(method)
        self.addObserver(self._settings.parameter_node(), "ModifiedEvent", self._refresh_soon)
        if red := views.red_view():
            self.addObserver(red, "ModifiedEvent", self._follow_views)
        for result in filter(None, (find(volume, Role.RESULT), find(volume, Role.LOBES))):
            changes = (slicer.vtkSegmentation.SourceRepresentationModified, slicer.vtkSegmentation.SegmentRemoved)
            for event in ("ModifiedEvent", *changes):
                self.addObserver(result, event, self._refresh_soon)

    def _follow_views(self, *_: object) -> None:
        """The panel is always about the CT on view, so that no grade stands beside another patient's images."""
        if not self._entered or self._scene_is_changing:
            return
        just_chosen = self._settings["volume"] not in (self._last_volume, None)
        if _is_scan(views.shown_volume()) and not just_chosen:
            self._settings["volume"] = views.shown_volume()

    def _refresh_soon(self, *_: object) -> None:
        if not self._refresh_is_due:
            self._refresh_is_due = True
            qt.QTimer.singleShot(0, lambda: self.refresh() if self._refresh_is_due else None)

    def _on_scene_changing(self, *_: object) -> None:
        self._scene_is_changing = True

    def _on_scene_changed(self, scene: Any, event: str) -> None:
        self._scene_is_changing = scene.IsClosing() or scene.IsImporting()
        if not self._scene_is_changing:
            self._refresh_soon()

    def _on_scene_opened(self, *_: object) -> None:
        self._last_volume = self._settings["volume"]  # The saved views stay as they were.


def _is_scan(node: Node | None) -> bool:
    return (
        node is not None
        and node.GetClassName() == "vtkMRMLScalarVolumeNode"
        and not (node.GetAttribute(ROLE) or node.GetHideFromEditors())
    )
