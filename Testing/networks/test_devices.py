import sys
from types import SimpleNamespace

import pytest
import torch
from click.testing import CliRunner

import CovidScreenLib
from CovidScreenLib.cli.main import main
from CovidScreenLib.core import installation as extras
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.networks import runtimes
from CovidScreenLib.networks import torch_runtime as devices

GPU_ERRORS = [
    ("auto", torch.cuda.OutOfMemoryError("CUDA out of memory.")),
    ("auto", RuntimeError("CUDA error: no kernel image is available for execution on the device\nAdvice.")),
    ("cuda", torch.cuda.DeferredCudaCallError("CUDA call failed lazily at initialization")),
    ("mps", NotImplementedError("The operator 'aten::max_pool3d_with_indices' is not currently implemented")),
    ("mps", TypeError("Cannot convert a MPS Tensor to float64 dtype")),
]


@pytest.fixture
def machine(monkeypatch):
    def with_gpus(*kinds):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: "cuda" in kinds)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: "mps" in kinds)
        monkeypatch.setattr(runtimes, "_cuda_is_likely", lambda: "cuda" in kinds)

    return with_gpus


@pytest.mark.parametrize(("gpus", "chosen"), [([], "cpu"), (["mps"], "cpu"), (["cuda"], "cuda")])
def test_auto_trains_on_cuda_or_the_cpu(machine, gpus, chosen):
    machine(*gpus)
    assert devices.choose_device("auto").type == chosen


@pytest.mark.parametrize(("pays", "chosen"), [(False, "cpu"), (True, "cuda")])
def test_auto_runs_a_model_on_a_gpu_only_where_that_pays(machine, pays, chosen):
    machine("cuda")
    assert runtimes.device_for("auto", [], pays) == chosen


@pytest.mark.parametrize(
    ("driver", "library", "imported"),
    [
        (None, "libtorch_cuda.so", False),
        ("nvidia-smi", "libtorch_cpu.so", False),
        ("nvidia-smi", "torch_cuda.dll", True),
    ],
)
def test_auto_imports_torch_only_with_a_driver_and_a_build_for_it(monkeypatch, tmp_path, driver, library, imported):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / library).touch()
    imports = []
    monkeypatch.setattr(torch.__spec__, "origin", str(tmp_path / "__init__.py"))
    monkeypatch.setattr(runtimes, "shutil", SimpleNamespace(which=lambda name: driver))
    monkeypatch.setattr(extras, "import_module", lambda name: imports.append(name) or torch)
    runtimes.device_for("auto", [], gpu_pays=True)
    assert bool(imports) is imported


def fail_to_load(name):
    raise OSError("c10.dll")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda patch: patch.setitem(sys.modules, "torch", None), "torch is not installed"),
        (lambda patch: patch.setattr(extras.metadata, "version", lambda name: "2.1.2+cpu"), "is older than 2.2"),
        (lambda patch: patch.setattr(extras, "import_module", fail_to_load), "torch fails to load (OSError)"),
    ],
)
def test_without_a_working_torch_the_cpu_is_used_and_only_a_named_gpu_is_missed(machine, monkeypatch, spoil, cause):
    machine("cuda")
    spoil(monkeypatch)
    warnings = []
    assert (runtimes.run_on("auto", str, warnings, gpu_pays=True), warnings) == ("cpu", [])
    assert runtimes.run_on("cuda", str, warnings) == "cpu"
    assert cause in warnings[0]


def test_a_device_is_used_if_it_is_named_and_refused_if_it_is_absent(machine):
    machine("mps")
    warnings = []
    assert runtimes.run_on("mps", str, warnings) == "mps"
    assert warnings == []
    with pytest.raises(Refusal, match="'cuda' is not available"):
        runtimes.run_on("cuda", str, warnings)


@pytest.mark.parametrize(("name", "error"), GPU_ERRORS)
def test_the_cpu_takes_over_from_a_gpu_that_fails(machine, name, error):
    def work(device):
        if device != "cpu":
            raise error
        return device

    machine("cuda", "mps")
    warnings = []
    assert runtimes.run_on(name, work, warnings, gpu_pays=True) == "cpu"
    assert warnings == [f"The GPU failed, so the CPU took over: {str(error).splitlines()[0]}"]


@pytest.mark.parametrize(
    ("name", "error", "tried"),
    [("cuda", Refusal("No."), ["cuda"]), ("cuda", ValueError(), ["cuda", "cpu"]), ("cpu", RuntimeError(), ["cpu"])],
)
def test_an_error_that_is_not_the_gpu_s_reaches_the_caller(machine, name, error, tried):
    def work(device):
        seen.append(device)
        raise error

    machine("cuda")
    seen = []
    with pytest.raises(type(error)):
        runtimes.run_on(name, work, [])
    assert seen == tried


@pytest.mark.parametrize(
    ("capabilities", "fast"), [({"avx512_bf16": True}, True), ({"avx512_bf16": False}, False), ({"neon": True}, False)]
)
def test_bfloat16_is_used_only_with_instructions_for_it(monkeypatch, capabilities, fast):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert devices.cpu_is_fast_at_bfloat16() is fast
    monkeypatch.delattr(torch.cpu, "get_capabilities")
    assert devices.cpu_is_fast_at_bfloat16() is False


@pytest.mark.parametrize("kind", ["grader", "segmenter", "lobes", "slices"])
def test_training_with_a_broken_torch_is_refused(monkeypatch, tmp_path, kind):
    monkeypatch.setattr(extras, "import_module", fail_to_load)
    run = CliRunner().invoke(main, ["train", kind, "data", "--out", str(tmp_path)], catch_exceptions=False)
    assert (run.exit_code, "torch fails to load (OSError)" in run.stderr) == (2, True)
    with pytest.raises(Refusal, match="torch fails to load"):
        CovidScreenLib.train_grader("data", tmp_path)
