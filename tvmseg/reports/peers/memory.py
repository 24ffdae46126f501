"""Memory that an engine can use in place."""

import math

import numpy as np
from numpy.typing import DTypeLike

_ALIGNMENT = 64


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
