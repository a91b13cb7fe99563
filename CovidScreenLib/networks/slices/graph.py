"""The networks of `modules.py` for ONNX Runtime. Layers go by their numbers there."""

import math

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.networks.onnx_graph import Graph, Tensor
from CovidScreenLib.networks.slices.spec import (
    GILANIE_GRID,
    INPUTS,
    Architecture,
    cell_channels,
    checked_size,
    scores_cells,
)
from CovidScreenLib.networks.weights import ModelFile


def slice_graph(model: ModelFile) -> bytes:
    architecture = Architecture(model.settings["network"])
    if scores_cells(model.settings):
        graph = Graph(model.tensors, ["slices", len(INPUTS), "y", "x"])
        planes = [graph.input.channels(index, index + 1) for index in range(len(INPUTS))]
        by_cell = {Architecture.ALGARNI: _algarni_by_cell, Architecture.GILANIE: _gilanie_by_cell}[architecture]
        return graph.finish(by_cell(graph.join(cell_channels(*planes))), ["slices", 1, "rows", "columns"])
    size, classes = checked_size(model.settings), len(model.settings["classes"])
    graph = Graph(model.tensors, ["images", 1, size, size])
    build = {Architecture.ALGARNI: _algarni, Architecture.GILANIE: _gilanie}[architecture]
    return graph.finish(build(graph.input, size, classes), ["images", classes])


def _algarni(features: Tensor, size: int, classes: int) -> Tensor:
    features.graph.expect("head.1.weight", classes, 64 * (size // 16) ** 2)
    return _halved(_algarni_blocks(features)).then("Flatten").dense("head.1")


def _algarni_by_cell(features: Tensor) -> Tensor:
    features.graph.expect("head.0.weight", 1)
    return _algarni_blocks(features).convolve("head.0")


def _algarni_blocks(features: Tensor) -> Tensor:
    """Without the last one's pooling."""
    for layer in (0, 4, 8, 12):
        pooled = _halved(features) if layer else features
        features = pooled.convolve(f"features.{layer}", normalisation=f"features.{layer + 1}").relu()
    return features


def _halved(features: Tensor) -> Tensor:
    return features.then("MaxPool", kernel_shape=[2, 2], strides=[2, 2])


def _gilanie(features: Tensor, size: int, classes: int) -> Tensor:
    graph = features.graph
    graph.expect("head.11.weight", classes)
    features = _halved_overlapping(_gilanie_blocks(features, first=0))
    rows, columns = (_averaging(math.ceil(size / 4), count) for count in GILANIE_GRID)
    features = graph.apply("MatMul", rows, features).then("MatMul", columns.T).then("Flatten")
    for layer in (2, 5, 8):
        features = features.dense(f"head.{layer}").relu()
    return features.dense("head.11")


def _gilanie_by_cell(features: Tensor) -> Tensor:
    """Stored models of format 2 may have it. None is trained any more, so it has no torch module."""
    features.graph.expect("head.6.weight", 1)
    features = _gilanie_blocks(features.then("AveragePool", kernel_shape=[4, 4], strides=[4, 4]), first=1)
    for layer in (0, 2, 4):
        features = features.convolve(f"head.{layer}").relu()
    return features.convolve("head.6")


def _gilanie_blocks(features: Tensor, first: int) -> Tensor:
    """Without the last one's pooling. `first` is the number of their first layer."""
    for layer in (0, 2, 4, 6, 9, 11, 13, 15):
        pooled = _halved_overlapping(features) if layer == 9 else features
        features = pooled.convolve(f"features.{first + layer}").relu()
    return features


def _halved_overlapping(features: Tensor) -> Tensor:
    return features.then("MaxPool", kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])


def _averaging(length: int, count: int) -> NDArray:
    """Torch's adaptive pooling along one axis, which ONNX lacks, as a matrix."""
    weights = np.zeros((count, length))
    for index, row in enumerate(weights):
        start, stop = math.floor(index * length / count), math.ceil((index + 1) * length / count)
        row[start:stop] = 1 / (stop - start)
    return weights
