"""The Correct tab: the arrows that go from one opacity to the next, the deleting of one, and painting."""

from collections.abc import Sequence

from CovidScreenLib.analysis.findings import Lesion
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.gui.actions import deleting, measuring, reviewing
from CovidScreenLib.gui.panel.case_list import CaseList
from CovidScreenLib.gui.panel.result_text import opacity_in_words
from CovidScreenLib.gui.panel.session import Key, Session
from CovidScreenLib.gui.panel.start import offer_torch_for_gpu
from CovidScreenLib.gui.protocol.contents import Keywords, Saved
from CovidScreenLib.gui.scene import views
from CovidScreenLib.gui.scene.belongings import Node, Role
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.tasks import Steps


class CorrectingSection:
    def __init__(self, session: Session) -> None:
        self._session, ui = session, session.ui
        self._volume: Node | None = None
        self._lesions: list[Lesion] = []
        self._current: int | None = None
        """None until the views have gone to one, so that Delete takes none that the reader has not been shown."""
        self._next = 0
        self._deleted: list[deleting.Relabelled] = []
        session.on_click(ui.previousOpacityButton, lambda: self._step(-1), Key.PREVIOUS_OPACITY)
        session.on_click(ui.nextOpacityButton, lambda: self._step(1), Key.NEXT_OPACITY)
        session.on_click_run(ui.deleteOpacityButton, self._delete_current)
        session.on_click_run(ui.undoButton, self._undo)
        session.on_key(Key.DELETE_OPACITY, self._delete_under_pointer)
        session.on_click(ui.correctButton, self._paint)
        session.on_click(ui.correctLobesButton, self._paint_lobes)
        for button in (ui.recomputeButton, ui.refreshButton):
            session.on_click_run(button, self._recompute)

    def refresh(self) -> None:
        session, ui = self._session, self._session.ui
        drawing = Drawing.of(session.volume)
        lesions, is_another_ct = drawing.findings.lesions if drawing else [], session.volume is not self._volume
        if is_another_ct or not (drawing and drawing.holds_edits()):
            self._deleted = []
        if is_another_ct or lesions != self._lesions:
            self._next = (self._current or 0) if self._deleted else 0
            self._volume, self._lesions = session.volume, lesions
            on_view = (views.cross_at(self._volume, lesion["position_lps_mm"]) for lesion in lesions)
            self._current = next((index for index, shown in enumerate(on_view) if shown), None)
        ui.previousOpacityButton.enabled = ui.nextOpacityButton.enabled = bool(lesions)
        ui.deleteOpacityButton.enabled = session.idle and self._current is not None
        ui.undoButton.enabled = session.idle and bool(self._deleted)
        ui.correctButton.enabled = ui.recomputeButton.enabled = ui.refreshButton.enabled = session.idle
        ui.correctLobesButton.enabled = session.idle and bool(drawing and drawing.lobes)
        if self._current is not None:
            place = f"Opacity {self._current + 1} of {len(lesions)}"
            ui.opacityLabel.text = f"{place}: {opacity_in_words(lesions[self._current])}"
        else:
            ui.opacityLabel.text = f"Opacities to go to: {len(lesions)}" if lesions else "No opacity to go to"

    def _paint(self) -> None:
        drawing = measuring.result_of(self._session.volume)
        views.show_only(drawing.volume, Role.RESULT)
        views.open_in_segment_editor(drawing.segmentation, "ground_glass")

    def _paint_lobes(self) -> None:
        drawing = measuring.result_of(self._session.volume)
        views.show_only(drawing.volume, Role.RESULT)
        self._session.settings["showLobes"] = True
        drawing.lobes.SetDisplayVisibility(True)
        views.open_in_segment_editor(drawing.lobes, "right_upper_lobe")

    def _recompute(self) -> Steps[None]:
        offer_torch_for_gpu(self._session)
        settings = self._session.settings
        options = {"model": settings["model"] or None, "device": settings["device"], "lobes": settings["lobes"]}
        return measure_corrections(self._session, options)

    def _step(self, by: int) -> None:
        index = self._current + by if self._current is not None else self._next + min(by, 0)
        self._current = index % len(self._lesions)
        views.jump_to(self._volume, self._lesions[self._current]["position_lps_mm"])
        self.refresh()

    def _delete_current(self) -> Steps[None]:
        if self._current is not None:
            yield from self._delete(self._lesions[self._current]["position_lps_mm"])

    def _delete_under_pointer(self) -> None:
        drawing = Drawing.of(self._session.volume)
        is_shown = drawing and drawing.segmentation.GetDisplayVisibility() and views.overlays_are_shown(drawing.volume)
        if is_shown and (position := views.pointer_on(self._session.volume)):
            self._session.run(self._delete(position))

    def _delete(self, position_lps_mm: Sequence[float]) -> Steps[None]:
        try:
            deleted = deleting.relabel(measuring.result_of(self._volume), position_lps_mm)
        except Refusal as refusal:  # A near miss with the pointer is not worth a dialog.
            self._session.say(str(refusal))
            return
        self._deleted.append(deleted)
        self._session.say(f"An opacity of {deleted.volume_ml:.1f} mL was deleted.")
        yield from measure_corrections(self._session, {})

    def _undo(self) -> Steps[None]:
        deleting.undo(measuring.result_of(self._volume), self._deleted[-1])
        views.jump_to(self._volume, self._deleted.pop().position_lps_mm)
        yield from measure_corrections(self._session, {})


def measure_corrections(session: Session, options: Keywords) -> Steps[None]:
    drawing = measuring.result_of(session.volume)
    if reviewing.unsaved_masks(drawing):
        yield from save_corrections(session, drawing)
    else:
        yield from measuring.recompute(drawing.volume, options)


def save_corrections(session: Session, drawing: Drawing) -> Steps[None]:
    if not reviewing.unsaved_masks(drawing):
        return
    warnings = measuring.warnings_of_edits(drawing)
    if saved := (yield from reviewing.save_corrections(drawing.volume)):
        session.say_also(f"The corrections to {saved.address.name} are saved.", *warnings)
        note_saved(session, saved)


def note_saved(session: Session, saved: Saved) -> None:
    CaseList(session.settings).update(saved)
    session.say_also(saved.trouble)
