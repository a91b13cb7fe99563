"""Batches, made ahead of the training loop by worker processes or, with none, just before each step."""

import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import util
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, Dataset

from CovidScreenLib.core.threads import one_blas_thread
from CovidScreenLib.training.engine.process_group import ProcessGroup

Make = Callable[[Any], Sequence[torch.Tensor]]
WORKERS_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",  # Or each would start a BLAS thread for every core.
    "PYTHONSAFEPATH": "1",  # A user's signal.py in the working folder is not the standard library's.
}


class OptimiserStep(NamedTuple):
    """One process's part in an optimiser step. It is a tuple so that torch pins the tensors inside."""

    batches: list[Any]
    seeds: list[int]
    """Of torch's generator, for each batch."""
    batches_in_all: int
    """0 marks the end of an epoch."""


def made(steps: Iterable[OptimiserStep], make: Make, group: ProcessGroup) -> Iterator[OptimiserStep]:
    """`steps` in their order, with each batch replaced by its tensors on the device."""
    is_cuda = group.device.type == "cuda"
    loader = DataLoader(
        _Maker(make),
        batch_size=None,
        sampler=steps,
        num_workers=group.workers,
        collate_fn=_unchanged,
        pin_memory=is_cuda,
        # A fork of a process that has run CUDA or ONNX Runtime's threads is not safe, and Windows has none.
        multiprocessing_context="spawn" if group.workers else None,
    )
    with _starting_workers():
        ready = iter(loader)
    for step in ready:
        moved = [[tensor.to(group.device, non_blocking=is_cuda) for tensor in batch] for batch in step.batches]
        yield step._replace(batches=moved)


class _Maker(Dataset[OptimiserStep]):
    def __init__(self, make: Make) -> None:
        self.make = make
        self.packed: torch.Tensor | None = None
        # BLAS rounds differently with more threads than a worker's one. A bare host has no means to limit them.
        self.on_one_thread = one_blas_thread if util.find_spec("threadpoolctl") else nullcontext

    def __getitem__(self, step: OptimiserStep) -> OptimiserStep:
        batches = []
        for batch, seed in zip(step.batches, step.seeds, strict=True):
            torch.default_generator.manual_seed(seed)
            with self.on_one_thread():
                batches.append(self.make(batch))
        return step._replace(batches=batches)

    def __reduce__(self) -> tuple[Any, ...]:
        """As a tensor, which crosses in shared memory. Through the pipe, each worker's start would hold up the next
        until it had imported torch."""
        if self.packed is None:
            self.packed = torch.frombuffer(bytearray(pickle.dumps(self.make)), dtype=torch.uint8)
        return _unpacked, (self.packed,)


def _unpacked(packed: torch.Tensor) -> _Maker:
    return _Maker(pickle.loads(packed.numpy().data))


def _unchanged(step: Any) -> Any:
    return step


@contextmanager
def _starting_workers() -> Iterator[None]:
    """Hides the caller's script, which spawning would run again in each worker."""
    script, before = sys.modules["__main__"], {name: os.environ.get(name) for name in WORKERS_ENVIRONMENT}
    sys.modules["__main__"] = ModuleType("__main__")
    os.environ.update(WORKERS_ENVIRONMENT)
    try:
        yield
    finally:
        sys.modules["__main__"] = script
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
