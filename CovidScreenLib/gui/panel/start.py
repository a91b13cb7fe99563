"""Analyze, and the Start tab: loading, and the same analysis step by step."""

from collections.abc import Callable
from typing import Any

import qt
import slicer

from CovidScreenLib.gui import packages
from CovidScreenLib.gui.actions import analysing, loading
from CovidScreenLib.gui.panel.session import Session, confirm
from CovidScreenLib.gui.scene.belongings import Node, Role, find
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.tasks import Steps

SCAN_FILES = "CT (*.nii *.nii.gz *.hdr *.nrrd *.nhdr *.mha *.mhd *.dcm *.zip);;All files (*)"


class StartSection:
    def __init__(self, session: Session) -> None:
        self._session, ui = session, session.ui
        session.on_click_run(ui.loadFileButton, self._load_file)
        session.on_click_run(ui.loadFolderButton, self._load_folder)
        session.on_click_run(ui.loadDemoButton, loading.load_demo)
        session.on_click_run(ui.analyzeButton, lambda: self._analyze(_chosen_lungs(session)))
        session.on_click_run(ui.gradeButton, lambda: self._analyze(_lungs_of_the_steps(session)))
        session.on_click_run(ui.segmentLungsButton, self._segment_lungs)
        session.on_click_run(ui.spcnnButton, lambda: spcnn_overlay(session))

    def refresh(self) -> None:
        session, ui = self._session, self._session.ui
        for button in (ui.loadFileButton, ui.loadFolderButton, ui.loadDemoButton):
            button.enabled = session.idle
        for button in (ui.analyzeButton, ui.segmentLungsButton, ui.gradeButton, ui.spcnnButton):
            button.enabled = session.idle and session.volume is not None

    def _load_file(self) -> Steps[None]:
        if path := qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), "Load a chest CT", "", SCAN_FILES):
            yield from loading.load(path)

    def _load_folder(self) -> Steps[None]:
        if path := qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), "Load a DICOM folder"):
            yield from loading.load(path)

    def _analyze(self, lungs: Node | None) -> Steps[None]:
        session, masks = self._session, {"lungs": lungs, "lobes": self._session.settings["lobes"]}
        if (yield from _draw(session, Role.RESULT, analysing.analyze, masks)):
            session.turn_to(session.ui.resultPage)

    def _segment_lungs(self) -> Steps[None]:
        method = "paper" if self._session.settings["lungs"] == "paper" else "unsupervised"
        if drawing := (yield from _draw(self._session, Role.LUNGS, analysing.segment_lungs, {"lungs": method})):
            volume_ml = drawing.findings.lung_volume_ml
            self._session.say(
                f"Right lung {volume_ml['right']:.0f} mL, left lung {volume_ml['left']:.0f} mL. "
                "Steps 2 and 3 use these lungs. So does Analyze, if you correct them."
            )


def spcnn_overlay(session: Session) -> Steps[None]:
    lungs = {"lungs": _lungs_of_the_steps(session)}
    if drawing := (yield from _draw(session, Role.SPCNN, analysing.spcnn_overlay, lungs)):
        percent = drawing.findings.involvement_percent
        session.say(f"SPCNN marks {percent['right']:.1f}% of the right lung and {percent['left']:.1f}% of the left.")


def _lungs_of_the_steps(session: Session) -> Node | None:
    return session.settings["ownLungs"] or find(session.volume, Role.LUNGS)


def _chosen_lungs(session: Session) -> Node | None:
    """Unsupervised lungs leave dense disease out, so a look at step 1 must not change what Analyze finds."""
    drawn = Drawing.of(session.volume, Role.LUNGS)
    return session.settings["ownLungs"] or (drawn.segmentation if drawn and drawn.holds_edits() else None)


def offer_torch_for_gpu(session: Session) -> None:
    """A user who declines is not asked again until they choose a GPU again."""
    if session.settings["device"] in ("cuda", "mps") and not packages.offer_torch_for_gpu():
        session.settings["device"] = "auto"


def _draw(
    session: Session, role: Role, work: Callable[[Node, dict[str, Any], bool], Steps[Drawing]], masks: dict[str, Any]
) -> Steps[Drawing | None]:
    earlier = Drawing.of(session.volume, role)
    if earlier and earlier.holds_edits() and not confirm(f"Replace your edits to '{earlier.segmentation.GetName()}'?"):
        return None
    offer_torch_for_gpu(session)
    given = {name: mask for name, mask in masks.items() if mask}
    return (yield from work(session.volume, session.settings.options() | given, True))
