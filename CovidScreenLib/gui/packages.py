"""Installs what Slicer lacks, on first use and after asking."""

import importlib
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import slicer
import slicer.packaging

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.gui.child_process import CHILD

REQUESTER = "CovidScreen"
REQUIREMENTS = [
    "filelock>=3.15",
    "loky>=3.7",
    "nibabel>=5.2",
    "onnxruntime>=1.19",
    "openpyxl>=3.1",
    "psutil>=5.9",
    "reportlab>=4.0.4",
    "safetensors>=0.4",
    "threadpoolctl>=3.5",
    "weblate-fonts==2026.1",
]
"""The only dependencies that Slicer does not bundle."""
TORCH_VERSIONS = ">=2.2"
# Under Slicer's folder, some of this version's paths are longer than Windows allows.
NOT_ON_WINDOWS = "!=2.13.*"
# The last torch for x86_64 macOS was built for numpy 1.
NUMPY_FOR_TORCH = "numpy<2; sys_platform == 'darwin' and platform_machine == 'x86_64'"


def ensure_for_job() -> None:
    """Everything at once, so that no job depends on which ones came before it."""
    if not slicer.packaging.pip_check(REQUIREMENTS):
        with _installing("The Python packages that CovidScreen needs"):
            slicer.packaging.pip_ensure(REQUIREMENTS, requester=REQUESTER)


def has_torch() -> bool:
    return slicer.packaging.pip_check([f"torch{TORCH_VERSIONS}", NUMPY_FOR_TORCH])


def offer_torch(purpose: str) -> bool:
    """Whether torch is installed, once the user has been offered it."""
    question = f"{purpose} needs PyTorch: a download of 0.2 to 3 GB. Everything else works without it. Install it now?"
    if not has_torch() and not slicer.app.testingEnabled() and slicer.util.confirmYesNoDisplay(question):
        with _installing("PyTorch"):
            _install_torch()
    return has_torch()


def _install_torch() -> None:
    versions = f"{TORCH_VERSIONS},{NOT_ON_WINDOWS}" if sys.platform == "win32" else TORCH_VERSIONS
    # The PyTorch extension picks the build that suits the machine's GPU. A Mac has only one.
    if hasattr(slicer.modules, "pytorchutils") and sys.platform != "darwin":
        import PyTorchUtils

        PyTorchUtils.PyTorchUtilsLogic().installTorch(torchVersionRequirement=versions)
    else:
        # In one call, because Slicer offers to restart as soon as numpy has changed.
        slicer.packaging.pip_ensure([f"torch{versions}", NUMPY_FOR_TORCH], prompt_install=False, requester=REQUESTER)


@contextmanager
def _installing(what: str) -> Iterator[None]:
    if not CHILD.busy:
        CHILD.stop()  # It holds the old packages open.
    try:
        yield
    except subprocess.CalledProcessError as error:
        raise Refusal(f"{what} could not be installed. Check the internet connection, and try again.") from error
    except RuntimeError as error:
        raise Refusal(f"{what} were not installed: {error}.") from error
    importlib.invalidate_caches()
