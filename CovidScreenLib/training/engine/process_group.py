"""The processes that train one network together: one, or those that torchrun started."""

import atexit
import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import torch
from torch import distributed

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.networks.torch_runtime import choose_device

Item = TypeVar("Item")
# Some processes wait while others are still preparing their share of a large cache.
LONGEST_WAIT = timedelta(hours=12)
MOST_WORKERS = 8
"""Each holds a torch of its own, and up to a gigabyte with its examples."""
SHARED_MEMORY, SHARED_BYTES_A_WORKER = Path("/dev/shm"), 40e6
"""A few batches of 9 MB. Docker gives 64 MB unless it is told otherwise, and a worker that finds no room crashes."""


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1
    workers: int = 0
    """Further processes, which make this one's batches."""

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that writes results."""
        return self.rank == 0

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.size]

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            tensor = tensor.clone()
            distributed.all_reduce(tensor)
        return tensor

    def broadcast(self, tensors: Iterable[torch.Tensor]) -> None:
        if self.size > 1:
            for tensor in tensors:
                distributed.broadcast(tensor, 0)

    def barrier(self) -> None:
        if self.size > 1:
            distributed.barrier()


def join_process_group(device_name: str = "auto", workers: int | None = None) -> ProcessGroup:
    """By default only a GPU gets workers: on a CPU they would take their cores from the network."""
    if workers is not None and workers < 0:
        raise Refusal("negative_workers", "The number of workers cannot be negative.")
    device = choose_device(device_name)
    if workers is None:
        workers = 0 if device.type == "cpu" else _workers_with_room()
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return ProcessGroup(device, workers=workers)
    if device.type == "cuda":
        # Every process refuses, since the others would wait for one that had.
        if (processes := _processes_here()) > (gpus := torch.cuda.device_count()):
            raise Refusal(
                "too_few_gpus",
                "Each of the {processes} processes needs a GPU of its own, and this machine has {gpus}.",
                processes=processes,
                gpus=gpus,
            )
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    else:
        device = torch.device("cpu")
    if not distributed.is_initialized():
        backend = "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"
        distributed.init_process_group(backend, timeout=LONGEST_WAIT)
        atexit.register(distributed.destroy_process_group)
    return ProcessGroup(device, distributed.get_rank(), distributed.get_world_size(), workers)


def _processes_here() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def _workers_with_room() -> int:
    """Not by `usable_cores`, since torchrun sets OMP_NUM_THREADS to 1."""
    processes = _processes_here()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores // processes - 1, MOST_WORKERS)
    if SHARED_MEMORY.is_dir():
        workers = min(workers, int(shutil.disk_usage(SHARED_MEMORY).free / processes / SHARED_BYTES_A_WORKER))
    return max(workers, 0)
