"""The panel's keys. Qt gives a letter to a field that is being typed in, and then not to a shortcut."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any

import qt
import slicer

from CovidScreenLib.gui.panel.messages import say, show_error
from CovidScreenLib.gui.panel.settings import Settings
from CovidScreenLib.gui.scene.belongings import Node
from CovidScreenLib.gui.tasks import Steps, Task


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


PROGRESS_ROWS = ("main", "batch", "fineTuning")


class Session:
    def __init__(self, ui: Any, settings: Settings, refresh: Callable[[], None]) -> None:
        self.ui, self.settings, self.refresh = ui, settings, refresh
        self.keys = Keys(ui.CovidScreen)
        self._task: Task | None = None
        self.say("")
        for row in PROGRESS_ROWS:
            getattr(ui, f"{row}Progress").visible = False
            self.on_click(getattr(ui, f"{row}CancelButton"), self.cancel)

    @property
    def volume(self) -> Node | None:
        return self.settings["volume"]

    @property
    def idle(self) -> bool:
        return self._task is None

    def on_click(self, button: Any, handler: Callable[[], object], key: Key | None = None) -> None:
        """The key does nothing while its button is disabled."""
        button.connect("clicked()", _guarded(handler))
        if key:
            self.on_key(key, lambda: button.click())

    def on_click_run(
        self, button: Any, steps: Callable[[], Steps[Any]], row: str = "main", key: Key | None = None
    ) -> None:
        self.on_click(button, lambda: self.run(steps(), row), key)

    def on_key(self, key: Key, handler: Callable[[], object]) -> None:
        self.keys.bind(key, _guarded(handler))

    def run(self, steps: Steps[Any], row: str = "main") -> None:
        if not self.idle:
            return
        box, bar = getattr(self.ui, f"{row}Progress"), getattr(self.ui, f"{row}ProgressBar")

        def show_progress(share: float, step: str) -> None:
            bar.value = round(100 * share)
            bar.format = step.replace("%", "%\N{ZERO WIDTH SPACE}")  # Qt would fill in a %p in a case's name.

        def end() -> None:
            self._task, box.visible = None, False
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

    def turn_to(self, volume: Node) -> None:
        """At once, since the panel's turning to another CT would undo what a task says or shows next."""
        self.settings["volume"] = volume
        self.refresh()

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def say(self, status: str) -> None:
        self._status = status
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
