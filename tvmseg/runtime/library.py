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
from typing import Any

import numpy as np

from tvmseg.errors import TvmsegError, first_line
from tvmseg.runtime.bundle import LIBRARY, Bundle
from tvmseg.runtime.interface import MESSAGE_BYTES

METH_KEYWORDS, METH_FASTCALL = 0x2, 0x80
DATA_OFFSET = object.__basicsize__
"""In NumPy's C ABI, an array's data pointer follows the object's header."""


class _PyMethodDef(ctypes.Structure):
    _fields_ = (
        *(("name", ctypes.c_char_p), ("code", ctypes.c_void_p)),
        *(("flags", ctypes.c_int), ("doc", ctypes.c_char_p)),
    )


class _Shortcut(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.py_object) for name in ("array_type", "dtype", "empty", "general")),
        *(("workspace", ctypes.c_void_p), ("header", ctypes.c_ssize_t)),
        *(("ranks", ctypes.c_ssize_t * 2), ("empty_arguments", ctypes.py_object * 2)),
        ("is_busy", ctypes.c_bool),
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
        return self._function(name, METH_FASTCALL, DATA_OFFSET)

    def shortcut(
        self,
        dtype: np.dtype,
        outputs: dict[int, tuple[tuple[int, ...], np.dtype]],
        workspace: np.ndarray,
        general: Callable[..., Any],
    ) -> Callable[..., Any]:
        """`general`, but faster for a plain array of the input's `dtype` and shape.

        For each of one or two ranks that it may have, `outputs` gives the lone output's kind.
        """
        ranks = min(outputs), max(outputs)
        shortcut = _Shortcut(
            *(np.ndarray, dtype, np.empty, general, workspace.ctypes.data),
            *(DATA_OFFSET, ranks, tuple(outputs[rank] for rank in ranks)),
        )
        flags, address = METH_FASTCALL | METH_KEYWORDS, ctypes.addressof(shortcut)
        return self._function("shortcut", flags, address, shortcut, workspace)

    def _function(self, name: str, flags: int, own: int, *kept: object) -> Callable[..., Any]:
        code = ctypes.cast(self._library[f"{self._prefix}_python_{name}"], ctypes.c_void_p)
        definition = _PyMethodDef(b"entry", code, flags)
        # As its module, the function is given what must outlive it.
        function: Callable[..., Any]
        function = _new_function(ctypes.addressof(definition), own, (definition, self, *kept))
        return function

    def c_function(self, name: str) -> Callable[..., int] | None:
        """One of model.h. It must not outlive this object."""
        return getattr(self._library, f"{self._prefix}_{name}", None)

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
