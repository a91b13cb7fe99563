"""Jobs spread over a Dask cluster. Each of its threads drives a worker, so that no case can kill Dask's own."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from distributed import Client, KilledWorker, as_completed

from CovidScreenLib.cohort.running.jobs import Job, Outcome, Outcomes
from CovidScreenLib.cohort.running.pool import Pool
from CovidScreenLib.core.notices import Private, Refusal

CONNECT_SECONDS = 10
FIRST_WORKER_SECONDS = 120

_pools: dict[str, Pool] = {}
"""On a Dask worker, by batch. A closed one stays, as its cancelled jobs may still arrive."""


def run_on_cluster(jobs: list[Job], scheduler: str) -> Outcomes:
    batch = uuid.uuid4().hex
    with _connected(scheduler) as client:
        keys = [f"covidscreen-{batch}-{number}" for number in range(len(jobs))]
        pending = dict(zip(client.map(_run, jobs, key=keys, batch=batch), jobs, strict=True))
        try:
            for future in as_completed(list(pending), loop=client.loop):
                try:
                    outcome = future.result()
                except KilledWorker:
                    outcome = Outcome("The Dask worker died during this case, perhaps for lack of memory.")
                except Refusal:
                    raise
                except Exception as error:
                    sentence = "The Dask cluster failed: {error}. Its workers need this version of CovidScreen."
                    raise Refusal("cluster_failed", sentence, error=Private(repr(error))) from error
                yield pending.pop(future), outcome
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.cancel(list(pending))
                    client.run(_stop, batch, on_error="ignore")


@contextmanager
def _connected(address: str) -> Iterator[Client]:
    with ExitStack() as stack:
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise Refusal("no_scheduler", "No Dask scheduler answers at {address}.", address=address) from error
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
        except TimeoutError as error:
            raise Refusal("no_workers", "The Dask scheduler at {address} has no workers.", address=address) from error
        yield client


def _run(job: Job, batch: str) -> Outcome:
    return _pool_of(batch).run(job)


def _stop(batch: str) -> None:
    _pool_of(batch).close()


def _pool_of(batch: str) -> Pool:
    return _pools.setdefault(batch, Pool(threads_each=1))
