"""Runs a bundle's model.so in this process."""

import platform
from collections.abc import Sequence
from copy import copy
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from tvmseg.errors import TvmsegError
from tvmseg.host import missing_here
from tvmseg.preparation.calls import CFunction, Preparer
from tvmseg.preprocessing import Preprocessing
from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.library import Library
from tvmseg.runtime.model import Model, Outputs, as_result
from tvmseg.runtime.workspaces import Workspaces


class LocalModel(Model):
    def __init__(self, bundle: Bundle) -> None:
        target = bundle.fields["target"]
        if missing := missing_here(target["triple"], target["cpu_flags"]):
            raise TvmsegError(
                f"{bundle.folder} is compiled for {target['name']}, and this "
                f"{platform.machine()} machine lacks "
                f"{', '.join(missing)}; compile it with --target host"
            )
        super().__init__(bundle.interface, "this machine")
        self._library = Library(bundle)
        self._entries = {entry: self._library.entry(entry) for entry in self.results}
        self._workspaces = Workspaces(bundle.fields["workspace_bytes"])
        self._preparer = _BundlePreparer(bundle, self._library)
        self.preprocessing = self._preparer.preprocessing
        self._shapes = {
            shape: self._result_shapes("run", shape)
            for shape in (self.input.sample_shape, self.input.shape)
        }
        self._input_dtype = np.dtype(self.input.dtype)
        self._dtypes = [np.dtype(output.dtype) for output in self.results["run"]]
        # Of a copy: a model that referred to itself would keep its library until a collection.
        self._fastest_call = copy(self)._call_in_python
        if len(self._dtypes) == 1:
            outputs = {len(key): (shape, self._dtypes[0]) for key, (shape,) in self._shapes.items()}
            self._fastest_call = self._library.shortcut(
                self._input_dtype, outputs, self._workspaces.take(), self._fastest_call
            )

    if not TYPE_CHECKING:
        __call__ = property(attrgetter("_fastest_call"), doc=Model.__call__.__doc__)

    def grid(self, points: ArrayLike, origin: ArrayLike) -> np.ndarray:
        """The model's input for a sweep of N×3 points, made as in its training."""
        return self._preparer.grid(points, origin)

    def prepare(self, tensor: ArrayLike) -> np.ndarray:
        """The model's input for an image or a volume, stretched and scaled as in its training."""
        return self._preparer.prepare(tensor)

    def resize(self, tensor: ArrayLike, shape: Sequence[int]) -> np.ndarray:
        """A result as float32 in another shape, such as the one that its input had."""
        return self._preparer.resize(tensor, shape)

    def _call_in_python(self, tensor: ArrayLike) -> np.ndarray | Outputs:
        # The general path costs several microseconds, as much as a small model's kernels.
        if (
            type(tensor) is np.ndarray
            and tensor.dtype == self._input_dtype
            and tensor.flags.carray
            and (shapes := self._shapes.get(tensor.shape))
        ):
            outputs = tuple(map(np.empty, shapes, self._dtypes))
            self._invoke("run", tensor, outputs)
            return as_result(outputs)
        return super().__call__(tensor)

    def _execute(self, entry: str, inputs: np.ndarray, outputs: Sequence[np.ndarray]) -> None:
        for number in range(len(inputs)):
            rows = tuple(output[number, ...] for output in outputs)
            self._invoke(entry, inputs[number, ...], rows)

    def _invoke(self, entry: str, tensor: np.ndarray, outputs: Outputs) -> None:
        workspace = self._workspaces.take()
        status = self._entries[entry](tensor, *outputs, workspace)
        self._workspaces.give_back(workspace)
        if status:
            raise self._library.error(status)


class _BundlePreparer(Preparer):
    def __init__(self, bundle: Bundle, library: Library) -> None:
        source, self._library = bundle.interface.input, library
        shape = source.shape[1:] if bundle.interface.batch > 1 else source.sample_shape
        super().__init__(bundle.preprocessing or Preprocessing.assumed(shape), source.dtype)

    def _function(self, name: str) -> CFunction:
        if (function := self._library.c_function(name)) is None:
            raise TvmsegError(
                "the model does not carry that preprocessing, so its bundle has no code for it; "
                "export it with its preprocessing, as docs/training.md shows"
            )
        return function


def load(bundle: str | Path | Bundle) -> LocalModel:
    """Load a bundle that was compiled for this machine."""
    return LocalModel(Bundle.open(bundle))
