"""How many cores one analysis may use, and work spread over them."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

MOST_THREADS = 8
"""More would mostly wait for Python's lock, each holding memory of its own."""
SLICES_A_SLAB = 8
"""So few stay in a core's cache from one step to the next, and their scratch arrays reuse each other's memory."""
Item = TypeVar("Item")
Answer = TypeVar("Answer")


def usable_cores(shared_by: int = 1) -> int:
    """An equal share of the cores that this process may use, and no more than OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    share, limit = cores // shared_by, os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(share, int(limit)) if limit.isdigit() else share)


def threads() -> ThreadPoolExecutor:
    """They pay where the work is mostly in numpy, scipy, Pillow, zlib or ONNX Runtime, which let go of the lock."""
    return ThreadPoolExecutor(min(usable_cores(), MOST_THREADS))


def side_by_side(work: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
    """`map`, on `threads`."""
    if usable_cores() == 1:
        yield from map(work, items)
        return
    with threads() as pool:
        yield from pool.map(work, items)


def in_slabs(work: Callable[[slice], Answer], slices: int) -> list[Answer]:
    """For work that takes each slice of a volume by itself."""
    starts = range(0, slices, SLICES_A_SLAB)
    return list(side_by_side(work, (slice(start, min(start + SLICES_A_SLAB, slices)) for start in starts)))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For many small matrix products. BLAS's threads spin while they wait for each other, so on a machine that is busy
    with other work they made an analysis three times as costly."""
    from threadpoolctl import threadpool_limits  # Neither Slicer's own process nor a bare training host has it.

    with threadpool_limits(1, "blas"):
        yield
