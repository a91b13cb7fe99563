"""Installs what Slicer lacks, on first use and after asking. What is installed already stays as it is."""

import importlib
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import slicer
import slicer.packaging
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from CovidScreenLib.core.installation import OLDEST_TORCH
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.gui.child_process import CHILD

REQUESTER = "CovidScreen"
ONNX_RUNTIME = "onnxruntime>=1.19"
REQUIREMENTS = [
    "filelock>=4.3",
    "font-source-sans-pro==0.0.1",
    "fontpkg-noto-sans-thai==2.2",
    "loky>=3.7",
    "nibabel>=5.2",
    ONNX_RUNTIME,
    "openpyxl>=3.1",
    "psutil>=5.9",
    "reportlab>=4.0.4",
    "safetensors>=0.4",
    "threadpoolctl>=3.5",
]
"""What the jobs import and Slicer does not bundle. Together they must stay a download of under 40 MB."""
OTHER_ONNX_RUNTIMES = [f"onnxruntime-{build}" for build in ("gpu", "directml", "openvino", "qnn", "rocm", "training")]
"""Other extensions install these. Each has the same files as `onnxruntime`, which would overwrite them."""

TORCH_VERSIONS = ">={}.{}".format(*OLDEST_TORCH)
NOT_ON_WINDOWS = "!=2.13.*"
"""Under Slicer's folder, some of this version's paths are longer than Windows allows."""
NUMPY_ON_INTEL_MAC = "numpy<2"
"""The last torch for x86_64 macOS was built for numpy 1."""
NO_CUDA_ON_WINDOWS = (
    "On Windows, an NVIDIA GPU needs a CUDA build of PyTorch. Install the PyTorch extension from Slicer's Extensions "
    "Manager, and use its PyTorch Utils module to install that build, in place of any other. Until then, CovidScreen "
    "uses the CPU."
)


def ensure_for_job() -> None:
    """Everything at once, so that no job depends on which ones came before it."""
    missing = [requirement for requirement in _requirements_here() if not slicer.packaging.pip_check(requirement)]
    if missing:
        with _installing("The Python packages that CovidScreen needs", missing) as constraints:
            slicer.packaging.pip_ensure(
                missing,
                constraints=constraints,
                requester=REQUESTER,
                prompt_install=not slicer.app.testingEnabled(),  # Under --testing, Slicer declines its own question.
                prompt_restart=False,  # It would quit without saving, and the child process needs no restart.
                skip_in_testing=False,
            )


def _requirements_here() -> list[str]:
    other = next(filter(slicer.packaging.pip_check, OTHER_ONNX_RUNTIMES), None)
    if other is None:
        return REQUIREMENTS
    if not slicer.packaging.pip_check(needed := ONNX_RUNTIME.replace("onnxruntime", other)):
        sentence = "CovidScreen needs {needed}, and another extension has installed an older version. Upgrade that one."
        raise Refusal("old_onnx_runtime", sentence, needed=needed)
    return [requirement for requirement in REQUIREMENTS if requirement != ONNX_RUNTIME]


def has_torch() -> bool:
    return slicer.packaging.pip_check([f"torch{TORCH_VERSIONS}", *_numpy_for_torch()])


def offer_torch(purpose: str) -> bool:
    """Whether torch is installed, once the user has been offered it."""
    if has_torch() or slicer.app.testingEnabled():
        return has_torch()
    question = f"{purpose} needs PyTorch: a download of 0.2 to 3 GB. Everything else works without it."
    replaces_numpy = not slicer.packaging.pip_check(_numpy_for_torch())
    if replaces_numpy:
        question += " On this Mac it needs an older numpy, so you will be asked to save the scene, and then to restart."
    if not slicer.util.confirmYesNoDisplay(f"{question} Install it now?"):
        return False
    if not replaces_numpy or slicer.util.openSaveDataDialog():
        _install_torch(replaces_numpy)
    return has_torch()


def offer_torch_for_gpu() -> bool:
    """As `offer_torch`. PyPI's torch for Windows has no CUDA, so there the user is told what to install instead."""
    if sys.platform == "win32":
        # Only PyTorch's own CUDA builds have versions like 2.8.0+cu128.
        can_have_cuda = "+cu" in metadata.version("torch") if has_torch() else _has_pytorch_extension()
        if not can_have_cuda:
            slicer.util.errorDisplay(NO_CUDA_ON_WINDOWS)
            return False
    return offer_torch("A GPU")


def _numpy_for_torch() -> list[str]:
    return [NUMPY_ON_INTEL_MAC] if sys.platform == "darwin" and platform.machine() == "x86_64" else []


def _has_pytorch_extension() -> bool:
    return hasattr(slicer.modules, "pytorchutils")


def _install_torch(replaces_numpy: bool) -> None:
    versions = f"{TORCH_VERSIONS},{NOT_ON_WINDOWS}" if sys.platform == "win32" else TORCH_VERSIONS
    requirements = [f"torch{versions}", *_numpy_for_torch()]
    with _installing("PyTorch", requirements) as constraints:
        # The PyTorch extension picks the build that suits the machine's GPU. A Mac has only one.
        if _has_pytorch_extension() and sys.platform != "darwin":
            _install_through_extension(versions, constraints)
        else:
            slicer.packaging.pip_ensure(
                requirements,
                constraints=constraints,
                requester=REQUESTER,
                prompt_install=False,
                prompt_restart=replaces_numpy,
            )


def _install_through_extension(versions: str, constraints: Path) -> None:
    """It takes no constraints, but its pip reads them from the environment, where spaces separate the files."""
    import PyTorchUtils

    before = os.environ.get("PIP_CONSTRAINT", "")
    os.environ["PIP_CONSTRAINT"] = f"{before} {constraints.as_uri()}"
    try:
        PyTorchUtils.PyTorchUtilsLogic().installTorch(torchVersionRequirement=versions)
    finally:
        os.environ["PIP_CONSTRAINT"] = before


@contextmanager
def _installing(what: str, requirements: list[str]) -> Iterator[Path]:
    """Gives a constraints file that holds every other package at its version. Pip then picks releases that fit them."""
    if not CHILD.busy:
        CHILD.stop()  # It holds the old packages open.
    installed = {canonicalize_name(package.name) for package in metadata.distributions() if package.name}
    kept = installed - {canonicalize_name(Requirement(requirement).name) for requirement in requirements}
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder) / "constraints.txt"
        constraints.write_text("".join(f"{name}==={metadata.version(name)}\n" for name in sorted(kept)), "utf-8")
        try:
            yield constraints
        except subprocess.CalledProcessError as error:
            sentence = "{what} could not be installed. Check the internet connection, and try again."
            raise Refusal("installation_failed", sentence, what=what) from error
        except RuntimeError as error:
            sentence = "{what} were not installed. CovidScreen will ask again when it needs them."
            raise Refusal("installation_declined", sentence, what=what) from error
    importlib.invalidate_caches()
