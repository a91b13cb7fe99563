"""The few messages of onnx.proto that describe a network, as bytes.

The `onnx` package would write the same, but importing it takes 0.6 s, a fifth of a whole analysis, and it would be two
more packages to install in Slicer. The tests hold these bytes to its checker.
"""

from collections.abc import Sequence

from numpy.typing import NDArray

IR_VERSION = 8
OPSET = 18
Attribute = int | str | Sequence[int]
Lengths = Sequence[int | str]
"""A name stands for a length that may vary."""
_ELEMENT_TYPES = {"float32": 1, "int64": 7}
_INT, _STRING, _INTS = 2, 3, 7
"""The types of an attribute."""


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
