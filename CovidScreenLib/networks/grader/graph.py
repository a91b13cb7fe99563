"""The networks of `modules.py` and `compact.py` for ONNX Runtime, for one scan at a time."""

import numpy as np

from CovidScreenLib.networks.grader.spec import (
    COMPACT_FILTERS,
    CORRECTION,
    EMPTY,
    FORMAT_1_FILTERS,
    GRADE_BOUNDARIES,
    LARGEST_LOG_WEIGHT,
    LEAST_EVIDENCE,
    MARKS,
    PAPER_FILTERS,
    PRIOR_RANGE,
    ROOT_FLOOR,
    SMALLEST_SHARE,
    Channel,
    InputSpec,
    Layout,
    Size,
    log_weight_of_marks,
    lung_space,
    odds_of_disease,
    prior_of,
    severity_of,
)
from CovidScreenLib.networks.onnx_graph import Graph, Tensor
from CovidScreenLib.networks.weights import ModelFile

SPACE = [2, 3, 4]


def grader_graph(model: ModelFile) -> bytes:
    spec, classes = InputSpec.of(model.settings), len(model.settings["classes"])
    channels, parts = len(spec.channels), 1 if spec.layout is Layout.CHEST else 2
    graph = Graph(model.tensors, [1, channels, parts, *spec.pyramid[-1]])
    volumes = graph.input.then("Squeeze", [0]).then("Transpose", perm=[1, 0, *SPACE])
    stem = _gate if spec.layout is Layout.CONTEXT else _stem
    for number, size in reversed(list(enumerate(model.settings["stages"][:-1]))):
        volumes = stem(volumes, f"stems.{number}", channels, size)
    base = {Layout.CHEST: _paper, Layout.LUNGS: _format_1, Layout.CONTEXT: _compact}[spec.layout]
    return graph.finish(base(volumes, channels, classes), [1, classes])


def _gate(volumes: Tensor, name: str, channels: int, size: Size) -> Tensor:
    detail = _normalised(_with_roots(volumes, channels), f"{name}.block")
    marks = volumes.channels(MARKS, channels - 1) * (detail.convolve(f"{name}.project").then("Sigmoid") * 2)
    parts = [volumes.channels(0, MARKS), marks, volumes.channels(channels - 1, channels)]
    return _resize(volumes.graph.join(parts), size)


def _compact(volumes: Tensor, channels: int, classes: int) -> Tensor:
    graph, each = volumes.graph, [volumes.channels(number, number + 1) for number in range(channels)]
    graph.expect("base.blocks.0.0.weight", COMPACT_FILTERS, 2 * channels - MARKS - 1)
    here = _normalised(_with_roots(volumes, channels), "base.blocks.0")
    near = _normalised(here, "base.blocks.1")
    far = _normalised(near.then("AveragePool", kernel_shape=[2, 2, 2], strides=[2, 2, 2]), "base.blocks.2")
    merged = _normalised(graph.join([here, near, far.repeat_voxels(2, dimensions=3)]), "base.merge")
    maps, space = merged.convolve("base.project"), lung_space(each)
    prior = (prior_of(each) / (space + EMPTY)).clamp(*PRIOR_RANGE)
    diseased = ((prior / (prior * -1 + 1)).then("Log") + maps.channels(0, 1)).then("Sigmoid") * space
    log_weight = maps.channels(1, 2)
    if channels == len(Channel):
        log_weight = log_weight + log_weight_of_marks(each, graph.take("base.trust").tolist())
    evidence = diseased * log_weight.then("Clip", None, LARGEST_LOG_WEIGHT).then("Exp")
    diseased, evidence, space = (field.then("ReduceSum", SPACE, keepdims=0) for field in (diseased, evidence, space))
    share = evidence.then("ReduceSum") / space.clamp(1).then("ReduceSum")
    slope, shift = graph.take("base.detection")
    healthy = (odds_of_disease((share + LEAST_EVIDENCE).then("Log")) * slope + shift) * -1
    if classes == 2:
        return healthy.then("Pad", [0, 0, 0, 1])
    graph.expect("base.boundaries", classes - 2)
    worse = severity_of((diseased / space.clamp(1)).then("ReduceMax"))
    past_boundaries = (
        worse - severity_of(graph.apply("Identity", np.array(GRADE_BOUNDARIES))) - graph.take("base.boundaries")
    )
    grades = past_boundaries.then("CumSum", np.int64(1)).then("Pad", [0, 1, 0, 0])
    return graph.join([healthy, grades.then("LogSoftmax", axis=1)])


