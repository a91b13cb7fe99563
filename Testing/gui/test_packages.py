import re
import subprocess
import sys
import tomllib
from types import SimpleNamespace

import pytest
import slicer

from CovidScreenLib.core import installation as extras
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.gui import packages
from Testing.gui.scenes import add_image, phantom, true_result
from Testing.slicer_harness.application import CHECKOUT

OF_THE_COMMAND_LINE = ("click", "imagecodecs", "tqdm")


@pytest.fixture(autouse=True)
def keep_the_child_process(monkeypatch):
    monkeypatch.setattr(packages, "CHILD", SimpleNamespace(busy=True))


def test_only_what_is_missing_is_installed_and_only_after_asking(panel, tmp_path):
    add_image(phantom().image)
    panel.user.missing_packages |= {"nibabel", "reportlab", "onnxruntime", "torch"}
    assert panel.analyze(False) is None
    assert "not installed" in panel.error()
    assert panel.analyze(True).findings.grade == "MiNCP"
    panel.click("exportButton", tmp_path)
    assert panel.user.installed == ["nibabel", "onnxruntime", "reportlab"]


def test_torch_comes_from_the_pytorch_extension_if_it_is_there(user, monkeypatch):
    logic = SimpleNamespace(installTorch=lambda torchVersionRequirement: user.install(["torch"]))
    monkeypatch.setitem(sys.modules, "PyTorchUtils", SimpleNamespace(PyTorchUtilsLogic=lambda: logic))
    monkeypatch.setattr(slicer.modules, "pytorchutils", object(), raising=False)
    user.missing_packages.add("torch")
    user.answers += [False, True]
    assert [packages.offer_torch("Grad-CAM") for _ in range(3)] == [False, True, True]


@pytest.mark.parametrize(("platform", "torch"), [("win32", "torch>=2.2,!=2.13.*"), ("darwin", "torch>=2.2")])
def test_torch_and_its_numpy_are_installed_in_one_go(user, monkeypatch, platform, torch):
    calls = []
    monkeypatch.setattr(packages, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(slicer.packaging, "pip_ensure", lambda requirements, **options: calls.append(requirements))
    user.missing_packages.add("torch")
    user.answers.append(True)
    packages.offer_torch("Grad-CAM")
    assert calls == [[torch, packages.NUMPY_FOR_TORCH]]


def test_torch_is_offered_only_for_grad_cam_and_a_gpu(panel, logic):
    panel.user.missing_packages.add("torch")
    true_result(logic)
    panel.click("attentionCheckBox", False)
    assert not panel.ui.attentionCheckBox.checked
    panel.choose("device", "NVIDIA GPU (CUDA)")
    panel.click("recomputeButton", False)
    assert panel.ui.deviceComboBox.currentText == "Automatic"
    assert [question.split(" needs PyTorch")[0] for question in panel.user.questions] == ["Grad-CAM", "A GPU"]


def test_a_failed_download_is_a_sentence(user, monkeypatch):
    def fail(requirements, **options):
        raise subprocess.CalledProcessError(1, requirements)

    monkeypatch.setattr(slicer.packaging, "pip_ensure", fail)
    user.missing_packages.add("torch")
    user.answers.append(True)
    with pytest.raises(Refusal, match="PyTorch could not be installed"):
        packages.offer_torch("Grad-CAM")


def test_the_panel_installs_every_dependency_that_slicer_lacks():
    dependencies = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    requirements = (CHECKOUT / "Testing/slicer_harness/slicer_python_requirements.txt").read_text()
    bundled, added = requirements.split("# What the panel installs")
    present = {*re.findall(r"(?m)^([\w-]+)==", bundled), *OF_THE_COMMAND_LINE}
    lacking = {line for line in dependencies if re.split("[>=]", line)[0].lower() not in present}
    assert lacking == set(packages.REQUIREMENTS) == set(added.splitlines()[1:])
    assert ">={}.{}".format(*extras.OLDEST_TORCH) == packages.TORCH_VERSIONS
