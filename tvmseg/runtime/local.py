"""Runs a bundle's model.so in this process."""

import platform
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tvmseg.errors import TvmsegError
from tvmseg.host import missing_here
from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.interface import WORKSPACE_ALIGNMENT
from tvmseg.runtime.library import Library
from tvmseg.runtime.model import Model, Outputs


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
        self._entries = {entry: _spreading(self._library.entry(entry)) for entry in self.results}
        self._workspace_bytes = bundle.fields["workspace_bytes"]
        self._idle_workspaces: list[np.ndarray] = []
        first, *others = self.results["run"]
        self._shapes = {
            shape: self._result_shapes("run", shape)
            for shape in (self.input.sample_shape, self.input.shape)
        }
        self._input_dtype = np.dtype(self.input.dtype)
        self._dtypes = [np.dtype(output.dtype) for output in self.results["run"]]
        # A lone output needs no tuple.
        self._run, self._dtype = self._library.entry("run"), np.dtype(first.dtype)
        self._lone_shape = {} if others else {key: s for key, (s,) in self._shapes.items()}

    def __call__(self, tensor: ArrayLike) -> np.ndarray | Outputs:
        # The general path costs several microseconds, as much as a small model's kernels.
        if type(tensor) is np.ndarray and tensor.dtype is self._input_dtype and tensor.flags.carray:
            shape = self._lone_shape.get(tensor.shape)
            if shape is not None:
                output = np.empty(shape, self._dtype)
                self._invoke(self._run, tensor, output)
                return output
            if shapes := self._shapes.get(tensor.shape):
                outputs = tuple(map(np.empty, shapes, self._dtypes))
                self._invoke(self._entries["run"], tensor, outputs)
                return outputs
        return super().__call__(tensor)

    def _execute(self, entry: str, inputs: np.ndarray, outputs: Sequence[np.ndarray]) -> None:
        for number in range(len(inputs)):
            rows = tuple(output[number, ...] for output in outputs)
            self._invoke(self._entries[entry], inputs[number, ...], rows)

    def _invoke(
        self, entry: Callable[..., int], tensor: np.ndarray, output: np.ndarray | Outputs
    ) -> None:
        # Popping and appending are atomic, so each thread has a workspace to itself.
        try:
            workspace = self._idle_workspaces.pop()
        except IndexError:
            memory = np.empty(self._workspace_bytes + WORKSPACE_ALIGNMENT, np.uint8)
            workspace = memory[-memory.ctypes.data % WORKSPACE_ALIGNMENT :]
        status = entry(tensor, output, workspace)
        self._idle_workspaces.append(workspace)
        if status:
            raise self._library.error(status)


def _spreading(entry: Callable[..., int]) -> Callable[..., int]:
    """The entry point, with its outputs as one argument."""
    return lambda tensor, outputs, workspace: entry(tensor, *outputs, workspace)


def load(bundle: str | Path | Bundle) -> LocalModel:
    """Load a bundle that was compiled for this machine."""
    return LocalModel(Bundle.open(bundle))
