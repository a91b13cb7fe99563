"""What the panel's parts share: the widgets, the settings, the keys, the dialogs and the one running task.

In a dialog or a label, a name from the user stays plain text.
"""

import html
import logging
import re
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

import qt
import slicer

from CovidScreenLib.core.notices import Audience, Refusal
from CovidScreenLib.gui.panel.settings import Settings
from CovidScreenLib.gui.scene import patient
from CovidScreenLib.gui.scene.belongings import Node
from CovidScreenLib.gui.tasks import Steps, Task

LONGEST_WORD = 24
"""Qt breaks no word, so a UID or a path would make the panel wider than its frame, which cuts off every line."""


class Key(StrEnum):
    """Slicer's views take B, F, G, R, S, T and V, and its Segment Editor A, I, Q, W, X, Y, Z, digits and space."""

    OVERLAY = "H"
    NEXT_OPACITY = "O"
    PREVIOUS_OPACITY = "Shift+O"
    DELETE_OPACITY = "D"
    NEXT_CASE = "N"
    PREVIOUS_CASE = "P"
    ACCEPT = "K"
    REJECT = "U"


class Keys:
    """Qt gives a letter to a field that is being typed in, and then not to a shortcut."""

    def __init__(self, form: Any) -> None:
        self._window = slicer.util.mainWindow() or form  # The panel may float, or be hidden to enlarge the views.
        self._shortcuts: list[Any] = []

    def bind(self, key: Key, handler: Callable[[], object]) -> None:
        shortcut = qt.QShortcut(self._window)
        shortcut.setKey(qt.QKeySequence(key.value))
        shortcut.autoRepeat = False  # A key that is held down must not accept one case after another.
        shortcut.enabled = False
        shortcut.connect("activated()", lambda: None if _is_in_a_table() else handler())
        self._shortcuts.append(shortcut)

    def enable(self, enabled: bool) -> None:
        for shortcut in self._shortcuts:
            shortcut.enabled = enabled

    def remove(self) -> None:
        self.enable(False)
        while self._shortcuts:
            self._shortcuts.pop().deleteLater()


def _is_in_a_table() -> bool:
    """A letter starts to edit a cell of Slicer's tables, which Qt does not count as typing."""
    focus = qt.QApplication.focusWidget()
    return focus is not None and focus.inherits("qMRMLTableView")


class Session:
    def __init__(self, ui: Any, settings: Settings, refresh: Callable[[], None]) -> None:
        self.ui, self.settings, self.refresh = ui, settings, refresh
        self.keys = Keys(ui.CovidScreen)
        self._task: Task | None = None
        self.say("")
        ui.progressBox.visible = False
        self.on_click(ui.cancelButton, self.cancel)

    @property
    def volume(self) -> Node | None:
        return patient.on_screen()

    @property
    def idle(self) -> bool:
        return self._task is None

    def on_click(self, button: Any, handler: Callable[[], object], key: Key | None = None) -> None:
        """The key does nothing while its button is disabled."""
        button.connect("clicked()", _guarded(handler))
        if key:
            self.on_key(key, lambda: button.click())

    def on_click_run(self, button: Any, steps: Callable[[], Steps[Any]], key: Key | None = None) -> None:
        self.on_click(button, lambda: self.run(steps()), key)

    def on_key(self, key: Key, handler: Callable[[], object]) -> None:
        self.keys.bind(key, _guarded(handler))

    def run(self, steps: Steps[Any]) -> None:
        if not self.idle:
            return
        box, bar = self.ui.progressBox, self.ui.progressBar

        def show_progress(share: float, step: str) -> None:
            bar.value = round(100 * share)
            bar.format = step.replace("%", "%\N{ZERO WIDTH SPACE}")  # Qt would fill in a %p in a case's name.

        def end() -> None:
            self._task, box.visible, self._status_is_of = None, False, self.volume
            if task.cancelled:
                self.say("Cancelled.")
            self.refresh()
            if task.error:
                show_error(task.error)

        self._task = task = Task(steps, show_progress, end)
        self.say("")
        show_progress(0, "Starting")
        box.visible = True
        self.refresh()
        task.start()

    def turn_to(self, page: Any) -> None:
        """One of the Case tab's pages."""
        self.ui.tabs.setCurrentWidget(self.ui.casePage)
        self.ui.caseTabs.setCurrentWidget(page)

    def shows(self, page: Any) -> bool:
        return self.ui.tabs.currentWidget() == self.ui.casePage and self.ui.caseTabs.currentWidget() == page

    def forget_another_s_status(self) -> None:
        if self.idle and self._status_is_of is not self.volume:
            self.say("")

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def say(self, status: str) -> None:
        self._status, self._status_is_of = status, self.volume
        say(self.ui.statusLabel, status)

    def say_also(self, *sentences: str) -> None:
        self.say(" ".join(filter(None, (self._status, *sentences))))


def _guarded(handler: Callable[[], object]) -> Callable[[], None]:
    def guarded() -> None:
        try:
            handler()
        except Exception as error:
            show_error(error)

    return guarded


def show_error(error: Exception) -> None:
    if isinstance(error, Refusal):
        sentence = error.notice.worded(Audience.PANEL)
    else:
        logging.error("CovidScreen failed", exc_info=error)
        sentence = f"CovidScreen failed unexpectedly ({error!r}). Slicer's error log has the details."
    slicer.util.errorDisplay(as_plain_markup(sentence))


def confirm(question: str) -> bool:
    return slicer.util.confirmOkCancelDisplay(as_plain_markup(question))


def say(label: Any, text: str) -> None:
    """A label with nothing to say takes no room."""
    label.text = re.sub(rf"\S{{{LONGEST_WORD}}}(?=\S)", "\\g<0>\N{ZERO WIDTH SPACE}", text)
    label.visible = bool(text)


def show_rich_text(label: Any, markup: str) -> None:
    label.text = markup
    label.visible = bool(markup)


def legend(segmentation: Node, remarks: Mapping[str, str] | None = None) -> str:
    """Rich text, with the names and colours that the segments have now. With `remarks` by ID, only those segments."""
    segments, entries = segmentation.GetSegmentation(), []
    for id_ in filter(segments.GetSegment, remarks or segments.GetSegmentIDs()):
        segment = segments.GetSegment(id_)
        colour = bytes(round(255 * part) for part in segment.GetColor()).hex()
        words = html.escape(
            segment.GetName()[:LONGEST_WORD] + (f": {remarks[id_]}" if remarks and remarks[id_] else "")
        )
        entries.append(f'<nobr><font color="#{colour}">&#9632;</font> {words}&nbsp;</nobr>')
    return ("<br>" if remarks and any(remarks.values()) else " ").join(entries)


def as_plain_markup(text: str) -> str:
    """A message box or a tool tip would take tags in a file's name for markup."""
    return f'<p style="white-space: pre-wrap">{html.escape(text, quote=False)}</p>'
