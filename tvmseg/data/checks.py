"""What a tensor or a mask must be, wherever it came from. `what` names it in the error."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tvmseg.errors import TvmsegError

MAX_CELLS = 2**24
MAX_STORED_CELLS = 2**28
"""Of a tensor that is resized before a model sees it, such as a CT volume or a photograph."""
REAL_KINDS = "biuf"


def check_shape(
    shape: tuple[int, ...], expected: tuple[int, ...] | None, what: str, most: int = MAX_CELLS
) -> None:
    if expected is not None and shape != expected:
        raise TvmsegError(f"{what} has shape {shape}, not {expected}; give data of that shape")
    if min(shape, default=0) < 1 or math.prod(shape) > most:
        raise TvmsegError(
            f"{what} has shape {shape}; give a tensor with an axis and 1 to {most:,} cells"
        )


def real_array(values: ArrayLike, what: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise TvmsegError(f"{what} is not an array; give a NumPy array of real numbers") from error
    if array.dtype.kind not in REAL_KINDS:
        raise TvmsegError(f"{what} has type {array.dtype}; give an array of real numbers")
    return array


def finite_float32(values: ArrayLike, what: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        array = np.asarray(real_array(values, what), dtype=np.float32, order="C")
    if not np.isfinite(array).all():
        raise TvmsegError(
            f"{what} holds NaN, infinity or a value too large for float32; remove or replace them"
        )
    return array


def binary_mask(values: ArrayLike, shape: tuple[int, ...], what: str) -> np.ndarray:
    """Whole numbers above zero are true, so that 0/1, 0/255 and class numbers all work."""
    array = real_array(values, what)
    check_shape(array.shape, shape, what, MAX_STORED_CELLS)
    if array.dtype != bool and not (np.isfinite(array) & (array == np.abs(array.round()))).all():
        raise TvmsegError(
            f"{what} holds a negative, fractional or non-finite value; use 0 for no and 1 for yes"
        )
    return np.ascontiguousarray(array, dtype=bool)
