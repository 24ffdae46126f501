"""What every way of running a model shares: checking the caller's array and batching it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tvmseg.errors import TvmsegError
from tvmseg.runtime.conversion import as_input
from tvmseg.runtime.interface import Interface, TensorSpec

Outputs = tuple[np.ndarray, ...]


def as_result(outputs: Sequence[np.ndarray]) -> np.ndarray | Outputs:
    """A lone output is returned bare."""
    return tuple(outputs) if len(outputs) > 1 else outputs[0]


class Model(ABC):
    """Call it with one tensor, with or without the batch axis, or with a batch of any size."""

    def __init__(self, interface: Interface, place: str) -> None:
        self.input, self.results, self.main = interface.input, interface.results, interface.main
        self.encoding, self.batch = interface.encoding, interface.batch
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
        """Fill `outputs` from `inputs`: contiguous stacks of the tensors that one call takes."""

    def _call(self, entry: str, tensor: ArrayLike) -> Outputs:
        array = as_input(tensor, self.encoding)
        shapes = self._result_shapes(entry, array.shape)
        items = array.reshape(-1, self.input.elements // self.batch)
        outputs = self._empty_results(entry, len(items))
        whole = len(items) - len(items) % self.batch
        self._execute_items(entry, items[:whole], [output[:whole] for output in outputs])
        if rest := len(items) - whole:
            # Repeats fill the last call, since they cannot be refused where the items are not.
            filled = items.take(range(whole, whole + self.batch), axis=0, mode="clip")
            results = self._empty_results(entry, self.batch)
            self._execute_items(entry, filled, results)
            for output, result in zip(outputs, results, strict=True):
                output[whole:] = result[:rest]
        return tuple(output.reshape(shape) for output, shape in zip(outputs, shapes, strict=True))

    def _empty_results(self, entry: str, items: int) -> list[np.ndarray]:
        return [np.empty((items, r.elements // self.batch), r.dtype) for r in self.results[entry]]

    def _execute_items(self, entry: str, items: np.ndarray, outputs: list[np.ndarray]) -> None:
        """Each has a row for every item, and they fill whole calls."""
        results = zip(outputs, self.results[entry], strict=True)
        stacks = [output.reshape(-1, *result.shape) for output, result in results]
        self._execute(entry, items.reshape(-1, *self.input.shape), stacks)

    def _item_shapes(self, tensor: TensorSpec) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """One item's shape, with and without the batch axis."""
        if self.batch == 1:
            return tensor.shape, tensor.sample_shape
        return (1, *tensor.shape[1:]), tensor.shape[1:]

    def _result_shapes(self, entry: str, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        """Each result gets the leading axes that an input of `shape` has."""
        item, sample = self._item_shapes(self.input)
        results = [self._item_shapes(result) for result in self.results[entry]]
        if shape == item:
            return [result for result, _ in results]
        if shape == sample:
            return [result for _, result in results]
        if shape[1:] == sample:
            return [(shape[0], *result) for _, result in results]
        if shape[1:] == item:
            return [(shape[0], *result) for result, _ in results]
        raise TvmsegError(
            f"the input has shape {shape}; this model takes {sample}, or a batch of those"
        )
