"""The patient's name and grade, the Result and Details tabs, and what is drawn on the CT."""

import qt
import slicer

from CovidScreenLib.core.masks import SEGMENTS
from CovidScreenLib.gui import packages
from CovidScreenLib.gui.actions import measuring, results
from CovidScreenLib.gui.panel.messages import legend, say
from CovidScreenLib.gui.panel.result_text import show_findings
from CovidScreenLib.gui.panel.session import Key, Session
from CovidScreenLib.gui.panel.start import spcnn_overlay
from CovidScreenLib.gui.scene import patient, views
from CovidScreenLib.gui.scene.belongings import Node, Role, drawn_on, find
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.scene.regions import regions_of
from CovidScreenLib.gui.scene.regions_table import fill_regions_table
from CovidScreenLib.gui.tasks import Steps

PAINTING_MS = 50
"""The 3D surfaces take a sixth of the wait for a result, so the grade gets this long to appear first."""


class ResultSection:
    def __init__(self, session: Session) -> None:
        self._session, ui = session, session.ui
        self._shown: Drawing | None = None
        self._in_3d: Node | None = None
        session.on_click(ui.overlayCheckBox, lambda: views.show_overlays(ui.overlayCheckBox.checked))
        session.on_key(Key.OVERLAY, self._toggle_overlays)
        session.on_click(ui.spcnnCheckBox, self._toggle_spcnn)
        session.on_click(ui.attentionCheckBox, self._toggle_attention)
        session.on_click(ui.regionsButton, self._show_regions)

    def refresh(self) -> None:
        ui, volume, shown = self._session.ui, self._session.volume, None
        try:
            say(ui.patientLabel, patient.name_of(volume) if volume else "")
            if drawing := Drawing.of(volume):
                self._show(drawing)
                shown = drawing
        finally:  # A record that cannot be read must not leave the last patient's figures standing.
            self._open_tabs_for(shown)

    def _open_tabs_for(self, drawing: Drawing | None) -> None:
        ui, tabs = self._session.ui, self._session.ui.caseTabs
        if drawing is None:
            tabs.setCurrentWidget(ui.startPage)
            ui.staleBox.visible = False
            for label in (ui.gradeLabel, ui.meaningLabel):
                say(label, "")
        elif drawing != self._shown and tabs.currentWidget() == ui.startPage:
            tabs.setCurrentWidget(ui.resultPage)
        for index in range(1, tabs.count):
            tabs.setTabEnabled(index, drawing is not None)
        self._shown = drawing

    def _show(self, drawing: Drawing) -> None:
        session, ui, findings = self._session, self._session.ui, drawing.findings
        show_findings(ui, findings, drawing.record["options"].get("model"))
        ui.spcnnCheckBox.enabled = ui.attentionCheckBox.enabled = session.idle
        ui.showLobesCheckBox.visible = drawing.lobes is not None
        ui.attentionCheckBox.visible = bool(findings.probabilities)
        changed = "CT has" if drawing.volume_has_changed() else drawing.masks_have_changed() and "segments have"
        say(ui.staleLabel, f"The {changed} changed since this result." if changed else "")
        ui.staleBox.visible, ui.gradeLabel.enabled = bool(changed), not changed
        if session.idle:
            self._show_overlays(drawing)

    def _show_overlays(self, drawing: Drawing) -> None:
        ui, settings, spcnn = self._session.ui, self._session.settings, find(drawing.volume, Role.SPCNN)
        if drawing.lobes:
            drawing.lobes.SetDisplayVisibility(settings["showLobes"] and drawing.segmentation.GetDisplayVisibility())
        ui.overlayCheckBox.checked = views.overlays_are_shown(drawing.volume)
        ui.spcnnCheckBox.checked = bool(spcnn and spcnn.GetDisplayVisibility())
        ui.attentionCheckBox.checked = views.is_heat_map_shown(find(drawing.volume, Role.ATTENTION))
        others = [node for node in (drawing.lobes, spcnn) if node and node.GetDisplayVisibility()]
        ids = [*(segment.id for segment in SEGMENTS), *(region.segment_id for region in regions_of(drawing))]
        marked = dict.fromkeys(filter(None, ids), "")
        ui.legendLabel.text = " ".join([legend(drawing.segmentation, marked), *map(legend, others)])
        wanted = settings["threeD"]
        qt.QTimer.singleShot(PAINTING_MS, lambda: self._show_in_3d(drawing, wanted))

    def _show_in_3d(self, drawing: Drawing, wanted: bool) -> None:
        if drawing.volume is patient.on_screen() and slicer.mrmlScene.IsNodePresent(drawing.segmentation):
            views.show_in_3d(drawing.segmentation, wanted)
            if wanted and drawing.segmentation is not self._in_3d:
                views.frame_in_3d(drawing.segmentation)
            self._in_3d = drawing.segmentation

    def _toggle_overlays(self) -> None:
        if (volume := self._session.volume) and drawn_on(volume):
            views.show_overlays(not views.overlays_are_shown(volume))
            self._session.refresh()

    def _toggle_spcnn(self) -> None:
        if overlay := find(self._session.volume, Role.SPCNN):
            overlay.SetDisplayVisibility(self._session.ui.spcnnCheckBox.checked)
            self.refresh()
        else:
            self._session.run(spcnn_overlay(self._session))

    def _toggle_attention(self) -> None:
        if heat := find(self._session.volume, Role.ATTENTION):
            views.show_heat_map(heat if self._session.ui.attentionCheckBox.checked else None)
        else:
            self._session.run(self._map_attention())

    def _map_attention(self) -> Steps[None]:
        if packages.offer_torch("Grad-CAM"):
            yield from results.attention(self._session.volume)

    def _show_regions(self) -> None:
        drawing = measuring.result_of(self._session.volume)
        fill_regions_table(drawing.volume, drawing.findings)
        views.show_table(drawing.table)
