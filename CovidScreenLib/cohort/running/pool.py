"""Jobs run in child processes, so that a case that crashes or exhausts memory takes nothing else with it.

They are loky's, as the standard pool would run the caller's script again in each, and cannot end one that is busy.
"""

import re
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from multiprocessing import Pipe, current_process
from pathlib import Path

from loky import BrokenProcessPool, ProcessPoolExecutor
from loky.backend.context import LokyContext

from CovidScreenLib.cohort.running import worker
from CovidScreenLib.cohort.running.jobs import Job, Outcome, Outcomes
from CovidScreenLib.core.files import writing_to
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.threads import usable_cores

ATTEMPTS = 2
"""A worker may be killed from outside, so only a case that ends two of them is to blame."""
IDLE_SECONDS = 300
"""On a shared cluster nobody stops the workers of a batch that was killed."""
_ENVIRONMENT = {
    # loky replaces a worker that has grown by so many bytes, and warns. A large scan or a GPU exceeds its default.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",
    "PYTHONFAULTHANDLER": "",  # A crash is told in its case's row, and not as a traceback.
    "PYTHONSAFEPATH": "1",  # A user's signal.py in the working folder is not the standard library's.
}
THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")


def run_side_by_side(jobs: list[Job], workers: int) -> Outcomes:
    workers = min(workers, len(jobs))
    with ThreadPoolExecutor(workers) as threads, closing(Pool(usable_cores(shared_by=workers))) as pool:
        started = {threads.submit(pool.run, job): job for job in jobs}
        for future in as_completed(started):
            yield started[future], future.result()


def run_in_turn(jobs: list[Job], progress: Progress) -> Outcomes:
    with closing(Pool(usable_cores())) as pool:
        for done, job in enumerate(jobs):

            def show(fraction: float, step: str, done: int = done, name: str = job.name) -> None:
                progress((done + fraction) / len(jobs), f"Case {done + 1} of {len(jobs)}, {name}: {step}")

            show(0, "Starting")
            yield job, pool.run(job, show)


class Pool:
    """A worker for each thread that calls `run`. It starts with its first job, and keeps its models for the next."""

    def __init__(self, threads_each: int) -> None:
        self._threads_each = threads_each
        self._workers: dict[int, _Worker] = {}
        self._closed = False
        self._lock = threading.Lock()

    def run(self, job: Job, progress: Progress = silent) -> Outcome:
        for _ in range(ATTEMPTS):
            own = self._own_worker()
            try:
                return own.run(job, progress)
            except BrokenProcessPool as error:
                ending = _ending(error)
            own.close()
            with self._lock:
                self._workers.pop(threading.get_ident(), None)
            if not own.has_started:
                raise Refusal("worker_not_started", "A worker process could not start ({ending}).", ending=ending)
        cause = "The scan may be damaged or too large for memory."
        return Outcome(f"The analysis of this case killed its worker ({ending}). {cause}", is_the_scans=True)

    def close(self) -> None:
        """End the workers for good, even in the middle of a job."""
        with self._lock:
            self._closed = True
            while self._workers:
                self._workers.popitem()[1].close()

    def _own_worker(self) -> "_Worker":
        with self._lock:
            if self._closed:
                raise Refusal("stopped", "The batch was stopped.")
            if threading.get_ident() not in self._workers:
                self._workers[threading.get_ident()] = _Worker(self._threads_each)
            return self._workers[threading.get_ident()]


class _Worker:
    """An executor of one process, since a death fails every job that its executor holds."""

    def __init__(self, threads: int) -> None:
        # Python allows no children to a daemon, as Dask's workers are, lest they be orphaned. Ours end with it.
        current_process().daemon = False
        self.has_started = False
        self._ours, self._theirs = Pipe()
        # A worker that is killed cannot remove a scan that it has unzipped, so it unzips in a folder that we remove.
        with writing_to(Path(tempfile.gettempdir())):
            self._temporary = tempfile.TemporaryDirectory(prefix="covidscreen-", ignore_cleanup_errors=True)
        environment = _ENVIRONMENT | dict.fromkeys(THREAD_LIMITS, str(threads))
        self._executor = ProcessPoolExecutor(
            1,
            timeout=IDLE_SECONDS,
            context=LokyContext(),  # Once scikit-learn is imported, the default is that of joblib's own copy of loky.
            initializer=worker.start,
            initargs=(self._theirs, self._temporary.name),
            env=environment,
        )

    def run(self, job: Job, progress: Progress) -> Outcome:
        future = self._executor.submit(worker.run, job)
        future.add_done_callback(lambda _: self._theirs.send(None))
        while report := self._ours.recv():
            self.has_started = True
            progress(*report)
        return future.result()

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)
        self._temporary.cleanup()


def _ending(error: BrokenProcessPool) -> str:
    """loky gives a process's status only in its message, as {SIGKILL(-9)}, and not on Windows."""
    found = re.search(r"\((-?\d+)\)}", str(error))
    if found is None:
        return "it ended abruptly"
    status = int(found[1])
    return f"exit status {status}" if status >= 0 else signal.strsignal(-status) or f"signal {-status}"
