"""What every way of running a model shares: checking the caller's array and batching it."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tvmseg.errors import TvmsegError, first_line
from tvmseg.runtime.interface import Interface


class Model(ABC):
    """Call it with one tensor, with or without the batch axis, or with a larger batch."""

    def __init__(self, interface: Interface, place: str) -> None:
        self.input, self.results = interface.input, interface.results
        self.place = place
        """Where the code runs, in words."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:  # noqa: B027
        """Give a board or an emulator back. A model in this process has nothing to give."""

    def __call__(self, tensor: ArrayLike) -> np.ndarray:
        """The graph's output: for a segmenter, the mask."""
        return self._call("run", tensor)

    def scores(self, tensor: ArrayLike) -> np.ndarray:
        """The tensor before the last threshold."""
        if "scores" not in self.results:
            raise TvmsegError("this model does not end in a threshold; call it for its output")
        return self._call("scores", tensor)

    @abstractmethod
    def _execute(self, entry: str, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Fill `outputs` from `inputs`: contiguous stacks of tensors of the graph's own shapes."""

    def _call(self, entry: str, tensor: ArrayLike) -> np.ndarray:
        array, source, result = _as_float32(tensor), self.input, self.results[entry]
        if array.shape == source.shape:
            shape = result.shape
        elif array.shape == source.sample_shape:
            shape = result.sample_shape
        elif array.shape[1:] == source.sample_shape:
            shape = len(array), *result.sample_shape
        elif array.shape[1:] == source.shape:
            shape = len(array), *result.shape
        else:
            raise TvmsegError(
                f"the input has shape {array.shape}; "
                f"this model takes {source.sample_shape}, or a batch of those"
            )
        inputs = array.reshape(-1, *source.shape)
        outputs = np.empty((len(inputs), *result.shape), result.dtype)
        self._execute(entry, inputs, outputs)
        return outputs.reshape(shape)


def _as_float32(tensor: ArrayLike) -> np.ndarray:
    try:
        # What is too large for a float32 becomes infinity, which the kernels report.
        with np.errstate(over="ignore"):
            array = np.asarray(tensor).astype(np.float32, casting="same_kind", copy=False)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TvmsegError(
            f"the input is not an array of real numbers ({first_line(error)}); convert it first"
        ) from error
    return np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED"])
