"""Describes a network to ONNX Runtime, layer by layer, from the weights of its torch module.

A model file thus holds only weights and settings: nothing in it is a program, and both runtimes read the same numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from CovidScreenLib.networks.onnx_encoding import (
    Attribute,
    Lengths,
    _encoded_constant,
    _encoded_model,
    _encoded_node,
    _encoded_variable,
)

INPUT = "input"
BATCH_NORM_EPSILON = 1e-5
"""The default of both torch and ONNX."""


class Graph:
    """Raises KeyError or ValueError where the weights do not fit the layers asked for."""

    def __init__(self, weights: dict[str, NDArray], input_shape: Lengths) -> None:
        self.input = Tensor(self, INPUT)
        self._input_shape = input_shape
        self._unused = {name: array for name, array in weights.items() if not name.endswith("num_batches_tracked")}
        self._nodes: list[bytes] = []
        self._constants: list[bytes] = []

    def take(self, name: str) -> NDArray[np.float32]:
        return self._unused.pop(name).astype(np.float32)

    def take_normalisation(self, name: str) -> tuple[NDArray, NDArray]:
        """A trained batch norm is a scale and then a shift of each channel."""
        scale = self.take(f"{name}.weight") / np.sqrt(self.take(f"{name}.running_var") + BATCH_NORM_EPSILON)
        return scale, self.take(f"{name}.bias") - scale * self.take(f"{name}.running_mean")

    def expect(self, name: str, *lengths: int) -> None:
        """That a weight's shape begins with `lengths`."""
        if self._unused[name].shape[: len(lengths)] != lengths:
            raise ValueError(f"the shape of {name}")

    def apply(self, operator: str, *operands: Operand, **attributes: Attribute) -> Tensor:
        """Any of ONNX's operators. A list is of indices or lengths; a number or an array is float32."""
        inputs, output = [self._name_of(operand) for operand in operands], f"{operator}_{len(self._nodes)}"
        self._nodes.append(_encoded_node(operator, inputs, output, attributes))
        return Tensor(self, output)

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        return self.apply("Concat", *parts, axis=1)

    def finish(self, output: Tensor, shape: Lengths) -> bytes:
        if self._unused:
            raise ValueError(f"weights left over: {', '.join(self._unused)}")
        first = _encoded_variable(INPUT, self._input_shape)
        return _encoded_model(self._nodes, self._constants, first, _encoded_variable(output.name, shape))

    def _name_of(self, operand: Operand) -> str:
        if isinstance(operand, Tensor):
            return operand.name
        if operand is None:
            return ""
        name, array = f"constant_{len(self._constants)}", np.asarray(operand)
        element = np.int64 if isinstance(operand, list | np.integer) else np.float32
        self._constants.append(_encoded_constant(name, array.astype(element, copy=False)))
        return name


@dataclass(frozen=True)
class Tensor:
    """A value in a graph, `[sample, channel, ...]`. Its arithmetic reads as torch's, so formulas can serve both."""

    graph: Graph
    name: str

    def then(self, operator: str, *operands: Operand, **attributes: Attribute) -> Tensor:
        return self.graph.apply(operator, self, *operands, **attributes)

    def __add__(self, other: Operand) -> Tensor:
        return self.then("Add", other)

    def __sub__(self, other: Operand) -> Tensor:
        return self.then("Sub", other)

    def __mul__(self, other: Operand) -> Tensor:
        return self.then("Mul", other)

    def __truediv__(self, other: Operand) -> Tensor:
        return self.then("Div", other)

    def clamp(self, low: float, high: float | None = None) -> Tensor:
        return self.then("Clip", low, high)

    def relu(self) -> Tensor:
        return self.then("Relu")

    def sqrt(self) -> Tensor:
        return self.then("Sqrt")

    def channels(self, start: int, stop: int) -> Tensor:
        return self.then("Slice", [start], [stop], [1])

    def convolve(self, name: str, stride: int = 1, normalisation: str | None = None, bias: bool = True) -> Tensor:
        """Padded to keep the size at a stride of 1. A batch norm that follows is folded into the kernel."""
        kernel = self.graph.take(f"{name}.weight")
        offset = self.graph.take(f"{name}.bias") if bias else np.zeros(len(kernel), np.float32)
        if normalisation:
            scale, shift = self.graph.take_normalisation(normalisation)
            kernel, offset = (kernel.T * scale).T, offset * scale + shift
        margins = [(length - 1) // 2 for length in kernel.shape[2:]]
        return self.then("Conv", kernel, offset, strides=[stride] * len(margins), pads=margins * 2)

    def normalise(self, name: str) -> Tensor:
        parts = ("weight", "bias", "running_mean", "running_var")
        return self.then("BatchNormalization", *(self.graph.take(f"{name}.{part}") for part in parts))

    def dense(self, name: str) -> Tensor:
        return self.then("Gemm", self.graph.take(f"{name}.weight"), self.graph.take(f"{name}.bias"), transB=1)

    def repeat_voxels(self, factor: int, dimensions: int, leading_axes: int = 2) -> Tensor:
        scales = np.array([1] * leading_axes + [factor] * dimensions)
        return self.then("Resize", None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


Operand = Tensor | NDArray | np.integer | list[int] | float | None
