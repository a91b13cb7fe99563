"""What runs in a batch's child process."""

import gc
import os
import shutil
import signal
import tempfile
import threading
from multiprocessing.connection import Connection

from CovidScreenLib.cohort.running.jobs import Job, Outcome

_batch: Connection
"""Takes progress. Nothing comes back but its end, when the batch's process ends."""


def start(batch: Connection, temporary_folder: str) -> None:
    global _batch
    _batch, tempfile.tempdir = batch, temporary_folder
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the batch stops its workers itself.
    threading.Thread(target=_end_with_the_batch, args=(temporary_folder,), daemon=True).start()


def run(job: Job) -> Outcome:
    from CovidScreenLib.cohort.running.analysing import run_case  # Here, so that the batch's own process is spared it.

    _report(0, "Starting")
    outcome = run_case(job, _report)
    gc.collect()  # A report's pictures lie in reference cycles, and would pile up over many cases.
    return outcome


def _report(fraction: float, step: str) -> None:
    _batch.send((float(fraction), step))


def _end_with_the_batch(temporary_folder: str) -> None:
    try:
        _batch.recv()
    finally:
        shutil.rmtree(temporary_folder, ignore_errors=True)
        os._exit(0)  # An orphan must not write under the feet of the next batch.
