"""The one function through which the segmenter's networks are run."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.core.threads import side_by_side
from CovidScreenLib.networks.runtimes import CPU, loaded, run_on
from CovidScreenLib.networks.segmenter.spec import Input, Network, Output, spec_of
from CovidScreenLib.networks.weights import ModelFile

SAMPLES_AT_ONCE_ON_A_GPU = 16
"""A CPU takes one at a time on each core: that stays in its cache, and is a sixth quicker than four."""
Sample = dict[Input, NDArray]


def run_network(
    model: ModelFile,
    name: Network,
    sample_at: Callable[[int], Sample],
    outputs: dict[Output, NDArray],
    device: str,
    warnings: list[Notice],
    progress: Progress = silent,
) -> None:
    """Fills `outputs`, which are `[sample, ...]` and of any size. A sample is made only when its turn comes."""
    spec = spec_of(model, name)
    count, *size = next(iter(outputs.values())).shape
    padding = [(0, 0), (0, 0), *((0, -length % spec.multiple) for length in size)]

    def work(chosen: str) -> None:
        network, at_once = loaded(model, chosen, name), 1 if chosen == CPU else SAMPLES_AT_ONCE_ON_A_GPU

        def run_batch(start: int) -> float:
            samples = map(sample_at, range(count)[start : start + at_once])
            batch = np.array([[sample[own] for own in spec.inputs] for sample in samples], np.float32)
            found = network(np.pad(batch, padding, "edge"))[:, :, *map(slice, size)]
            for own, output in outputs.items():
                output[start : start + at_once] = found[:, spec.outputs.index(own)]
            return start / count

        each = side_by_side if chosen == CPU else map
        progress(0, f"Running the {name} network")
        for share_done in each(run_batch, range(0, count, at_once)):
            progress(share_done, f"Running the {name} network")

    run_on(device, work, warnings)
