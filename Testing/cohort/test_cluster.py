import json
import socket
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest
from distributed import Client

from CovidScreenLib import Refusal
from CovidScreenLib.cohort import cluster
from Testing.cohort.batches import run


def listening():
    connections = psutil.Process().net_connections()
    return {connection.laddr for connection in connections if connection.status == psutil.CONN_LISTEN}


def test_a_local_cluster_gives_one_workers_rows_and_listens_on_loopback_only(tmp_path, add_scan, worker_starts):
    for number in range(4):
        add_scan(f"{number}.nii.gz", ["right", "left"][number % 2])
    before, addresses = listening(), set()
    rows, _ = run(tmp_path, workers=2, progress=lambda fraction, step: addresses.update(listening() - before))
    assert {address.ip for address in addresses} == {"127.0.0.1"}
    assert len(worker_starts()) == 2
    assert not any(psutil.pid_exists(pid) for pid, _ in worker_starts())
    assert rows == run(tmp_path, out="alone")[0]


@pytest.fixture
def scheduler(tmp_path, worker_starts):
    """A real scheduler and two workers, each a process of its own."""
    file = tmp_path / "scheduler.json"
    common = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", f"--scheduler-file={file}"]
    worker = ["worker", "--nthreads=1", "--no-nanny", f"--local-directory={tmp_path}"]
    with ExitStack() as stack:
        for role in (["scheduler", "--port=0"], worker, worker):
            process = subprocess.Popen([sys.executable, "-m", "dask", *role, *common], stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
        with Client(scheduler_file=str(file), timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield json.loads(file.read_text())["address"]


def test_an_existing_cluster_survives_a_case_that_kills_its_worker(tmp_path, add_scan, worker_starts, scheduler):
    for name in ("a", "b", "killer", "x", "y"):
        add_scan(f"{name}.nii.gz")
    parents = set()

    def note_parents(fraction, step):
        parents.update(psutil.Process(pid).ppid() for pid, _ in worker_starts() if psutil.pid_exists(pid))

    rows, _ = run(tmp_path, scheduler=scheduler, progress=note_parents)
    assert [row["grade"] for row in rows.values()] == ["MiNCP", "MiNCP", None, "MiNCP", "MiNCP"]
    assert "killed its worker" in rows["killer"]["reason"]
    assert parents
    assert psutil.Process().pid not in parents
    assert all(threads == 1 and not psutil.pid_exists(pid) for pid, threads in worker_starts())


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, add_scan, monkeypatch):
    add_scan("a.nii.gz")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(Refusal, match="No Dask scheduler answers"):
            run(tmp_path, scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
