"""The settings of one run of the training loop, and its optimisers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import torch

from CovidScreenLib.networks.torch_runtime import cpu_is_fast_at_bfloat16

MOMENTUM, SECOND_MOMENT = 0.9, 0.99
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5
"""Jordan et al.'s iteration, which brings a matrix near its orthogonal factor."""
ADAM_UPDATE_SIZE = 0.2
"""The usual root mean square of AdamW's step. Muon's is scaled to it, so that one rate serves kernels and biases."""
SGD_MOMENTUM = 0.9
"""Gilanie et al.'s."""
FIRST_CUDA_GENERATION_WITH_BFLOAT16 = 8


class Muon(torch.optim.Optimizer):
    """Jordan et al. (2024). Kernels step along their orthogonalised momentum, and biases and scales as in AdamW.

    It trains the opacity network to 0.01 to 0.10 more Dice than AdamW does (Testing/benchmarks/optimisers.py). Torch's
    own Muon takes only matrices, which our U-Nets have none of, and is not in torch 2.2, the last for an Intel Mac.
    """

    def __init__(self, parameters: Iterable[torch.nn.Parameter], rate: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight, memory_format=torch.contiguous_format)
                direction = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
                if weight.ndim == 1:
                    square = state.setdefault("square", weight.grad**2)
                    direction /= square.lerp_(weight.grad**2, 1 - SECOND_MOMENT).sqrt() + 1e-8
                else:
                    direction = _orthogonalised(direction.flatten(1)).reshape(weight.shape)
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(direction, alpha=group["lr"])


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    if matrix.device.type == "cpu" and cpu_is_fast_at_bfloat16():
        matrix = matrix.bfloat16()
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix.float() * (ADAM_UPDATE_SIZE * matrix.shape[1] ** 0.5)


class Optimiser(StrEnum):
    ADAM = "adam"
    ADAMW = "adamw"
    MUON = "muon"
    SGD = "sgd"


class Precision(StrEnum):
    FULL = "full"
    MIXED_ON_CUDA = "mixed on CUDA"
    MIXED = "mixed"
    """Also on a CPU with bfloat16 instructions."""

    def half_type(self, device: torch.device) -> torch.dtype | None:
        if device.type == "cuda" and self is not Precision.FULL:
            recent = torch.cuda.get_device_capability(device)[0] >= FIRST_CUDA_GENERATION_WITH_BFLOAT16
            return torch.bfloat16 if recent else torch.float16
        if device.type == "cpu" and self is Precision.MIXED and cpu_is_fast_at_bfloat16():
            return torch.bfloat16
        return None


@dataclass(frozen=True)
class Recipe:
    epochs: int
    rate: float
    optimiser: Optimiser = Optimiser.ADAM
    weight_decay: float = 0.0
    decay_per_epoch: float = 1.0
    warm_up_share: float = 0.0
    """The share of the whole run over which the rate rises from zero, step by step."""
    cosine: bool = False
    """Whether the rate falls to zero along a half cosine, step by step."""
    accumulate: int = 1
    """Batches per optimiser step, in each process."""
    largest_gradient_norm: float | None = None
    patience: int | None = None
    """Stop after this many epochs with no better validation score, and keep the best weights. None keeps the last."""
    precision: Precision = Precision.MIXED_ON_CUDA
    seed: int = 0

    @classmethod
    def with_adamw(cls, epochs: int, rate: float, seed: int) -> "Recipe":
        """For a few hundred labelled images."""
        return cls(epochs, rate, Optimiser.ADAMW, weight_decay=0.05, warm_up_share=0.1, cosine=True, seed=seed)

    @classmethod
    def with_muon(cls, epochs: int, rate: float, seed: int, weight_decay: float = 0.05) -> "Recipe":
        """For the networks that learn from simulated batches, and so need no early stopping."""
        return cls(
            epochs,
            rate,
            Optimiser.MUON,
            weight_decay,
            warm_up_share=0.04,
            cosine=True,
            largest_gradient_norm=2,
            precision=Precision.MIXED,
            seed=seed,
        )

    @property
    def can_be_extended(self) -> bool:
        """Whether the rate is independent of `epochs`, so that a finished run can be given more."""
        return not self.cosine and not self.warm_up_share

    def rate_at(self, epochs_done: float) -> float:
        share = epochs_done / self.epochs
        rate = self.rate * self.decay_per_epoch ** math.floor(epochs_done)
        if share < self.warm_up_share:
            return rate * share / self.warm_up_share
        if self.cosine:
            return rate * (1 + math.cos(math.pi * (share - self.warm_up_share) / (1 - self.warm_up_share))) / 2
        return rate

    def make_optimiser(self, parameters: Iterable[torch.nn.Parameter]) -> torch.optim.Optimizer:
        if self.optimiser is Optimiser.SGD:
            return torch.optim.SGD(parameters, self.rate, momentum=SGD_MOMENTUM, weight_decay=self.weight_decay)
        if self.optimiser is Optimiser.MUON:
            return Muon(parameters, self.rate, self.weight_decay)
        kind = torch.optim.AdamW if self.optimiser is Optimiser.ADAMW else torch.optim.Adam
        return kind(parameters, self.rate, weight_decay=self.weight_decay)
