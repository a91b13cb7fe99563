import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from torch.profiler import DeviceType

from CovidScreenLib.networks import runtimes
from CovidScreenLib.networks import torch_runtime as torch_modules
from Testing.benchmarks.gpu import checks
from Testing.benchmarks.gpu.__main__ import main, report
from Testing.benchmarks.gpu.meter import Meter, covered
from Testing.phantoms import cropped, phantom


def test_every_path_passes_on_the_cpu_and_workers_do_not_run_the_callers_script(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text("raise SystemExit('A script with no guard was run again.')")
    monkeypatch.setattr(sys.modules["__main__"], "__spec__", None)
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(tmp_path / "script.py"), raising=False)
    run = CliRunner().invoke(main, ["--device", "cpu"], catch_exceptions=False)
    assert run.exit_code == 0, run.output
    assert run.stdout.count("the same bytes as unbroken") == 2 and "over gloo" in run.stdout
    busy = [int(percent) for percent in re.findall(r" ms +(\d+)%", run.stdout)]
    assert len(busy) == 17 and 10 < max(busy) <= 100


def test_a_device_that_fails_does_not_pass_because_the_cpu_took_over(monkeypatch, capsys):
    monkeypatch.setattr(torch_modules, "in_torch", lambda *_: 1 / 0)
    runtimes.loaded.cache_clear()
    assert not report("analysis", lambda: checks.analysis(cropped(phantom(), np.s_[22:26]), "cpu"))
    assert re.match("FAILED analysis .*The GPU failed", capsys.readouterr().out)


@pytest.mark.parametrize(("spans", "length"), [([], 0), ([(5, 6), (0, 3), (1, 2), (2, 4)], 5)])
def test_work_that_overlaps_counts_once(spans, length):
    assert covered(spans) == length


def test_the_meter_reads_the_events_of_torch_2_2_which_mark_no_annotations():
    def event(name, end):
        return SimpleNamespace(name=name, device_type=DeviceType.CPU, time_range=SimpleNamespace(start=0, end=end))

    meter = Meter("cpu")
    meter.seconds, meter.profile.events = 1, lambda: [event("aten::add", 2.5e5), event("Optimizer.step#Adam.step", 1e6)]
    assert meter.timing().busy_share == 0.25