def _with_roots(volumes: Tensor, channels: int) -> Tensor:
    return volumes.graph.join([volumes, (volumes.channels(MARKS, channels - 1) + ROOT_FLOOR).sqrt()])


def _normalised(features: Tensor, name: str) -> Tensor:
    return features.convolve(f"{name}.0", normalisation=f"{name}.1", bias=False).relu()


def _stem(volumes: Tensor, name: str, channels: int, size: Size) -> Tensor:
    detail = _resize(_block(volumes, f"{name}.block", [1, 2, 2]).convolve(f"{name}.project"), size)
    resized = _resize(volumes, size)
    image = resized.channels(0, 1) + detail
    return volumes.graph.join([image, resized.channels(1, channels)]) if channels > 1 else image


def _paper(features: Tensor, channels: int, classes: int) -> Tensor:
    features.graph.expect("base.blocks.0.0.weight", PAPER_FILTERS[0], channels)
    features.graph.expect("base.dense.3.weight", classes)
    for level in range(len(PAPER_FILTERS)):
        features = _block(features, f"base.blocks.{level}", [2, 2, 2])
    return features.then("ReduceMean", SPACE, keepdims=0).dense("base.dense.0").relu().dense("base.dense.3")


def _format_1(volumes: Tensor, channels: int, classes: int) -> Tensor:
    graph, lung = volumes.graph, volumes.channels(channels - 1, channels)
    graph.expect("base.blocks.0.0.weight", FORMAT_1_FILTERS[0], channels)
    graph.expect("base.boundaries", classes - 1)
    sums = (_format_1_features(volumes, channels) * lung).then("ReduceSum", SPACE, keepdims=0)
    shares = sums.relu() / (lung * lung).then("ReduceSum", SPACE, keepdims=0).clamp(1)
    fill = lung.then("ReduceMean", SPACE, keepdims=0)
    shares = graph.join([shares, fill, fill / fill.then("ReduceMax").clamp(SMALLEST_SHARE)])
    evidence = graph.join([shares, (shares + SMALLEST_SHARE).then("Log")]).normalise("base.severity.0")
    severity = evidence.dense("base.severity.1").relu().dense("base.severity.3")
    if channels > 2:
        severity = severity * CORRECTION + severity_of(shares.channels(1, 2))
    past_boundaries = severity.then("ReduceMax") - graph.take("base.boundaries")
    return past_boundaries.then("CumSum", np.int64(1)).then("Pad", [0, 1, 0, 0])


def _format_1_features(volumes: Tensor, channels: int) -> Tensor:
    maps, current = [volumes.channels(0, channels - 1)], volumes
    for level in range(len(FORMAT_1_FILTERS)):
        if level:
            current = current.then("AveragePool", kernel_shape=[2, 2, 2], strides=[2, 2, 2])
        current = current.convolve(f"base.blocks.{level}.0", normalisation=f"base.blocks.{level}.1").relu()
        maps.append(current.repeat_voxels(2**level, dimensions=3) if level else current)
    return volumes.graph.join(maps)


def _block(features: Tensor, name: str, pool: list[int]) -> Tensor:
    pooled = features.convolve(f"{name}.0").relu().then("MaxPool", kernel_shape=pool, strides=pool, ceil_mode=1)
    return pooled.normalise(f"{name}.3")


def _resize(volumes: Tensor, size: Size) -> Tensor:
    shape = volumes.graph.apply("Concat", volumes.then("Shape", end=2), list(size), axis=0)
    return volumes.then("Resize", None, None, shape, mode="linear")
