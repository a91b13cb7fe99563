import json
import multiprocessing
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from distributed import Client
from joblib.externals.loky.backend.context import LokyContext as JoblibContext

from CovidScreenLib import Refusal
from CovidScreenLib.cohort.running import cluster
from CovidScreenLib.cohort.running.pool import ATTEMPTS
from Testing.cohort.batches import finished, in_workers, run, wait_until


def listening():
    connections = psutil.Process().net_connections()
    return {connection.laddr for connection in connections if connection.status == psutil.CONN_LISTEN}


def test_a_death_among_several_workers_costs_one_case_and_no_port_is_opened(tmp_path, add_scan, worker_starts):
    add_scan("a.nii.gz", "right"), add_scan("killer.nii.gz"), add_scan("z.nii.gz", "left")
    before, addresses = listening(), set()
    rows, _ = run(tmp_path, workers=2, progress=lambda fraction, step: addresses.update(listening() - before))
    assert [row["grade"] for row in rows.values()] == ["MiNCP", None, "MoNCP"]
    assert "killed its worker" in rows["killer"]["reason"]
    assert addresses == set()
    assert len(worker_starts()) <= 2 + ATTEMPTS
    assert not any(psutil.pid_exists(pid) for pid, _ in worker_starts())


def test_a_cancel_ends_the_workers_that_are_busy_and_removes_what_they_unzipped(
    tmp_path, add_scan, worker_starts, monkeypatch
):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", None)
    add_scan("a.nii.gz").write_text("refused at once"), add_scan("z/endless.nii.gz"), add_scan("z/waiting.nii.gz")
    shutil.make_archive(tmp_path / "scans/b", "zip", add_scan("../unzipped/endless.nii.gz").parent)
    in_workers(
        tmp_path,
        "import threading\n"
        "is_endless = lambda event, of: event == 'open' and str(of[0]).endswith('endless.nii.gz') and of[1] == 'r'\n"
        "sys.addaudithook(lambda event, of: is_endless(event, of) and threading.Event().wait())",
    )

    def cancel(fraction, step):
        if step == "1 of 4 cases":
            wait_until(lambda: any(path.is_file() for path in temporary.rglob("*")))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, workers=2, progress=cancel)
    assert [psutil.pid_exists(pid) for pid, _ in worker_starts()] == [False, False]
    assert (finished(tmp_path), list(temporary.iterdir())) == ({}, [])


def test_a_script_without_a_main_guard_runs_once_whatever_the_working_folder_holds(tmp_path, add_scan, worker_starts):
    add_scan("a.nii.gz").write_text("damaged")
    (tmp_path / "scans/signal.py").write_text("raise SystemExit(3)")
    script = tmp_path / "script.py"
    script.write_text(
        f"import sys; sys.path.insert(0, {str(Path(cluster.__file__).parents[3])!r})\n"
        "import CovidScreenLib\n"
        "print('begun')\n"
        "print(CovidScreenLib.run_batch('.', '../out').rows[0]['reason'])\n"
    )
    begun, reason = subprocess.check_output([sys.executable, script], cwd=tmp_path / "scans", text=True).splitlines()
    assert begun == "begun" and "damaged" in reason


def test_a_worker_that_cannot_start_is_not_blamed_on_the_case(tmp_path, add_scan, worker_starts):
    add_scan("a.nii.gz")
    in_workers(tmp_path, "os._exit(3)")
    with pytest.raises(Refusal, match=r"could not start \(exit status 3\)"):
        run(tmp_path)


@pytest.fixture
def scheduler(tmp_path, worker_starts):
    """A real scheduler and two workers, each a process of its own. Only one has a nanny to start it again."""
    file = tmp_path / "scheduler.json"
    common = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", f"--scheduler-file={file}"]
    worker = ["worker", "--nthreads=1", f"--local-directory={tmp_path}"]
    with ExitStack() as stack:
        for role in (["scheduler", "--port=0"], worker, [*worker, "--no-nanny"]):
            process = subprocess.Popen([sys.executable, "-m", "dask", *role, *common], stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
        with Client(scheduler_file=str(file), timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield json.loads(file.read_text())["address"]


def test_an_existing_cluster_survives_a_case_that_kills_its_worker(tmp_path, add_scan, worker_starts, scheduler):
    for name in ("a", "killer", "x"):
        add_scan(f"{name}.nii.gz")
    parents = set()

    def note_parents(fraction, step):
        parents.update(psutil.Process(pid).ppid() for pid, _ in worker_starts() if psutil.pid_exists(pid))

    rows, _ = run(tmp_path, scheduler=scheduler, progress=note_parents)
    assert [row["grade"] for row in rows.values()] == ["MiNCP", None, "MiNCP"]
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


def test_workers_are_the_same_after_scikit_learn_has_replaced_the_default_context(
    tmp_path, add_scan, worker_starts, monkeypatch
):
    monkeypatch.setitem(multiprocessing.context._concrete_contexts, "loky", JoblibContext())
    add_scan("a.nii.gz").write_text("refused at once")
    run(tmp_path)
    assert len(worker_starts()) == 1
