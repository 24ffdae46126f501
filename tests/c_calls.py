"""Calls model.h's functions as C would, on memory that has a forbidden page on one side."""

import ctypes
import mmap

import numpy as np

TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)
LAUNCH = ctypes.CFUNCTYPE(None, TASK, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)


def fenced(shape, dtype, at_end):
    """Full of 0xFF, which as a float is NaN."""
    size, page = int(np.prod(shape)) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    room = size + -size % page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    memory[:] = 0xFF
    for fence in (memory[:page], memory[-page:]):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), page, 0)
    start = page + (room - size) * at_end
    return memory[start : start + size].view(dtype).reshape(shape)


def call_c(bundle, tensor, launch=None, at_end=True):
    """The status of `run`, then its outputs. `launch` is a hook, written in Python."""
    library, manifest = ctypes.CDLL(bundle.folder / "model.so"), bundle.manifest
    tensors = [fenced(t.shape, t.dtype, at_end) for t in (*manifest.inputs, *manifest.outputs)]
    tensors[0][...] = tensor
    workspace = fenced(manifest.workspace_bytes, np.uint8, at_end)
    pointers = [ctypes.c_void_p(each.ctypes.data) for each in (*tensors, workspace)]
    if launch:
        status = library.tvmseg_run_with(*pointers, LAUNCH(launch), None)
    else:
        status = library.tvmseg_run(*pointers)
    return status, *(output.copy() for output in tensors[1:])
