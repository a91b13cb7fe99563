"""Describes a network to ONNX Runtime, layer by layer, from the weights of its torch module.

A model file thus holds only weights and settings: nothing in it is a program, and both runtimes read the same numbers.

The few messages of onnx.proto that this needs are encoded here. The `onnx` package would write the same, but importing
it takes 0.6 s, a fifth of a whole analysis, and it would be two more packages to install in Slicer. The tests hold
these bytes to its checker.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

INPUT = "input"
BATCH_NORM_EPSILON = 1e-5
"""The default of both torch and ONNX."""

IR_VERSION = 8
OPSET = 18
Attribute = int | str | Sequence[int]
Lengths = Sequence[int | str]
"""A name stands for a length that may vary."""
_ELEMENT_TYPES = {"float32": 1, "int64": 7}
_INT, _STRING, _INTS = 2, 3, 7
"""The types of an attribute."""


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


def _encoded_model(nodes: Sequence[bytes], constants: Sequence[bytes], first: bytes, last: bytes) -> bytes:
    graph = _field(1, *nodes) + _field(2, "network") + _field(5, *constants) + _field(11, first) + _field(12, last)
    return _field(1, IR_VERSION) + _field(7, graph) + _field(8, _field(2, OPSET))


def _encoded_node(operator: str, inputs: Sequence[str], output: str, attributes: dict[str, Attribute]) -> bytes:
    """Named after its output: ONNX Runtime 1.19 to 1.21 refuse some graphs whose nodes have no names."""
    described = [_attribute(name, value) for name, value in attributes.items()]
    return _field(1, *inputs) + _field(2, output) + _field(3, output) + _field(4, operator) + _field(5, *described)


def _encoded_constant(name: str, array: NDArray) -> bytes:
    content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return _field(1, *array.shape) + _field(2, _ELEMENT_TYPES[array.dtype.name]) + _field(8, name) + _field(9, content)


def _encoded_variable(name: str, shape: Lengths) -> bytes:
    lengths = [_field(2 if isinstance(length, str) else 1, length) for length in shape]
    tensor_type = _field(1, _ELEMENT_TYPES["float32"]) + _field(2, _field(1, *lengths))
    return _field(1, name) + _field(2, _field(1, tensor_type))


def _attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, int):
        return _field(1, name) + _field(3, value) + _field(20, _INT)
    if isinstance(value, str):
        return _field(1, name) + _field(4, value) + _field(20, _STRING)
    return _field(1, name) + _field(8, *value) + _field(20, _INTS)


def _field(number: int, *values: int | str | bytes) -> bytes:
    """In protobuf, a field's number and wire type come before each value, and a length before all but an integer."""
    parts = []
    for value in values:
        if isinstance(value, str | bytes):
            content = value.encode() if isinstance(value, str) else value
            parts += [_varint(8 * number + 2), _varint(len(content)), content]
        else:
            parts += [_varint(8 * number), _varint(value)]
    return b"".join(parts)


def _varint(number: int) -> bytes:
    """In base 128, lowest digit first. The eighth bit says that more follow."""
    digits = []
    while number >= 128:
        number, digit = divmod(number, 128)
        digits.append(128 + digit)
    return bytes([*digits, number])
