"""Turns whatever a Python caller passes into an array that compiled code can read."""

import numpy as np
from numpy.typing import ArrayLike

from tvmseg.encodings import BYTE_GRIDS, InputEncoding
from tvmseg.errors import TvmsegError, first_line
from tvmseg.runtime.interface import out_of_range


def as_input(tensor: ArrayLike, encoding: InputEncoding, what: str = "the input") -> np.ndarray:
    """Contiguous and aligned. It is copied only if it must be."""
    try:
        array = np.asarray(tensor)
        if encoding not in BYTE_GRIDS:
            # What is too large for a float32 becomes infinity, which the kernels report.
            with np.errstate(over="ignore"):
                array = array.astype(np.float32, casting="same_kind", copy=False)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TvmsegError(
            f"{what} is not an array of real numbers ({first_line(error)}); convert it first"
        ) from error
    if encoding in BYTE_GRIDS:
        array = _as_bytes(array, encoding)
    return np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED"])


def _as_bytes(array: np.ndarray, encoding: InputEncoding) -> np.ndarray:
    grid = BYTE_GRIDS[encoding]
    if array.dtype.kind not in "iu":
        raise TvmsegError(
            f"the input is {array.dtype.name}, and this model takes integers, {grid.description}; "
            "convert it, or compile with --input float32"
        )
    # The compiled code checks its own type. Any other could wrap around to a valid byte.
    if array.dtype != grid.dtype and not grid.accepts(array).all():
        raise TvmsegError(out_of_range(encoding))
    return array.astype(grid.dtype, copy=False)
