"""Runs a bundle's model.so in this process.

It calls the library's C functions. TVM's Python package would call the same code, but imports
PyTorch and ml_dtypes where they are installed, which takes two seconds.
"""

import ctypes
import os
import tempfile
import weakref
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tvmseg.errors import TvmsegError, first_line
from tvmseg.host import missing_here
from tvmseg.runtime.bundle import LIBRARY, Bundle
from tvmseg.runtime.interface import MESSAGE_BYTES, WORKSPACE_ALIGNMENT
from tvmseg.runtime.model import Model

FLOAT32 = np.dtype(np.float32)
# The cheapest way from an array to a C pointer, which also keeps the array alive.
_pointer = (ctypes.c_char * 0).from_buffer

_loader = ctypes.CDLL(None)
_loader.dlopen.restype, _loader.dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
_loader.dlclose.argtypes = [ctypes.c_void_p]


class LocalModel(Model):
    def __init__(self, bundle: Bundle) -> None:
        target, prefix = bundle.fields["target"], bundle.fields["prefix"]
        if missing := missing_here(target["triple"], target["cpu_flags"]):
            raise TvmsegError(
                f"{bundle.folder} is compiled for {target['name']}, and this machine lacks "
                f"{', '.join(missing)}; compile it with --target host"
            )
        super().__init__(bundle.interface, "this machine")
        handle = _open_library(bundle)
        # At exit a thread may still be inside a call.
        weakref.finalize(self, _loader.dlclose, handle).atexit = False
        library = ctypes.CDLL(LIBRARY, handle=handle)
        self._entries = {entry: library[f"{prefix}_{entry}"] for entry in self.results}
        self._message = library[f"{prefix}_message"]
        self._workspace_bytes = bundle.fields["workspace_bytes"]
        self._idle_workspaces: list[ctypes.Array[ctypes.c_char]] = []
        output = self.results["run"]
        self._run, self._dtype = self._entries["run"], np.dtype(output.dtype)
        self._output_shapes = {self.input.sample_shape: output.sample_shape}
        self._output_shapes[self.input.shape] = output.shape

    def __call__(self, tensor: ArrayLike) -> np.ndarray:
        # The general path costs several microseconds, as much as a small model's kernels.
        if type(tensor) is np.ndarray and tensor.dtype is FLOAT32 and tensor.flags.carray:
            shape = self._output_shapes.get(tensor.shape)
            if shape is not None:
                output = np.empty(shape, self._dtype)
                self._invoke(self._run, tensor, output)
                return output
        return self._call("run", tensor)

    def _execute(self, entry: str, inputs: np.ndarray, outputs: np.ndarray) -> None:
        for number in range(len(inputs)):
            self._invoke(self._entries[entry], inputs[number], outputs[number, ...])

    def _invoke(self, function: "ctypes._FuncPointer", tensor: np.ndarray, out: np.ndarray) -> None:
        # Popping and appending are atomic, so each thread has a workspace to itself.
        try:
            workspace = self._idle_workspaces.pop()
        except IndexError:
            memory = np.empty(self._workspace_bytes + WORKSPACE_ALIGNMENT, np.uint8)
            workspace = _pointer(memory, -memory.ctypes.data % WORKSPACE_ALIGNMENT)
        status = function(_pointer(tensor), _pointer(out), workspace)
        self._idle_workspaces.append(workspace)
        if status:
            text = ctypes.create_string_buffer(MESSAGE_BYTES)
            self._message(status, text)
            raise TvmsegError(text.value.decode(errors="replace"))


def _open_library(bundle: Bundle) -> int:
    # Loading a copy in memory keeps us running if the file is overwritten. The dynamic loader knows
    # a library by its path and would hand back old code, so the copy is named for its content.
    with tempfile.TemporaryDirectory() as folder, os.fdopen(os.memfd_create(LIBRARY), "wb") as copy:
        copy.write(bundle.read(LIBRARY))
        copy.flush()
        link = Path(folder) / f"{bundle.fields['sha256'][LIBRARY]}.so"
        link.symlink_to(f"/proc/self/fd/{copy.fileno()}")
        # Lazily, unlike ctypes: only the entry points for TVM need TVM's symbols.
        handle: int | None = _loader.dlopen(bytes(link), os.RTLD_LAZY | os.RTLD_LOCAL)
    if not handle:
        reason = first_line(os.fsdecode(_loader.dlerror()).rpartition(link.name)[2].lstrip(": "))
        raise TvmsegError(
            f"cannot load {bundle.folder / LIBRARY} ({reason}); compile it on this machine"
        )
    return handle


def load(bundle: str | Path | Bundle) -> LocalModel:
    """Load a bundle that was compiled for this machine."""
    return LocalModel(Bundle.open(bundle))
