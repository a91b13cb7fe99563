"""The patient's name and grade, the findings in the Result and Details tabs, and what is drawn on the CT."""

import html
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qt
import slicer

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.impression import is_indeterminate
from CovidScreenLib.analysis.measurements import BY_KEY, LUNGS, Group, Measurement, Part, in_group, parts_of
from CovidScreenLib.analysis.wording import density_caveat, fissures_in_words
from CovidScreenLib.core.masks import SEGMENTS
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.export.wording import GRADE_NOTE, masks_in_words
from CovidScreenLib.gui import packages
from CovidScreenLib.gui.actions import measuring, results
from CovidScreenLib.gui.panel.session import Key, Session, legend, say, show_rich_text
from CovidScreenLib.gui.panel.start import spcnn_overlay
from CovidScreenLib.gui.scene import patient, views
from CovidScreenLib.gui.scene.belongings import Node, Role, drawn_on, find
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.scene.regions import regions_of
from CovidScreenLib.gui.scene.regions_table import fill_regions_table
from CovidScreenLib.gui.tasks import Steps

PAINTING_MS = 50
"""The 3D surfaces take a sixth of the wait for a result, so the grade gets this long to appear first."""

INVOLVEMENT = BY_KEY["involvement_percent"]
OF_EXTENT = [each for each in in_group(Group.EXTENT) if each.headline and each.unit == INVOLVEMENT.unit]
"""The share of a lung that is involved, and of which type."""

SCORE = BY_KEY["severity_score"]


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
        ui.gradeLabel.enabled = not changed
        if session.idle or not changed:  # It would push the buttons down for as long as a correction is measured.
            ui.staleBox.visible = bool(changed)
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
            with slicer.util.RenderBlocker():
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


def extent_table(findings: Findings) -> str:
    rows = []
    for measurement in OF_EXTENT:
        cells = [html.escape(measurement.text(findings, lung)) for lung in LUNGS]
        rows.append(
            _row(measurement.label, [f"<b>{cell}</b>" for cell in cells] if measurement is INVOLVEMENT else cells)
        )
        ranges = [
            (measurement.range_text(findings, lung) or "").replace(" to ", "\N{EN DASH}").rstrip("%") for lung in LUNGS
        ]
        if any(ranges):
            rows.append(_row("range", [f"<small>{html.escape(text)}</small>" for text in ranges], indented=True))
    return _table("", [lung.short for lung in LUNGS], rows)


def lobes_table(findings: Findings) -> str:
    lobes = [part for part in parts_of(findings) if part.lobe]
    return _by_part(findings, "Lobes", [*OF_EXTENT, BY_KEY["volume_ml"], BY_KEY["score"]], lobes)


def density_table(findings: Findings) -> str:
    return _by_part(findings, "Density", in_group(Group.DENSITY), LUNGS)


def _by_part(findings: Findings, title: str, measurements: Sequence[Measurement], parts: Sequence[Part]) -> str:
    """Empty if none of them was measured."""
    rows = [
        _row(measurement.title, [html.escape(measurement.text(findings, part, unit=False)) for part in parts])
        for measurement in measurements
        if any(measurement.value(findings, part) is not None for part in parts)
    ]
    return _table(title, [part.short for part in parts], rows) if rows else ""


def _table(title: str, headings: Sequence[str], rows: Sequence[str]) -> str:
    head = "".join(f'<th align="right">{heading}</th>' for heading in headings)
    return f'<table width="100%" cellspacing="2"><tr><th align="left">{title}</th>{head}</tr>{"".join(rows)}</table>'


def _row(label: str, cells: Sequence[str], indented: bool = False) -> str:
    caption = f"<small>&nbsp;&nbsp;{html.escape(label)}</small>" if indented else html.escape(label)
    return (
        f"<tr><td>{caption}</td>" + "".join(f'<td align="right"><nobr>{cell}</nobr></td>' for cell in cells) + "</tr>"
    )


def show_findings(ui: Any, findings: Findings, model: str | list[str] | None) -> None:
    """`model` is the user's own file, or files."""
    say(ui.gradeLabel, findings.grade.value if findings.grade else "Not graded")
    ui.gradeLabel.toolTip = GRADE_NOTE
    say(ui.meaningLabel, _meaning(findings))
    show_rich_text(ui.extentLabel, extent_table(findings))
    say(ui.scoreLabel, _score_words(findings))
    bullet = "• " if len(findings.warnings) > 1 else ""
    say(ui.warningsLabel, "\n".join(bullet + warning for warning in findings.warnings))
    say(ui.impressionLabel, " ".join(findings.impression))
    own_models = [model] if isinstance(model, str) else model or []
    say(ui.methodsLabel, " ".join([masks_in_words(findings), *(f"Model: {_short(path)}." for path in own_models)]))
    _show_probabilities(ui, findings)
    show_rich_text(ui.lobesLabel, lobes_table(findings))
    say(ui.fissuresLabel, fissures_in_words(findings) or "")
    show_rich_text(ui.densityLabel, density_table(findings))
    say(ui.densityNoteLabel, density_caveat(findings) or "")


def _meaning(findings: Findings) -> str:
    """What a reader must know of the grade, whichever tab is open."""
    if findings.overruled and findings.assessment:
        ours = findings.measured_grade or "no grade"
        return f"{findings.assessment['reader']}'s grade. CovidScreen gave {ours}."
    if is_indeterminate(findings):
        return f"indeterminate: {' or '.join(findings.possible_grades)}"
    first_reason, stop, _ = (findings.not_graded_because or "").partition(". ")  # The Impression has them all.
    return findings.grade_meaning or first_reason + stop.strip()


def _show_probabilities(ui: Any, findings: Findings) -> None:
    """A model of two classes uses the first two bars."""
    ui.probabilitiesBox.visible = bool(findings.probabilities)
    rows = list((findings.probabilities or {}).items())
    for index, grade in enumerate(Grade):
        caption, bar = getattr(ui, f"probability{grade}Caption"), getattr(ui, f"probability{grade}Bar")
        caption.visible = bar.visible = index < len(rows)
        if index < len(rows):
            caption.text, bar.value = rows[index][0], round(100 * rows[index][1])
    say(ui.provenanceLabel, f"3D-CNN: {findings.probabilities_provenance}" if rows else "")


def _score_words(findings: Findings) -> str:
    if not findings.lobes or findings.grade is None:  # What keeps it from a grade has been said.
        return ""
    if SCORE.value(findings, Part.BOTH) is None:
        return f"No {SCORE.label}. {findings.lobes['not_scored_because']}"
    ends = SCORE.range_text(findings, Part.BOTH)
    return f"{SCORE.label}: {SCORE.text(findings, Part.BOTH)} of 25" + (f" (range {ends})" if ends else "")


def _short(model: str) -> str:
    """With its folder, since every training run gives its model the same name."""
    return "/".join(Path(model).parts[-2:])
