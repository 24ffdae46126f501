"""What every way of running a model shares: checking the caller's array and batching it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tvmseg.errors import TvmsegError, first_line
from tvmseg.runtime.interface import Interface

Outputs = tuple[np.ndarray, ...]


def as_result(outputs: Sequence[np.ndarray]) -> np.ndarray | Outputs:
    """A lone output is returned bare."""
    return tuple(outputs) if len(outputs) > 1 else outputs[0]


class Model(ABC):
    """Call it with one tensor, with or without the batch axis, or with a larger batch."""

    def __init__(self, interface: Interface, place: str) -> None:
        self.input, self.results, self.main = interface.input, interface.results, interface.main
        self.place = place
        """Where the code runs, in words."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:  # noqa: B027
        """Give a board or an emulator back. A model in this process has nothing to give."""

    def __call__(self, tensor: ArrayLike) -> np.ndarray | Outputs:
        """The graph's output, such as a mask; or a tuple, if it has several."""
        return as_result(self.outputs(tensor))

    def outputs(self, tensor: ArrayLike) -> Outputs:
        """The graph's outputs as a tuple, even if there is only one."""
        return self._call("run", tensor)

    def scores(self, tensor: ArrayLike) -> np.ndarray:
        """The tensor before the main output's threshold."""
        if "scores" not in self.results:
            raise TvmsegError("this model does not end in a threshold; call it for its output")
        return self._call("scores", tensor)[0]

    @abstractmethod
    def _execute(self, entry: str, inputs: np.ndarray, outputs: Sequence[np.ndarray]) -> None:
        """Fill `outputs` from `inputs`: contiguous stacks of tensors of the graph's own shapes."""

    def _call(self, entry: str, tensor: ArrayLike) -> Outputs:
        array, results = _as_float32(tensor), self.results[entry]
        shapes = self._result_shapes(entry, array.shape)
        inputs = array.reshape(-1, *self.input.shape)
        outputs = [np.empty((len(inputs), *result.shape), result.dtype) for result in results]
        self._execute(entry, inputs, outputs)
        return tuple(output.reshape(shape) for output, shape in zip(outputs, shapes, strict=True))

    def _result_shapes(self, entry: str, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        """Each result gets the leading axes that an input of `shape` has."""
        source, results = self.input, self.results[entry]
        if shape == source.shape:
            return [result.shape for result in results]
        if shape == source.sample_shape:
            return [result.sample_shape for result in results]
        if shape[1:] == source.sample_shape:
            return [(shape[0], *result.sample_shape) for result in results]
        if shape[1:] == source.shape:
            return [(shape[0], *result.shape) for result in results]
        raise TvmsegError(
            f"the input has shape {shape}; "
            f"this model takes {source.sample_shape}, or a batch of those"
        )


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
