"""The Report tab: the reader's own grade, category and comment, and the export."""

from typing import Any

import qt
import slicer

from CovidScreenLib.analysis.assessment import CO_RADS, Assessment, RsnaCategory
from CovidScreenLib.core.vocabulary import Grade
from CovidScreenLib.export.wording import review_in_words
from CovidScreenLib.gui.actions import correcting, measuring, results, reviewing
from CovidScreenLib.gui.panel.case_list import note_saved
from CovidScreenLib.gui.panel.session import Session, confirm, say
from CovidScreenLib.gui.scene.drawings import Drawing
from CovidScreenLib.gui.tasks import Steps

CHOICES: dict[str, dict[Any, str]] = {
    "grade": {None: "As measured"} | {grade.value: grade.value for grade in Grade},
    "co_rads": {None: "No CO-RADS"} | {number: f"CO-RADS {number}: {words}" for number, words in CO_RADS.items()},
    "rsna": {None: "No RSNA category"} | {each.value: f"RSNA: {each.value}" for each in RsnaCategory},
}
BLANK = dict.fromkeys(CHOICES) | {"reason": "", "comment": ""}
Words = dict[str, Any]
"""The fields of an `Assessment` that the form holds."""


class ReportSection:
    def __init__(self, session: Session) -> None:
        self._session, ui = session, session.ui
        self._boxes = {"grade": ui.readersGradeComboBox, "co_rads": ui.coRadsComboBox, "rsna": ui.rsnaComboBox}
        self._fields = {"reason": ui.reasonEdit, "comment": ui.commentEdit}
        self._drawing: Drawing | None = None
        self._signed: Words = BLANK
        self._drafts: dict[Drawing, Words] = {}
        """What was typed for other patients, and not yet signed."""
        for name, box in self._boxes.items():
            box.addItems(list(CHOICES[name].values()))
        ui.readerEdit.text = reviewing.reader()
        ui.readerEdit.connect("textChanged(QString)", reviewing.set_reader)
        for field in (*self._fields.values(), ui.readerEdit):
            field.connect("returnPressed()", field.clearFocus)  # So that the keys work again.
        session.on_click_run(ui.signButton, self._sign)
        session.on_click_run(ui.exportButton, self._export)

    def refresh(self) -> None:
        session, ui, drawing = self._session, self._session.ui, Drawing.of(self._session.volume)
        ui.exportButton.enabled = ui.signButton.enabled = session.idle
        ui.exportDatabaseCheckBox.enabled = session.settings["exportDicom"]
        say(ui.signedLabel, review_in_words(drawing.findings) if drawing else "")
        assessment = (drawing and drawing.findings.assessment) or BLANK
        signed = {name: assessment[name] for name in BLANK}
        if (drawing, signed) == (self._drawing, self._signed):
            return
        if self._drawing and drawing != self._drawing and self._words != self._signed:
            self._drafts[self._drawing] = self._words
        self._drawing, self._signed = drawing, signed
        self._fill(self._drafts.pop(drawing, signed) if drawing else signed)

    def sign_what_is_typed(self) -> Steps[None]:
        """Before anything that would leave it behind."""
        if self._drawing and self._words != self._signed:
            yield from self._sign()

    @property
    def _words(self) -> Words:
        chosen = {name: list(CHOICES[name])[box.currentIndex] for name, box in self._boxes.items()}
        return chosen | {name: field.text for name, field in self._fields.items()}

    def _fill(self, words: Words) -> None:
        for name, box in self._boxes.items():
            box.currentIndex = list(CHOICES[name]).index(words[name])
        for name, field in self._fields.items():
            field.text = words[name]

    def _sign(self) -> Steps[None]:
        assessment = Assessment(reviewing.reader(), **self._words)
        saved = yield from correcting.assess(measuring.result_of(self._session.volume), assessment)
        self._session.say(f"Signed by {assessment.reader}.")
        if saved:
            note_saved(self._session, saved)

    def _export(self) -> Steps[None]:
        session, volume = self._session, self._session.volume
        yield from self.sign_what_is_typed()
        if folder := qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), "Export the result to"):
            outputs = session.settings.outputs("export")
            outputs["database"] = outputs["dicom"] and session.settings["exportDatabase"]
            session.say((yield from results.export_after_asking(volume, folder, outputs, confirm)))
