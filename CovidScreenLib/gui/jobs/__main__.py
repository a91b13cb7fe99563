"""Answers the orders that arrive in a mailbox, one after another, so that only the first pays for the imports."""

import contextlib
import os
import shutil
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from CovidScreenLib.core.notices import Audience, Refusal
from CovidScreenLib.core.progress import Progress
from CovidScreenLib.gui.protocol.mailbox import MESSAGE_PREFIX, Answered, JobOrder, Mailbox, Progressed, Refused, Reply

ORDER_POLL_SECONDS = 0.03
HEARTBEAT_SECONDS = 0.25
PROGRESS_SECONDS = 0.1
"""Slicer reads our output no more often, and draws its whole window again for each move of the bar."""
_printing = threading.Lock()


def _print(line: str) -> None:
    with _printing:
        print(f"\n{line}", flush=True)


def _exit_when_unwanted(mailbox: Mailbox) -> None:
    """Printing fails once Slicer has gone, even if it crashed."""
    with contextlib.suppress(OSError):
        while mailbox.stay_alive.exists():
            _print("")
            time.sleep(HEARTBEAT_SECONDS)
    shutil.rmtree(mailbox.folder, ignore_errors=True)
    os._exit(0)


def _progress_to(send: Callable[[Reply], None]) -> Progress:
    last_step, due = "", 0.0

    def progress(share: float, step: str) -> None:
        nonlocal last_step, due
        if step != last_step or time.monotonic() >= due:
            last_step, due = step, time.monotonic() + PROGRESS_SECONDS
            send(Progressed(share, step))

    return progress


def _answer_order(mailbox: Mailbox, send: Callable[[Reply], None]) -> Answered:
    text = mailbox.order.read_text("ascii")
    mailbox.order.unlink()
    from CovidScreenLib.gui.jobs.dispatch import answer  # Not sooner, so that a cancel is heard while it loads.

    order: JobOrder = mailbox.unpack(text)
    os.chdir(order.working_folder)
    try:
        return Answered(answer(order.request, _progress_to(send)))
    finally:
        mailbox.discard_attachments()


def _reply_to_order(mailbox: Mailbox) -> None:
    def send(reply: Reply) -> None:
        _print(MESSAGE_PREFIX + mailbox.pack(reply))

    try:
        send(_answer_order(mailbox, send))
    except Refusal as refusal:
        send(Refused(refusal.code, refusal.notice.worded(Audience.PANEL)))
    except Exception as error:
        traceback.print_exc()
        send(Refused("failed", f"CovidScreen failed unexpectedly ({error!r}). Slicer's error log has the details."))


def main() -> None:
    mailbox = Mailbox(Path(sys.argv[1]))
    tempfile.tempdir = str(mailbox.folder)  # So that a cancelled job leaves no scan behind.
    threading.Thread(target=_exit_when_unwanted, args=(mailbox,), daemon=True).start()
    while True:
        if mailbox.order.exists():
            _reply_to_order(mailbox)
        time.sleep(ORDER_POLL_SECONDS)


if __name__ == "__main__":
    main()
