"""The person at the screen, in the harness or the desktop application: what dialogs told them, and what they answer."""

import html
import re
from dataclasses import dataclass, field
from types import SimpleNamespace

import slicer


@dataclass
class User:
    errors: list = field(default_factory=list)
    questions: list = field(default_factory=list)
    answers: list = field(default_factory=list)
    """One for each question or file dialog to come. A dialog that no answer awaits fails the test."""

    def take_over_dialogs(self, qt):
        slicer.util.errorDisplay = self.see_error
        slicer.util.confirmOkCancelDisplay = slicer.util.confirmYesNoDisplay = self.answer
        slicer.util.openSaveDataDialog = lambda: self.answer("Save the scene")
        qt.QFileDialog = SimpleNamespace(getOpenFileName=self.choose_path, getExistingDirectory=self.choose_path)

    def see_error(self, text, windowTitle=None, detailedText=None):
        self.errors.append(_as_drawn(text))

    def answer(self, text, windowTitle=None, detailedText=None):
        if slicer.app.testingEnabled():
            return False  # As Slicer 5.12 does, though its documentation says True.
        self.questions.append(_as_drawn(text))
        return self.answers.pop(0)

    def choose_path(self, parent, caption, folder="", name_filter=""):
        return str(self.answer(caption))


def _as_drawn(text):
    """A message box takes tags for markup."""
    return html.unescape(re.sub(r"<[^>]*>", "", text))
