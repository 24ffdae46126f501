"""Runs a bundle's model.so in this process, through TVM's FFI."""

import os
import tempfile
from pathlib import Path

import numpy as np
import tvm_ffi
from numpy.typing import ArrayLike

from tvmseg.errors import TvmsegError, first_line
from tvmseg.runtime.bundle import LIBRARY, Bundle
from tvmseg.runtime.model import Model

FLOAT32 = np.dtype(np.float32)


class LocalModel(Model):
    def __init__(self, bundle: Bundle) -> None:
        manifest = bundle.manifest
        if missing := manifest.target.missing_here:
            raise TvmsegError(
                f"{bundle.folder} is compiled for {manifest.target.name}, and this machine lacks "
                f"{', '.join(missing)}; compile it with --target host"
            )
        super().__init__(manifest.inputs[0], manifest.outputs[0], manifest.scores, "this machine")
        self._library = _load(bundle)
        self._entries = {entry: self._library[entry] for entry in self.results}
        output = self.results["run"]
        sample_shape = self.input.sample_shape if output.sample_shape != output.shape else None
        run, dtype = self._entries["run"], np.dtype(output.dtype)
        self._usual = run, self.input.shape, sample_shape, output.shape, dtype

    def __call__(self, tensor: ArrayLike) -> np.ndarray:
        # The general path costs several microseconds, as much as a small model's kernels.
        if type(tensor) is np.ndarray and tensor.dtype is FLOAT32 and tensor.flags.carray:
            run, shape, sample_shape, output_shape, dtype = self._usual
            given = tensor.shape
            try:
                if given == shape:
                    output = np.empty(output_shape, dtype)
                    run(tensor, output)
                    return output
                if given == sample_shape:
                    output = np.empty(output_shape, dtype)
                    run(tensor[None], output)
                    return output[0]
            except ValueError as error:
                raise TvmsegError(first_line(error)) from None
        return self._call("run", tensor)

    def _execute(self, entry: str, inputs: np.ndarray, outputs: np.ndarray) -> None:
        try:
            for number in range(len(inputs)):
                self._entries[entry](inputs[number], outputs[number, ...])
        except ValueError as error:
            raise TvmsegError(first_line(error)) from None


def _load(bundle: Bundle) -> tvm_ffi.Module:
    # Loading a copy in memory keeps us running if the file is overwritten. The dynamic loader knows
    # a library by its path and would hand back old code, so the copy is named for its content.
    with tempfile.TemporaryDirectory() as folder, os.fdopen(os.memfd_create(LIBRARY), "wb") as copy:
        copy.write(bundle.file(LIBRARY).read_bytes())
        copy.flush()
        link = Path(folder) / f"{bundle.manifest.sha256.get(LIBRARY)}.so"
        link.symlink_to(f"/proc/self/fd/{copy.fileno()}")
        try:
            return tvm_ffi.load_module(str(link))
        except RuntimeError as error:
            reason = first_line(str(error).rpartition(link.name)[2].lstrip(": "))
            raise TvmsegError(
                f"cannot load {bundle.folder / LIBRARY} ({reason}); compile it on this machine"
            ) from error


def load(bundle: str | Path | Bundle) -> LocalModel:
    """Load a bundle that was compiled for this machine."""
    return LocalModel(Bundle.open(bundle))
