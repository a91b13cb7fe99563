"""The child process of a batch: a line of JSON in for each job, and lines of progress and outcome out."""

import gc
import json
import os
import queue
import signal
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from CovidScreenLib.api import Result, analyze
from CovidScreenLib.atomic import replacing
from CovidScreenLib.cohort.contact_sheet import preview
from CovidScreenLib.cohort.jobs import Job
from CovidScreenLib.cohort.records import Record, preview_path, result_digest, write_record
from CovidScreenLib.errors import Refusal
from CovidScreenLib.progress import Progress

IDLE_SECONDS = 300
"""On a shared cluster nobody stops the workers of a batch that was killed."""


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the batch stops its workers itself.
    requests, replies = _private_pipes()
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, jobs), daemon=True).start()

    def reply(**message: Any) -> None:
        print(json.dumps(message), file=replies, flush=True)

    reply(ready=True)
    with suppress(queue.Empty, BrokenPipeError):
        while job := jobs.get(timeout=IDLE_SECONDS):
            try:
                reply(refusal=_run(job, lambda fraction, step: reply(progress=[float(fraction), step])))
            except Refusal as refusal:
                reply(failure=str(refusal))
            gc.collect()  # A report's pictures lie in reference cycles, and would pile up over many cases.


def _run(job: Job, progress: Progress) -> str | None:
    """The case's refusal is returned. A refusal that is raised is the output folder's, and ends the batch."""
    try:
        result = analyze(job.scan, progress=progress, **job.options | {"model": tuple(job.options["model"])})
    except Exception as error:
        return _reason(error)
    try:
        _save(job, result)
    except Exception as error:
        if isinstance(error, Refusal) and isinstance(error.__cause__, OSError):
            raise
        return _reason(error)
    return None


def _save(job: Job, result: Result) -> None:
    out = Path(job.out)
    record = Record(job.input, job.fingerprint, pictured=result.involvement_percent["total"])
    with replacing(preview_path(out, job.name)) as scratch:
        scratch.write_bytes(preview(result))
    write_record(out, job.name, replace(record, outdated_result=result_digest(out / job.name)))
    result.save(out / job.name, **job.outputs)
    write_record(out, job.name, record)


def _reason(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory to analyse this case."
    return str(error) if isinstance(error, Refusal) else f"The analysis failed unexpectedly: {error!r}."


def _private_pipes() -> tuple[TextIO, TextIO]:
    """Take standard input and output for the batch alone, so that nothing a library prints is mistaken for a reply."""
    pipes = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    return pipes


def _listen(requests: TextIO, jobs: queue.SimpleQueue[Job]) -> None:
    try:
        for line in requests:
            jobs.put(Job(**json.loads(line)))
    finally:
        os._exit(0)  # The batch is gone, and an orphan must not write under the feet of the next one.


if __name__ == "__main__":
    serve()
