"""Stored results, opened one after another to be accepted, rejected or corrected."""

import qt
import slicer

from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.gui.actions import measuring, reviewing
from CovidScreenLib.gui.panel.case_list import CaseList, ReviewTable, note_saved, summary_of
from CovidScreenLib.gui.panel.correcting import save_corrections, undo_step
from CovidScreenLib.gui.panel.report import ReportSection
from CovidScreenLib.gui.panel.session import Key, Session, confirm, say
from CovidScreenLib.gui.panel.start import SCAN_FILES
from CovidScreenLib.gui.protocol.contents import Mark, Row
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.tasks import Steps


class ReviewSection:
    def __init__(self, session: Session, report: ReportSection) -> None:
        self._session, self._report, ui = session, report, session.ui
        self._table = ReviewTable(ui.reviewTable)
        self._note_is_of: object = None
        ui.reviewBox.visible = False
        ui.noteEdit.connect("returnPressed()", lambda: ui.noteEdit.clearFocus())  # So that the keys work again.
        ui.reviewTable.connect("cellActivated(int,int)", lambda row: session.run(self._open(self._table.rows[row])))
        session.on_click_run(ui.openResultsButton, self._open_results)
        session.on_click_run(ui.locateScansButton, self._locate_scans)
        session.on_click_run(ui.previousCaseButton, lambda: self._step(-1), key=Key.PREVIOUS_CASE)
        session.on_click_run(ui.nextCaseButton, lambda: self._step(1), key=Key.NEXT_CASE)
        session.on_click_run(ui.acceptButton, lambda: self._decide(Mark.ACCEPT), key=Key.ACCEPT)
        session.on_click_run(ui.rejectButton, lambda: self._decide(Mark.REJECT), key=Key.REJECT)
        session.on_click_run(ui.undoStepButton, lambda: undo_step(session))
        session.on_click_run(ui.updateTablesButton, self._update_tables)

    @property
    def _listed(self) -> CaseList:
        return CaseList(self._session.settings)

    def enter(self) -> None:
        """The reader may be back from the Segment Editor."""
        drawing = Drawing.of(self._session.volume)
        if drawing and reviewing.unsaved_masks(drawing):
            self._session.run(save_corrections(self._session, drawing))

    def refresh(self) -> None:
        session, ui, listed = self._session, self._session.ui, self._listed
        row = listed.row_of(reviewing.address_of(Drawing.of(session.volume)))
        self._table.show(listed.rows, row)
        say(ui.reviewLabel, summary_of(listed))
        ui.openResultsButton.enabled = session.idle
        ui.locateScansButton.visible, ui.locateScansButton.enabled = bool(listed.cases), session.idle
        ui.reviewBox.visible = row is not None
        for button in (ui.acceptButton, ui.rejectButton):
            button.enabled = session.idle and row is not None
        ui.undoStepButton.enabled = session.idle and row is not None and row.get("can_undo", False)
        ui.updateTablesButton.visible, ui.updateTablesButton.enabled = bool(listed.batch), session.idle
        ui.previousCaseButton.enabled = session.idle and row is not None and listed.neighbour(-1) is not None
        ui.nextCaseButton.enabled = session.idle and row is not None and listed.neighbour(1) is not None
        if row:
            self._show_case(listed, row)

    def _show_case(self, listed: CaseList, row: Row) -> None:
        ui, place = self._session.ui, f"Case {listed.cases.index(row) + 1} of {len(listed.cases)}"
        state = " by ".join(filter(None, (row.get("review", "unreviewed"), row.get("reader"))))
        say(ui.caseLabel, f"{place}: {row['case']} ({state})")
        say(ui.uncertaintyLabel, (row["grade"] and row["reason"]) or "")  # Why there is no grade stands above.
        if (subject := (listed.folder, row["case"], row.get("note"))) != self._note_is_of:
            self._note_is_of, ui.noteEdit.text = subject, row.get("note", "")

    def _open_results(self) -> Steps[None]:
        caption = "Open a batch's output, one result, or an agreement"
        if folder := qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), caption, self._listed.folder):
            yield from self._start(folder, None)

    def _locate_scans(self) -> Steps[None]:
        if scans := _ask_for_scans(bool(self._listed.batch)):
            yield from self._start(self._listed.folder, scans)

    def _update_tables(self) -> Steps[None]:
        if (batch := self._listed.batch) and (yield from save_open_cases(self._session)):
            yield from reviewing.update_tables(batch)
            self._session.say("The cohort's tables and PDFs are up to date.")

    def _start(self, folder: str, scans: str | None) -> Steps[None]:
        if not (yield from save_open_cases(self._session)):
            return
        listing = yield from reviewing.list_cases(folder, scans)
        if listing.rows and listing.scans is None and not scans:
            if scans := _ask_for_scans(bool(listing.batch)):
                yield from self._start(folder, scans)
            return
        options = self._listed.options if listing.folder == self._listed.folder else {}
        CaseList.start(self._session.settings, listing, options)
        yield from self._step(1)

    def _step(self, step: int) -> Steps[None]:
        if row := self._listed.neighbour(step):
            yield from self._open(row)

    def _open(self, row: Row) -> Steps[None]:
        """In place of the case before, so that a long review takes no more memory than a short one."""
        session, listed = self._session, self._listed
        if row["status"] == "refused":
            raise Refusal("case_refused", "{case} was refused. {why}", case=Private(row["case"]), why=row["reason"])
        yield from self._report.sign_what_is_typed()
        if not (yield from save_open_cases(session)):
            return
        drawing, row = yield from reviewing.open_case(listed.folder, listed.scans, row["case"], listed.options)
        listed.note_opened(row)
        ui = session.ui
        session.turn_to(ui.correctPage if session.shows(ui.correctPage) else ui.resultPage)
        for former, address in reviewing.open_cases().items():
            if former != drawing and address.folder == listed.folder and not reviewing.close_case(former):
                session.say_also(f"{address.name} stays in the scene: it holds work that its folder cannot keep.")

    def _mark(self, mark: Mark) -> Steps[None]:
        session, drawing = self._session, measuring.result_of(self._session.volume)
        note = session.ui.noteEdit.text
        session.ui.noteEdit.clearFocus()
        yield from save_corrections(session, drawing)
        yield from self._report.sign_what_is_typed()
        saved = yield from reviewing.mark(drawing.volume, mark, note)
        session.say(f"{saved.address.name} is {saved.row['review']}.")
        note_saved(session, saved)

    def _decide(self, mark: Mark) -> Steps[None]:
        yield from self._mark(mark)
        if row := self._listed.next_waiting():
            yield from self._open(row)
        else:
            self._session.say_also("No case is waiting.")


def save_open_cases(session: Session) -> Steps[bool]:
    """Whether to go on. A case that cannot be saved must neither be lost nor hold up the review."""
    for drawing, address in reviewing.open_cases().items():
        try:
            yield from save_corrections(session, drawing)
        except Refusal as refusal:
            trouble = f"Your corrections to {address.name} cannot be saved. {refusal}"
            if not confirm(f"{trouble}\n\nKeep them in the scene only, from where they can be exported, and go on?"):
                return False
            reviewing.release(drawing)
    return True


def _ask_for_scans(is_batch: bool) -> str:
    window = slicer.util.mainWindow()
    if is_batch:
        return qt.QFileDialog.getExistingDirectory(window, "Choose the folder of scans that the batch analyzed")
    return qt.QFileDialog.getOpenFileName(window, "Choose this result's CT, or one of its DICOM files", "", SCAN_FILES)
