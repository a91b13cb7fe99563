"""Loading, Analyze, and the same step by step."""

from collections.abc import Callable
from typing import Any

import qt
import slicer

from CovidScreenLib.gui import packages
from CovidScreenLib.gui.actions import analysing, loading
from CovidScreenLib.gui.panel.messages import confirm
from CovidScreenLib.gui.panel.session import Session
from CovidScreenLib.gui.scene.belongings import Node, Role
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.tasks import Steps

SCAN_FILES = "CT (*.nii *.nii.gz *.hdr *.nrrd *.nhdr *.mha *.mhd *.dcm *.zip);;All files (*)"


class AnalysisSection:
    def __init__(self, session: Session) -> None:
        self._session, ui = session, session.ui
        session.on_click_run(ui.loadFileButton, self._load_file)
        session.on_click_run(ui.loadFolderButton, self._load_folder)
        session.on_click_run(ui.loadDemoButton, lambda: self._select(loading.load_demo()))
        session.on_click_run(ui.analyzeButton, self._analyze)
        session.on_click_run(ui.segmentLungsButton, self._segment_lungs)
        session.on_click_run(ui.spcnnButton, lambda: spcnn_overlay(session))

    def refresh(self) -> None:
        session, ui = self._session, self._session.ui
        for button in (ui.loadFileButton, ui.loadFolderButton, ui.loadDemoButton):
            button.enabled = session.idle
        for button in (ui.analyzeButton, ui.segmentLungsButton, ui.spcnnButton):
            button.enabled = session.idle and session.volume is not None

    def _load_file(self) -> Steps[None]:
        if path := qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), "Load a chest CT", "", SCAN_FILES):
            yield from self._select(loading.load(path))

    def _load_folder(self) -> Steps[None]:
        if path := qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), "Load a DICOM folder"):
            yield from self._select(loading.load(path))

    def _select(self, steps: Steps[Node]) -> Steps[None]:
        self._session.settings["volume"] = yield from steps

    def _analyze(self) -> Steps[None]:
        offer_torch_for_gpu(self._session)
        masks = self._session.settings.masks("lungs", "lobes")
        yield from _draw(self._session, Role.RESULT, analysing.analyze, masks)

    def _segment_lungs(self) -> Steps[None]:
        offer_torch_for_gpu(self._session)
        if drawing := (yield from _draw(self._session, Role.LUNGS, analysing.segment_lungs, {})):
            self._session.settings["ownLungs"] = drawing.segmentation
            volume_ml = drawing.findings.lung_volume_ml
            self._session.say(
                f"Right lung {volume_ml['right']:.0f} mL, left lung {volume_ml['left']:.0f} mL. "
                "Analyze will use these lungs, with any corrections."
            )


def spcnn_overlay(session: Session) -> Steps[None]:
    offer_torch_for_gpu(session)
    lungs = session.settings.masks("lungs")
    if drawing := (yield from _draw(session, Role.SPCNN, analysing.spcnn_overlay, lungs)):
        percent = drawing.findings.involvement_percent
        session.say(f"SPCNN marks {percent['right']:.1f}% of the right lung and {percent['left']:.1f}% of the left.")


def offer_torch_for_gpu(session: Session) -> None:
    """A user who declines is not asked again until they choose a GPU again."""
    if session.settings["device"] in ("cuda", "mps") and not packages.offer_torch("A GPU"):
        session.settings["device"] = "auto"


def _draw(
    session: Session, role: Role, work: Callable[[Node, dict[str, Any], bool], Steps[Drawing]], masks: dict[str, Any]
) -> Steps[Drawing | None]:
    earlier = Drawing.of(session.volume, role)
    if earlier and earlier.holds_edits() and not confirm(f"Replace your edits to '{earlier.segmentation.GetName()}'?"):
        return None
    drawing = yield from work(session.volume, session.settings.options() | masks, True)
    session.settings["volume"] = drawing.volume
    return drawing
