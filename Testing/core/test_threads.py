import os
import threading

import numpy as np  # noqa: F401 - it loads the BLAS
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from CovidScreenLib.core import threads as cores


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(4), raising=False)


def test_work_side_by_side_is_at_once_and_comes_back_in_order(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    pair = threading.Barrier(2, timeout=60)

    def work(number):
        pair.wait()
        return -number

    assert list(cores.side_by_side(work, range(4))) == [0, -1, -2, -3]


def test_the_callers_blas_gets_its_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        with cores.one_blas_thread():
            assert threads() == {1}
        assert threads() == {2}
