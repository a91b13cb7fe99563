"""The networks of `modules.py` for ONNX Runtime. They end in probabilities."""

from numpy.typing import NDArray

from CovidScreenLib.networks.onnx_graph import Graph, Tensor
from CovidScreenLib.networks.segmenter.spec import Network, NetworkSpec, anatomy_channels, opacity_channels, spec_of
from CovidScreenLib.networks.weights import ModelFile


def segmenter_graph(model: ModelFile, name: Network) -> bytes:
    build = _of_slices if name is Network.OPACITY else _of_chests
    return build(spec_of(model, name), model.part(name).tensors)


def _of_chests(spec: NetworkSpec, weights: dict[str, NDArray]) -> bytes:
    graph = Graph(weights, [1, 1, "z", "y", "x"])
    graph.expect("head.weight", 8 * len(spec.outputs))
    cells = u_net(graph, anatomy_channels(graph.input), spec, dimensions=3).convolve("head").then("Sigmoid")
    # ONNX shuffles cells into voxels only in two dimensions. In a Reshape, 0 keeps a length.
    cell_shape = graph.apply("Concat", [0, len(spec.outputs), 2, 2, 2], cells.then("Shape", start=2), axis=0)
    voxel_shape = graph.apply("Concat", [0, 0], graph.input.then("Shape", start=2), axis=0)
    voxels = cells.then("Reshape", cell_shape).then("Transpose", perm=[0, 1, 5, 2, 6, 3, 7, 4])
    return graph.finish(voxels.then("Reshape", voxel_shape), [1, len(spec.outputs), "z", "y", "x"])


def _of_slices(spec: NetworkSpec, weights: dict[str, NDArray]) -> bytes:
    graph = Graph(weights, ["slices", len(spec.inputs), "y", "x"])
    graph.expect("head.1.weight", 4 * len(spec.outputs))
    planes = {name: graph.input.channels(index, index + 1) for index, name in enumerate(spec.inputs)}
    features = u_net(graph, opacity_channels(planes), spec, dimensions=2)
    cells = _block(features, "head.0").convolve("head.1").then("Sigmoid")
    return graph.finish(cells.then("DepthToSpace", blocksize=2, mode="CRD"), ["slices", len(spec.outputs), "y", "x"])


def u_net(graph: Graph, channels: list[Tensor], spec: NetworkSpec, dimensions: int) -> Tensor:
    graph.expect("stem.0.0.weight", spec.widths[0], len(channels))
    skips = [_halve(graph.join(channels), "stem")]
    for level in range(len(spec.widths) - 1):
        skips.append(_halve(skips[-1], f"down.{level}"))
    features = skips.pop()
    features = features + _block(features, "context")
    for level in reversed(range(len(skips))):
        enlarged = _doubled(_block(features, f"narrow.{level}"), dimensions)
        features = _block(skips[level] + enlarged, f"up.{level}")
    return features


def _doubled(features: Tensor, dimensions: int) -> Tensor:
    """A volume comes alone, and sheds its first axis: ONNX Runtime resizes four axes fifteen times as fast as five."""
    if dimensions == 2:
        return features.repeat_voxels(2, dimensions)
    return features.then("Squeeze", [0]).repeat_voxels(2, dimensions, leading_axes=1).then("Unsqueeze", [0])


def _halve(features: Tensor, name: str) -> Tensor:
    return _block(_block(features, f"{name}.0", stride=2), f"{name}.1")


def _block(features: Tensor, name: str, stride: int = 1) -> Tensor:
    return features.convolve(f"{name}.0", stride, normalisation=f"{name}.1", bias=False).relu()
