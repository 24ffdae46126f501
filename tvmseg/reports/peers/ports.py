"""A model's one input and one output, and memory that an engine can use in place."""

import math
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import DTypeLike

_ALIGNMENT = 64


@dataclass(frozen=True)
class Port:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype


def input_port(model: onnx.ModelProto) -> Port:
    weights = {tensor.name for tensor in model.graph.initializer}
    (value,) = (value for value in model.graph.input if value.name not in weights)
    return _port(value)


def output_port(model: onnx.ModelProto) -> Port:
    (value,) = model.graph.output
    return _port(value)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy


def shareable(array: np.ndarray, spare: np.ndarray) -> np.ndarray:
    """`array` if an engine can read it in place, else `spare`, filled with its values."""
    # IREE accepts misaligned memory, and then segfaults on it.
    if array.flags.carray and array.ctypes.data % _ALIGNMENT == 0:
        return array
    spare[...] = array
    return spare


def _port(value: onnx.ValueInfoProto) -> Port:
    tensor = value.type.tensor_type
    shape = tuple(axis.dim_value for axis in tensor.shape.dim)
    return Port(value.name, shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
