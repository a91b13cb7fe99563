import re
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from CovidScreenLib.networks import runtimes
from CovidScreenLib.networks import torch_runtime as torch_modules
from Testing.benchmarks.gpu import checks
from Testing.benchmarks.gpu.__main__ import main, report
from Testing.benchmarks.gpu.meter import covered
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
