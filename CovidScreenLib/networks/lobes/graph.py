"""The lobe network in ONNX Runtime. It sees the two lungs' shape, in a box that is fitted to them.

A model file holds a network and an atlas for each fold.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.core.threads import side_by_side
from CovidScreenLib.networks.onnx_graph import Graph
from CovidScreenLib.networks.runtimes import start_session
from CovidScreenLib.networks.segmenter.graph import u_net
from CovidScreenLib.networks.segmenter.spec import NetworkSpec
from CovidScreenLib.networks.weights import ModelFile

KIND = "lobes"
WIDTHS = (16, 32, 48, 48)
INPUT_SHAPE = (48, 32, 48)
"""About 6 mm a voxel, for an adult."""
OUTPUT_SHAPE = (24, 16, 24)
"""Fissures are smooth, so they can be placed between voxels of this size."""
CHANNELS = 5
"""The share of each voxel that is right lung and left lung, and its z, y and x from -1 to 1."""
OUTPUTS = 3
"""The log odds of lying on the upper side of the right oblique, the horizontal and the left oblique fissure."""
ATLAS_SHARE = 0.25
"""Networks that learnt from 30 people are too sure of unusual shapes. From 0.2 to 0.35 does equally well."""


def with_coordinates(lungs: NDArray) -> NDArray[np.float32]:
    """The network's input for `[chest, side, z, y, x]`."""
    coordinates = np.stack(np.meshgrid(*(np.linspace(-1, 1, count) for count in INPUT_SHAPE), indexing="ij"))
    return np.concatenate([lungs, np.broadcast_to(coordinates, (len(lungs), 3, *INPUT_SHAPE))], 1, dtype=np.float32)


def fissure_sides(model: ModelFile, lungs: NDArray, folds: Sequence[int] | None = None) -> NDArray[np.float32]:
    """For lungs `[side, z, y, x]`, the folds' mean probability `[fissure, z, y, x]` of lying on the upper side."""
    channels = with_coordinates(lungs[None])
    with model.refusing_misfits():
        folds = folds or range(model.settings["folds"])
        networks = [_loaded(model, fold) for fold in folds]
        atlas = np.mean([model.tensors[f"atlas.{fold}"] for fold in folds], 0, np.float32).reshape(
            OUTPUTS, *OUTPUT_SHAPE
        )
    # One thread each: with more the last digits vary, and with them the sheet that the tracing picks.
    probabilities = list(side_by_side(lambda network: network(channels)[0], networks))
    return (1 - ATLAS_SHARE) * np.mean(probabilities, 0) + ATLAS_SHARE * atlas


@lru_cache(maxsize=16)
def _loaded(model: ModelFile, fold: int) -> Callable[[NDArray], NDArray]:
    graph = Graph(model.part(str(fold)).tensors, [1, CHANNELS, *INPUT_SHAPE])
    graph.expect("head.weight", OUTPUTS)
    channels = [graph.input.channels(index, index + 1) for index in range(CHANNELS)]
    features = u_net(graph, channels, NetworkSpec(tuple(model.settings["widths"]), (), ()), dimensions=3)
    probabilities = features.convolve("head").then("Sigmoid")
    return start_session(graph.finish(probabilities, [1, OUTPUTS, *OUTPUT_SHAPE]), threads=1)
