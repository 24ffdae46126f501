"""Loads model.so into this process.

TVM's Python package could, but it imports PyTorch and ml_dtypes where they are installed, which
takes two seconds.
"""

import _ctypes
import ctypes
import os
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path

from tvmseg.errors import TvmsegError, first_line
from tvmseg.runtime.bundle import LIBRARY, Bundle
from tvmseg.runtime.interface import MESSAGE_BYTES

METH_FASTCALL = 0x80
DATA_OFFSET = object.__basicsize__
"""In NumPy's C ABI, an array's data pointer follows the object's header."""


class _PyMethodDef(ctypes.Structure):
    _fields_ = (
        *(("name", ctypes.c_char_p), ("code", ctypes.c_void_p)),
        *(("flags", ctypes.c_int), ("doc", ctypes.c_char_p)),
    )


_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, *[ctypes.py_object] * 2)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class Library:
    def __init__(self, bundle: Bundle) -> None:
        self._prefix, self._library = bundle.fields["prefix"], _open(bundle)
        # At exit a thread may still be inside a call.
        weakref.finalize(self, _ctypes.dlclose, self._library._handle).atexit = False

    def entry(self, name: str) -> Callable[..., int]:
        """From NumPy arrays (the tensors, then the workspace) to a status. It checks no shape."""
        code = ctypes.cast(self._library[f"{self._prefix}_python_{name}"], ctypes.c_void_p)
        definition = _PyMethodDef(b"entry", code, METH_FASTCALL)
        # As its module, the function is given what must outlive it.
        function: Callable[..., int]
        function = _new_function(ctypes.addressof(definition), DATA_OFFSET, (definition, self))
        return function

    def error(self, status: int) -> TvmsegError:
        text = ctypes.create_string_buffer(MESSAGE_BYTES)
        self._library[f"{self._prefix}_message"](status, text)
        return TvmsegError(text.value.decode(errors="replace"))


def _open(bundle: Bundle) -> ctypes.CDLL:
    # Loading a copy in memory keeps us running if the file is overwritten. The dynamic loader knows
    # a library by its path and would hand back old code, so the copy is named for its content.
    with tempfile.TemporaryDirectory() as folder, os.fdopen(os.memfd_create(LIBRARY), "wb") as copy:
        copy.write(bundle.read(LIBRARY))
        copy.flush()
        link = Path(folder) / f"{bundle.fields['sha256'][LIBRARY]}.so"
        link.symlink_to(f"/proc/self/fd/{copy.fileno()}")
        try:
            return ctypes.CDLL(str(link))
        except OSError as error:
            reason = first_line(str(error).rpartition(link.name)[2].lstrip(": "))
            raise TvmsegError(
                f"cannot load {bundle.folder / LIBRARY} ({reason}); compile it on this machine"
            ) from error
