"""How long some work takes, and for what share of that time the device computes."""

import os
import time
from dataclasses import dataclass

import torch
from torch.profiler import DeviceType, ProfilerActivity, profile

os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or the profiler prints a line at each start and stop.


@dataclass(frozen=True)
class Timing:
    seconds: float
    busy_share: float


class Meter:
    """A GPU is busy while a kernel or a copy runs on it, and a CPU while it is inside one of torch's operators."""

    def __init__(self, device):
        self.is_cuda = device == "cuda"
        self.profile = profile(activities=[ProfilerActivity.CUDA if self.is_cuda else ProfilerActivity.CPU])
        self.seconds = None

    def __enter__(self):
        self.profile.start()
        self.started = self._now()
        return self

    def __exit__(self, *_):
        self.seconds = self._now() - self.started
        self.profile.stop()

    def timing(self, repeats=1):
        kind = DeviceType.CUDA if self.is_cuda else DeviceType.CPU
        events = [event for event in self.profile.events() if event.device_type == kind]
        # An annotation spans the kernels inside it and the waits between them. Torch 2.2 does not mark them.
        work = [event for event in events if not getattr(event, "is_user_annotation", "#" in event.name)]
        microseconds = covered((event.time_range.start, event.time_range.end) for event in work)
        return Timing(self.seconds / repeats, microseconds / 1e6 / self.seconds)

    def _now(self):
        if self.is_cuda:
            torch.cuda.synchronize()
        return time.perf_counter()


def covered(spans):
    """The length of their union."""
    length, reached = 0, float("-inf")
    for start, end in sorted(spans):
        length += max(0, end - max(start, reached))
        reached = max(reached, end)
    return length
