"""Torch's devices, and a model file as a torch module: for a GPU, or for the gradients of a heat map."""

from collections.abc import Callable
from functools import lru_cache

import torch
from numpy.typing import NDArray
from torch import nn

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.networks.grader.modules import build_grader
from CovidScreenLib.networks.segmenter.modules import AnatomyNetwork, OpacityNetwork
from CovidScreenLib.networks.segmenter.spec import Network, spec_of
from CovidScreenLib.networks.slices.modules import build_slice_network
from CovidScreenLib.networks.weights import ModelFile


@lru_cache(maxsize=4)
def module_of(model: ModelFile, device: str, part: Network | None = None) -> nn.Module:
    """A segmenter's networks end in probabilities, as their graphs do."""
    if part is None:
        return model.network(build_grader if model.kind == "grader" else build_slice_network).to(device)
    build = OpacityNetwork if part is Network.OPACITY else AnatomyNetwork
    return nn.Sequential(model.part(part).network(lambda _: build(spec_of(model, part))), nn.Sigmoid()).to(device)


def in_torch(model: ModelFile, device: str, part: Network | None = None) -> Callable[[NDArray], NDArray]:
    module = module_of(model, device, part)

    @torch.no_grad()
    def run(batch: NDArray) -> NDArray:
        return module(torch.tensor(batch, device=device)).cpu().numpy()

    return run


def choose_device(name: str = "auto") -> torch.device:
    available: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    if name == "auto":
        # Never MPS: until mid-2025 torch had no 3D pooling or resizing for it, and Slicer's torch on a Mac is older.
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name not in available or not available[name]():
        raise Refusal(
            "no_such_device",
            "The device '{device}' is not available on this machine. Choose 'auto' or 'cpu'.",
            device=name,
        )
    return torch.device(name)


def cpu_is_fast_at_bfloat16() -> bool:
    """Without native instructions, bfloat16 is several times slower than float32."""
    if not hasattr(torch.cpu, "get_capabilities"):  # Older torch has no public way to ask.
        return False
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
