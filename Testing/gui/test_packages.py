import os
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlparse

import pytest
import slicer
from packaging.requirements import Requirement

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.gui import packages
from Testing.gui.scenes import true_result
from Testing.slicer_harness.common import CHECKOUT
from Testing.slicer_harness.packages import BUNDLED

NOT_IN_SLICER = ("click", "imagecodecs", "tqdm", "weblate-fonts")


@pytest.fixture(autouse=True)
def keep_the_child_process(monkeypatch):
    monkeypatch.setattr(packages, "CHILD", SimpleNamespace(busy=True))


@pytest.fixture
def versions(app, user, monkeypatch):
    """What pip believes to be installed, which is all but torch."""
    believed = {name: version for name, version in app.packages.versions.items() if name != "torch"}
    monkeypatch.setattr(app.packages, "versions", believed)
    return believed


@pytest.fixture
def pip_calls(versions, monkeypatch):
    """The requirements, the names held by constraints, and whether a restart may be offered."""
    calls = []

    def note(requirements, constraints, prompt_restart, **options):
        calls.append((requirements, held_by(constraints), prompt_restart))

    monkeypatch.setattr(slicer.packaging, "pip_ensure", note)
    return calls


def held_by(constraints):
    return {Requirement(line).name for line in constraints.read_text().splitlines()}


def run_on(monkeypatch, system, machine="x86_64"):
    monkeypatch.setattr(packages, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(packages, "platform", SimpleNamespace(machine=lambda: machine))


def test_only_what_is_missing_or_too_old_is_installed(versions, pip_calls):
    versions["filelock"] = "3.0"
    del versions["nibabel"]
    packages.ensure_for_job()
    ((requirements, held, may_restart),) = pip_calls
    assert ([Requirement(each).name for each in requirements], may_restart) == (["filelock", "nibabel"], False)
    assert held >= set(BUNDLED)
    assert "filelock" not in held


@pytest.mark.parametrize("build", ["onnxruntime-gpu", "onnxruntime-directml"])
def test_another_extension_s_onnx_runtime_is_used_and_never_replaced(versions, pip_calls, build):
    versions[build] = versions.pop("onnxruntime")
    packages.ensure_for_job()
    versions[build] = "1.16.0"
    with pytest.raises(Refusal, match=f"needs {build}>=1.19"):
        packages.ensure_for_job()
    assert pip_calls == []


def test_the_self_test_installs_under_slicer_s_testing_mode(app, versions, monkeypatch):
    monkeypatch.setattr(app, "testingEnabled", lambda: True)
    del versions["nibabel"]
    packages.ensure_for_job()
    assert "nibabel" in versions


def test_torch_comes_from_the_pytorch_extension_if_it_is_there(app, user, versions, monkeypatch):
    def install(torchVersionRequirement):
        assert held_by(Path(urlparse(os.environ["PIP_CONSTRAINT"].split()[-1]).path)) >= set(BUNDLED)
        app.packages.install("torch")

    logic = SimpleNamespace(installTorch=install)
    monkeypatch.setitem(sys.modules, "PyTorchUtils", SimpleNamespace(PyTorchUtilsLogic=lambda: logic))
    monkeypatch.setattr(slicer.modules, "pytorchutils", object(), raising=False)
    monkeypatch.setenv("PIP_CONSTRAINT", "theirs.txt")
    user.answers += [False, True]
    assert [packages.offer_torch("Grad-CAM") for _ in range(3)] == [False, True, True]
    assert os.environ["PIP_CONSTRAINT"] == "theirs.txt"


@pytest.mark.parametrize(
    ("system", "machine", "torch"),
    [("win32", "AMD64", "torch>=2.2,!=2.13.*"), ("darwin", "arm64", "torch>=2.2"), ("linux", "x86_64", "torch>=2.2")],
)
def test_torch_replaces_nothing_and_needs_no_restart(user, pip_calls, monkeypatch, system, machine, torch):
    run_on(monkeypatch, system, machine)
    user.answers.append(True)
    packages.offer_torch("Grad-CAM")
    ((requirements, held, may_restart),) = pip_calls
    assert (requirements, held >= set(BUNDLED), may_restart) == ([torch], True, False)


def test_on_an_intel_mac_numpy_is_replaced_only_once_the_scene_is_saved(user, versions, pip_calls, monkeypatch):
    run_on(monkeypatch, "darwin")
    versions["numpy"] = "2.4.6"
    user.answers += [True, False]
    packages.offer_torch("Grad-CAM")
    assert (user.questions[-1], pip_calls) == ("Save the scene", [])
    user.answers += [True, True]
    packages.offer_torch("Grad-CAM")
    ((requirements, held, may_restart),) = pip_calls
    assert (requirements, set(BUNDLED) - held, may_restart) == (["torch>=2.2", "numpy<2"], {"numpy"}, True)


@pytest.mark.parametrize(("torch", "usable"), [(None, False), ("2.8.0", False), ("2.8.0+cu128", True)])
def test_on_windows_pypi_s_torch_is_not_offered_for_a_gpu(user, versions, monkeypatch, torch, usable):
    run_on(monkeypatch, "win32")
    monkeypatch.setattr(packages, "metadata", SimpleNamespace(version=versions.get))
    if torch:
        versions["torch"] = torch
    assert (packages.offer_torch_for_gpu(), user.questions) == (usable, [])
    assert ["Install the PyTorch extension" in error for error in user.errors] == ([] if usable else [True])
    user.errors.clear()


def test_torch_is_offered_only_for_grad_cam_and_a_gpu(panel, logic, versions):
    true_result(logic)
    panel.click("attentionCheckBox", False)
    assert not panel.ui.attentionCheckBox.checked
    panel.choose("device", "NVIDIA GPU (CUDA)")
    panel.click("recomputeButton", False)
    assert panel.ui.deviceComboBox.currentText == "Automatic"
    assert [question.split(" needs PyTorch")[0] for question in panel.user.questions] == ["Grad-CAM", "A GPU"]


def test_a_failed_download_is_a_sentence(user, versions, monkeypatch):
    def fail(requirements, **options):
        raise subprocess.CalledProcessError(1, requirements)

    monkeypatch.setattr(slicer.packaging, "pip_ensure", fail)
    user.answers.append(True)
    with pytest.raises(Refusal, match="PyTorch could not be installed"):
        packages.offer_torch("Grad-CAM")


def test_the_panel_installs_every_dependency_that_slicer_lacks():
    dependencies = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    lacking = {line for line in dependencies if Requirement(line).name.lower() not in (*BUNDLED, *NOT_IN_SLICER)}
    listed = (CHECKOUT / "Testing/slicer_harness/slicer_python_requirements.txt").read_text()
    assert lacking == set(packages.REQUIREMENTS) == set(listed.partition("# What the panel")[2].splitlines()[1:])
