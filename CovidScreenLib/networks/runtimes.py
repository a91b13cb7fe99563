"""What runs a trained network: ONNX Runtime on the CPU, and torch on a GPU. Only the latter imports torch."""

import os
import shutil
from collections.abc import Callable
from functools import lru_cache
from importlib import util
from pathlib import Path
from textwrap import shorten
from typing import TypeVar

from numpy.typing import NDArray

from CovidScreenLib.core import installation as extras
from CovidScreenLib.core.notices import Notice, Refusal
from CovidScreenLib.core.threads import usable_cores
from CovidScreenLib.networks.grader.graph import grader_graph
from CovidScreenLib.networks.onnx_graph import INPUT
from CovidScreenLib.networks.segmenter.graph import segmenter_graph
from CovidScreenLib.networks.segmenter.spec import Network
from CovidScreenLib.networks.slices.graph import slice_graph
from CovidScreenLib.networks.weights import ModelFile

CPU = "cpu"
LONGEST_CAUSE = 120
"""Characters. Torch's errors name the cause first, and go on with advice for programmers."""
Answer = TypeVar("Answer")


@lru_cache(maxsize=8)
def loaded(model: ModelFile, device: str, part: Network | None = None) -> Callable[[NDArray], NDArray]:
    """A model, or one `part` of a segmenter, as a function of a float32 batch."""
    if device != CPU:
        from CovidScreenLib.networks.torch_runtime import in_torch

        return in_torch(model, device, part)
    threads = 1 if part is Network.OPACITY else usable_cores()  # Slices run side by side instead.
    with model.refusing_misfits():
        return start_session(graph_of(model, part), threads, keeps_memory=part is Network.OPACITY)


def graph_of(model: ModelFile, part: Network | None = None) -> bytes:
    if part:
        return segmenter_graph(model, part)
    return grader_graph(model) if model.kind == "grader" else slice_graph(model)


def start_session(graph: bytes, threads: int, keeps_memory: bool = False) -> Callable[[NDArray], NDArray]:
    """Raises ValueError if the graph's shapes do not fit together. `keeps_memory` pays for many runs in a row."""
    # ONNX Runtime's telemetry is on by default, and starts with the import, which a bare training host cannot make.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph

    onnxruntime.disable_telemetry_events()  # For Windows' event tracing, which ignores the variable.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_cpu_mem_arena = keeps_memory
    # Threads that spin while they wait would take the cores from the work between the networks.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except (Fail, InvalidArgument, InvalidGraph) as error:
        raise ValueError(str(error)) from error
    return lambda batch: session.run(None, {INPUT: batch})[0]


def run_on(name: str, work: Callable[[str], Answer], warnings: list[Notice], gpu_pays: bool = False) -> Answer:
    """Run `work` on the named device. If torch or the GPU fails in any way the CPU takes over, and `warnings` says so.

    `auto` is the CPU unless the work is so large that a GPU repays the seconds that torch and CUDA take to start.
    """
    device = device_for(name, warnings, gpu_pays)
    if device == CPU:
        return work(CPU)
    try:
        return work(device)
    except Refusal:
        raise
    except Exception as error:  # GPUs raise many types. An error that is not theirs will come again on the CPU.
        cause = shorten(str(error).partition("\n")[0], LONGEST_CAUSE) or type(error).__name__
    warnings.append(Notice("gpu_failed", "The GPU failed, so the CPU took over: {cause}", cause=cause))
    return work(CPU)


def device_for(name: str, warnings: list[Notice], gpu_pays: bool = False) -> str:
    """Refuses a device that torch does not find."""
    if name == CPU or (name == "auto" and not (gpu_pays and _cuda_is_likely())):
        return CPU
    if trouble := extras.trouble_with_torch():
        if name != "auto":
            sentence = "The CPU was used, because a GPU needs CovidScreen's 'torch' extra: {cause}."
            warnings.append(Notice("gpu_needs_torch", sentence, cause=trouble))
        return CPU
    from CovidScreenLib.networks.torch_runtime import choose_device

    return choose_device(name).type


def _cuda_is_likely() -> bool:
    """Whether NVIDIA's driver is installed, and a torch that was built for it."""
    spec = util.find_spec("torch") if shutil.which("nvidia-smi") else None
    return bool(spec and spec.origin and any(Path(spec.origin).parent.glob("lib/*torch_cuda*")))
