"""The Correct tab: a region called something else with a click, painting, and lobes that the patient lacks."""

from collections.abc import Sequence
from functools import partial

from CovidScreenLib.analysis.relabelling import Relabel
from CovidScreenLib.core.masks import LOBE_SEGMENTS, OPACITY_SEGMENTS
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.vocabulary import Lobe
from CovidScreenLib.gui.actions import correcting, measuring, reviewing
from CovidScreenLib.gui.panel.case_list import CaseList, note_saved
from CovidScreenLib.gui.panel.session import Key, Session
from CovidScreenLib.gui.panel.start import offer_torch_for_gpu
from CovidScreenLib.gui.protocol.contents import Keywords, Told
from CovidScreenLib.gui.scene import views
from CovidScreenLib.gui.scene.belongings import Role
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.scene.regions import MarkedRegion, regions_of
from CovidScreenLib.gui.tasks import Steps

BUTTONS = {
    Relabel.NORMAL_LUNG: "deleteOpacityButton",
    Relabel.NOT_LUNG: "notLungButton",
    Relabel.EFFUSION: "effusionButton",
    Relabel.NODULE: "noduleButton",
    Relabel.PNEUMONIA: "pneumoniaButton",
}


class CorrectingSection:
    def __init__(self, session: Session) -> None:
        self._session, ui = session, session.ui
        self._drawing: Drawing | None = None
        self._regions: list[MarkedRegion] = []
        self._place: Sequence[float] | None = None
        """None until the views have gone to one, so that no click changes what the reader has not been shown."""
        self._next = 0
        self._undoable: list[tuple[correcting.Snapshot, object]] = []
        """Each with what its step left. If that has changed since, to return would lose other work."""
        self._picker = views.Picker(self._pick)
        self._lobe_boxes = {lobe: getattr(ui, f"no{lobe.words.title().replace(' ', '')}CheckBox") for lobe in Lobe}
        session.on_click(ui.previousOpacityButton, lambda: self._step(-1), Key.PREVIOUS_OPACITY)
        session.on_click(ui.nextOpacityButton, lambda: self._step(1), Key.NEXT_OPACITY)
        for to, name in BUTTONS.items():
            session.on_click_run(getattr(ui, name), partial(self._relabel_the_chosen, to))
        session.on_key(Key.DELETE_OPACITY, self._delete_under_pointer)
        session.on_click_run(ui.undoButton, self._undo)
        session.on_click(ui.correctButton, self._paint)
        session.on_click(ui.correctLobesButton, self._paint_lobes)
        for button in (ui.recomputeButton, ui.refreshButton):
            session.on_click_run(button, self._recompute)
        for box in self._lobe_boxes.values():
            session.on_click_run(box, self._declare_missing_lobes)
        for tabs in (ui.tabs, ui.caseTabs):
            tabs.connect("currentChanged(int)", self._show_place)

    def exit(self) -> None:
        self._picker.turn_off()

    def refresh(self) -> None:
        session, ui, drawing = self._session, self._session.ui, Drawing.of(self._session.volume)
        regions = regions_of(drawing) if drawing else []
        if drawing != self._drawing:
            self._undoable, self._next = [], 0
        if (drawing, regions) != (self._drawing, self._regions):
            self._drawing, self._regions = drawing, regions
            places = [region.position_lps_mm for region in regions]
            self._place = next((place for place in places if views.cross_at(session.volume, place)), None)
        self._show_place()
        if drawing is None:
            return
        ui.undoButton.enabled = session.idle and self._can_undo(drawing)
        ui.correctButton.enabled = ui.recomputeButton.enabled = ui.refreshButton.enabled = session.idle
        ui.correctLobesButton.enabled = session.idle and drawing.lobes is not None
        missing = drawing.findings.missing_lobes
        for lobe, box in self._lobe_boxes.items():
            box.enabled = session.idle
            if session.idle:
                box.checked = lobe.words in missing

    @property
    def _index(self) -> int | None:
        return next((index for index, own in enumerate(self._regions) if own.position_lps_mm == self._place), None)

    def _show_place(self) -> None:
        session, ui, count = self._session, self._session.ui, len(self._regions)
        ui.previousOpacityButton.enabled = ui.nextOpacityButton.enabled = count > 0
        for name in BUTTONS.values():
            getattr(ui, name).enabled = session.idle and self._place is not None
        if self._index is not None:
            ui.opacityLabel.text = f"{self._index + 1} of {count}: {self._regions[self._index].words}"
        elif self._place:
            ui.opacityLabel.text = "The region at the cross"
        else:
            ui.opacityLabel.text = "Click a region in a view, or use the arrows." if count else "Nothing is marked."
        if session.volume and session.shows(ui.correctPage):
            self._picker.turn_on(session.volume, self._place)
        else:
            self._picker.turn_off()

    def _step(self, by: int) -> None:
        index = self._index + by if self._index is not None else self._next + min(by, 0)
        self._go_to(self._regions[index % len(self._regions)].position_lps_mm)

    def _pick(self) -> None:
        if self._regions and self._session.volume and (place := views.pointer_on(self._session.volume)):
            self._go_to(place)

    def _go_to(self, place: Sequence[float]) -> None:
        self._place = place
        views.jump_to(self._session.volume, place)
        self._show_place()

    def _delete_under_pointer(self) -> None:
        drawing = Drawing.of(self._session.volume)
        is_shown = drawing and drawing.segmentation.GetDisplayVisibility() and views.overlays_are_shown(drawing.volume)
        if is_shown and (place := views.pointer_on(self._session.volume)):
            self._session.run(self._relabel(place, Relabel.NORMAL_LUNG))

    def _relabel_the_chosen(self, to: Relabel) -> Steps[None]:
        if self._place:
            yield from self._relabel(self._place, to)

    def _relabel(self, place: Sequence[float], to: Relabel) -> Steps[None]:
        drawing = measuring.result_of(self._session.volume)
        before = None if reviewing.address_of(drawing) else correcting.Snapshot.of(drawing)
        try:
            step = correcting.relabel(drawing, place, to)
        except Refusal as refusal:  # A near miss with the pointer is not worth a dialog.
            self._session.say(str(refusal))
            return
        self._next = self._index or 0
        size = f" of {step.volume_ml:.1f} mL" if step.volume_ml else ""
        self._session.say(f"The region{size} now counts as {to.value}.")
        try:
            yield from _measure(self._session, drawing, {}, step.told)
        finally:
            if before and Drawing.of(self._session.volume) == drawing:
                self._undoable.append((before, _contents(drawing)))

    def _can_undo(self, drawing: Drawing) -> bool:
        if reviewing.address_of(drawing):
            return CaseList(self._session.settings).can_undo(drawing)
        return bool(self._undoable) and self._undoable[-1][1] == _contents(drawing)

    def _undo(self) -> Steps[None]:
        drawing = measuring.result_of(self._session.volume)
        if reviewing.address_of(drawing):
            yield from undo_step(self._session)
        elif self._can_undo(drawing):
            self._undoable.pop()[0].restore()
            self._session.say("The correction is undone.")

    def _declare_missing_lobes(self) -> Steps[None]:
        told = Told(missing_lobes=[lobe.words for lobe, box in self._lobe_boxes.items() if box.checked])
        return _measure(self._session, measuring.result_of(self._session.volume), {}, told)

    def _paint(self) -> None:
        drawing = measuring.result_of(self._session.volume)
        drawing.add_segments_to_paint()
        views.show_only(drawing.volume, Role.RESULT)
        chosen = None if self._index is None else self._regions[self._index].segment_id
        views.open_in_segment_editor(drawing.segmentation, chosen or OPACITY_SEGMENTS[0].id)

    def _paint_lobes(self) -> None:
        drawing = measuring.result_of(self._session.volume)
        views.show_only(drawing.volume, Role.RESULT)
        self._session.settings["showLobes"] = True
        drawing.lobes.SetDisplayVisibility(True)
        views.open_in_segment_editor(drawing.lobes, LOBE_SEGMENTS[0].id)

    def _recompute(self) -> Steps[None]:
        offer_torch_for_gpu(self._session)
        settings = self._session.settings
        options = {"model": settings["model"] or None, "device": settings["device"], "lobes": settings["lobes"]}
        return _measure(self._session, measuring.result_of(self._session.volume), options, Told())


def save_corrections(session: Session, drawing: Drawing) -> Steps[None]:
    if reviewing.unsaved_masks(drawing):
        yield from _measure(session, drawing, {}, Told())


def undo_step(session: Session) -> Steps[None]:
    """Of the stored case on screen. Painting is saved first, so that it is that which is undone, and is not lost."""
    drawing = measuring.result_of(session.volume)
    yield from save_corrections(session, drawing)
    saved = yield from reviewing.undo(drawing.volume)
    session.say(f"The last step is undone, and {saved.address.name} is {saved.row['review']}.")
    note_saved(session, saved)


def _measure(session: Session, drawing: Drawing, options: Keywords, told: Told) -> Steps[None]:
    warnings = measuring.warnings_of_edits(drawing) if reviewing.address_of(drawing) else []
    if saved := (yield from correcting.measure(drawing, options, told)):
        session.say_also(f"The corrections to {saved.address.name} are saved.", *warnings)
        note_saved(session, saved)


def _contents(drawing: Drawing) -> object:
    return drawing.state(), drawing.record["findings"]
