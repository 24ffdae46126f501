"""An ONNX node with its inputs' values in place of their names."""

from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper

from tvmseg.onnx_file import MAX_ELEMENTS, TOO_LARGE

Value: TypeAlias = Any
"""An array if constant, else a Relax variable; a list for a sequence; None if left out."""

OPSET = 21
"""Of the nodes that we make ourselves, whatever the model's."""


class Refusal(Exception):
    """Why a node cannot be compiled, then the way out. The importer puts the node's name first."""


@dataclass(frozen=True)
class Node:
    operator: str
    inputs: tuple[Value, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = OPSET
    domain: str = ""

    def input(self, number: int) -> Value:
        return self.inputs[number] if number < len(self.inputs) else None

    def constant(self, number: int, role: str) -> Any:
        """An input that must be known at compile time, if it is there at all."""
        if not is_constant(self.input(number)):
            raise Refusal(f"has {role} that depend on the input; export it with constant {role}")
        return self.input(number)

    @property
    def schema(self) -> onnx.defs.OpSchema | None:
        known = not self.domain and onnx.defs.has(self.operator, self.opset)
        return onnx.defs.get_schema(self.operator, self.opset) if known else None

    def to_proto(self) -> onnx.NodeProto:
        inputs = ["" if value is None else f"in{n}" for n, value in enumerate(self.inputs)]
        proto = helper.make_node(self.operator, inputs, [f"out{n}" for n in range(self.outputs)])
        for name, value in self.attributes.items():
            kind = onnx.AttributeProto.INTS if isinstance(value, list) and not value else None
            proto.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        return proto

    def named_inputs(self) -> dict[str, Value]:
        """By their names in `to_proto`."""
        return {f"in{n}": value for n, value in enumerate(self.inputs) if value is not None}


def is_constant(value: Value) -> bool:
    if isinstance(value, list):
        return all(map(is_constant, value))
    return value is None or isinstance(value, np.ndarray)


def shape(value: Value) -> tuple[int, ...]:
    return value.shape if is_constant(value) else tuple(map(int, value.ty.shape))


def size(value: Value) -> int:
    return prod(shape(value))


def dtype(value: Value) -> np.dtype:
    return value.dtype if is_constant(value) else np.dtype(str(value.ty.dtype.dtype))


def element_type(value: Value) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype(value))


def positions(value: Value) -> np.ndarray:
    """A tensor of the same shape, in which each element is its own flat index."""
    return np.arange(size(value), dtype=np.int32).reshape(shape(value))


def check_size(lengths: tuple[int, ...], allowed: int = 0) -> None:
    if prod(lengths) > max(MAX_ELEMENTS, allowed):
        raise Refusal(TOO_LARGE)
