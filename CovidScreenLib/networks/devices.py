from collections.abc import Callable
from typing import TypeVar

import torch

from CovidScreenLib.errors import Refusal

Output = TypeVar("Output")


def choose_device(name: str = "auto") -> torch.device:
    available: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    if name == "auto":
        return torch.device(next(kind for kind, present in available.items() if present()))
    if name not in available or not available[name]():
        raise Refusal(f"The device '{name}' is not available on this machine. Choose 'auto' or 'cpu'.")
    return torch.device(name)


def run_on(name: str, work: Callable[[torch.device], Output], warnings: list[str]) -> Output:
    """Run `work` on the named device. If a GPU runs out of memory the CPU takes over, and `warnings` says so."""
    device = choose_device(name)
    try:
        return work(device)
    except RuntimeError as error:
        # MPS, and CUDA while it starts, raise a plain RuntimeError.
        if device.type == "cpu" or "out of memory" not in str(error).lower():
            raise
    warnings.append("The GPU ran out of memory, so the CPU took over.")
    return work(torch.device("cpu"))


def cpu_is_fast_at_bfloat16() -> bool:
    """Without native instructions, bfloat16 is several times slower than float32."""
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())
