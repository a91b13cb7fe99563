"""The grade, the views of it, its correction and its export."""

import qt
import slicer

from CovidScreenLib.core.masks import LOBE_SEGMENTS
from CovidScreenLib.gui import packages
from CovidScreenLib.gui.actions import measuring, results
from CovidScreenLib.gui.panel.correcting import measure_corrections
from CovidScreenLib.gui.panel.messages import confirm, legend, say
from CovidScreenLib.gui.panel.result_text import show_findings
from CovidScreenLib.gui.panel.session import Key, Session
from CovidScreenLib.gui.panel.start import offer_torch_for_gpu, spcnn_overlay
from CovidScreenLib.gui.scene import views
from CovidScreenLib.gui.scene.belongings import Node, Role, drawn_on, find
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.scene.regions_table import fill_regions_table
from CovidScreenLib.gui.scene.segmentations import OPACITY_SEGMENTS
from CovidScreenLib.gui.tasks import Steps

PAINTING_MS = 50


def _show_in_3d_once_painted(segmentation: Node, shown: bool) -> None:
    """The surfaces take a sixth of the wait for a result, so the grade goes first."""

    def show() -> None:
        if slicer.mrmlScene.IsNodePresent(segmentation):
            views.show_in_3d(segmentation, shown)

    qt.QTimer.singleShot(PAINTING_MS, show)


class ResultSection:
    def __init__(self, session: Session) -> None:
        self._session, ui = session, session.ui
        session.on_click(ui.overlayCheckBox, lambda: views.show_overlays(ui.overlayCheckBox.checked), Key.OVERLAY)
        session.on_click(ui.correctLobesButton, self._correct_lobes)
        session.on_click(ui.spcnnCheckBox, self._toggle_spcnn)
        session.on_click(ui.attentionCheckBox, self._toggle_attention)
        session.on_click(ui.regionsButton, self._show_regions)
        session.on_click(ui.correctButton, self._correct)
        session.on_click_run(ui.recomputeButton, self._recompute)
        session.on_click_run(ui.exportButton, self._export)

    def refresh(self) -> None:
        ui, is_shown = self._session.ui, False
        ui.exportButton.enabled = False
        try:
            if drawing := Drawing.of(self._session.volume):
                self._show(drawing)
                is_shown = True
        finally:  # Hiding them at every refresh would make the panel scroll back.
            ui.resultSection.visible = ui.detailsSection.visible = is_shown
            ui.overlayCheckBox.enabled = bool(self._session.volume and drawn_on(self._session.volume))
            ui.overlayCheckBox.checked = views.overlays_are_shown(self._session.volume)

    def _show(self, drawing: Drawing) -> None:
        session, ui, findings = self._session, self._session.ui, drawing.findings
        show_findings(ui, findings, drawing.record["options"].get("model"))
        for widget in (ui.spcnnCheckBox, ui.attentionCheckBox, ui.correctButton, ui.recomputeButton, ui.exportButton):
            widget.enabled = session.idle
        ui.correctLobesButton.enabled = session.idle and drawing.lobes is not None
        ui.showLobesCheckBox.visible = drawing.lobes is not None
        ui.attentionCheckBox.visible = bool(findings.probabilities)
        if session.idle:
            self._refresh_from_scene(drawing)

    def _refresh_from_scene(self, drawing: Drawing) -> None:
        ui, settings, spcnn = self._session.ui, self._session.settings, find(drawing.volume, Role.SPCNN)
        if drawing.lobes:
            drawing.lobes.SetDisplayVisibility(settings["showLobes"] and drawing.segmentation.GetDisplayVisibility())
        ui.spcnnCheckBox.checked = bool(spcnn and spcnn.GetDisplayVisibility())
        others = [node for node in (drawing.lobes, spcnn) if node and node.GetDisplayVisibility()]
        ui.legendLabel.text = " ".join(map(legend, [drawing.segmentation, *others]))
        ui.attentionCheckBox.checked = views.is_heat_map_shown(find(drawing.volume, Role.ATTENTION))
        _show_in_3d_once_painted(drawing.segmentation, settings["threeD"])
        changed = "CT has" if drawing.volume_has_changed() else drawing.masks_have_changed() and "segments have"
        say(ui.staleLabel, f"The {changed} changed since this result. Click Recompute." if changed else "")
        ui.gradeLabel.enabled = not changed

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

    def _correct(self) -> None:
        drawing = measuring.result_of(self._session.volume)
        views.show_only(drawing.volume, Role.RESULT)
        views.open_in_segment_editor(drawing.segmentation, drawing.volume, OPACITY_SEGMENTS[0])

    def _correct_lobes(self) -> None:
        drawing = measuring.result_of(self._session.volume)
        views.show_only(drawing.volume, Role.RESULT)
        self._session.settings["showLobes"] = True
        drawing.lobes.SetDisplayVisibility(True)
        views.open_in_segment_editor(drawing.lobes, drawing.volume, LOBE_SEGMENTS[0])

    def _recompute(self) -> Steps[None]:
        offer_torch_for_gpu(self._session)
        settings = self._session.settings
        options = {"model": settings["model"] or None, "device": settings["device"], "lobes": settings["lobes"]}
        return measure_corrections(self._session, options)

    def _export(self) -> Steps[None]:
        folder = qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), "Export the result to")
        if folder:
            outputs = self._session.settings.outputs("export")
            self._session.say((yield from results.export_after_asking(self._session.volume, folder, outputs, confirm)))
