"""Slicer's end of the child process."""

import logging
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer

import CovidScreenLib
from CovidScreenLib.core.files import replacing
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.gui.protocol.mailbox import MESSAGE_PREFIX, JobOrder, Mailbox, Progressed, Refused, Reply, Request

IDLE_MINUTES = 20
"""The child then gives back its memory, and the GPU's."""

Listener = Callable[[Reply], None]


class ChildProcess:
    """Started by the first job, and kept for the next."""

    def __init__(self) -> None:
        self._mailbox: Mailbox | None = None
        self._listener: Listener | None = None
        self._jobs_sent = 0

    @property
    def busy(self) -> bool:
        return self._listener is not None

    def send(self, request: Request[Any], listener: Listener) -> None:
        if self.busy:
            raise Refusal("busy", "CovidScreen is still busy. Wait for it to finish, or cancel it.")
        mailbox = self._mailbox or self._start()
        with replacing(mailbox.order) as scratch:
            scratch.write_text(mailbox.pack(JobOrder(request, str(Path.cwd()))), "ascii")
        self._listener = listener
        self._jobs_sent += 1

    def stop(self) -> None:
        """End the process, whatever it is doing. Its listener hears no more."""
        if self._mailbox:
            shutil.rmtree(self._mailbox.folder, ignore_errors=True)
        self._mailbox = self._listener = None

    def _start(self) -> Mailbox:
        python = shutil.which("PythonSlicer")
        if python is None:
            raise Refusal("no_python", "Slicer's own Python, PythonSlicer, cannot be found. Install Slicer again.")
        mailbox = Mailbox(Path(tempfile.mkdtemp(prefix="CovidScreen-", dir=slicer.app.temporaryPath)))
        mailbox.stay_alive.touch()
        slicer.util.launchConsoleProcess(
            [python, "-m", "CovidScreenLib.gui.jobs", str(mailbox.folder)],
            useStartupEnvironment=False,
            cwd=str(Path(CovidScreenLib.__file__).parents[1]),
            blocking=False,
            logCallback=lambda line: self._soon(self._on_line, mailbox, line) if line else None,
            completedCallback=lambda status: self._on_process_gone(mailbox, status),
        )
        self._mailbox = mailbox
        return mailbox

    def _soon(self, handler: Callable[[Mailbox, Any], None], mailbox: Mailbox, value: Any) -> None:
        # Slicer reads no more output while one of its callbacks shows a dialog, and none ever again if one raises.
        qt.QTimer.singleShot(0, lambda: handler(mailbox, value) if mailbox is self._mailbox else None)

    def _on_line(self, mailbox: Mailbox, line: str) -> None:
        listener = self._listener
        if listener is None or not line.startswith(MESSAGE_PREFIX):
            logging.info("CovidScreen: %s", line)
            return
        try:
            reply: Reply = mailbox.unpack(line.removeprefix(MESSAGE_PREFIX))
        except (OSError, ValueError, MemoryError) as error:
            reply = Refused("failed", f"The result could not be handed to Slicer ({error!r}).")
            self.stop()
        if not isinstance(reply, Progressed):
            self._listener = None
            self._stop_when_idle()
        listener(reply)

    def _on_process_gone(self, mailbox: Mailbox, status: int) -> None:
        if mailbox is self._mailbox:
            self._soon(self._on_exit, mailbox, status)
        else:  # It was stopped. Windows kept the files that it had open, which may be a scan's.
            shutil.rmtree(mailbox.folder, ignore_errors=True)

    def _on_exit(self, mailbox: Mailbox, status: int) -> None:
        listener = self._listener
        self.stop()
        if listener:
            listener(
                Refused("stopped", f"The work stopped unexpectedly (status {status}), perhaps for lack of memory.")
            )

    def _stop_when_idle(self) -> None:
        jobs_sent = self._jobs_sent
        qt.QTimer.singleShot(IDLE_MINUTES * 60_000, lambda: self.stop() if self._jobs_sent == jobs_sent else None)


CHILD = ChildProcess()
"""The panel and the console share one."""
