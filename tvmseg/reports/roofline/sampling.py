"""Each function's share of real calls, from a timer that samples the program counter.

The bundle's own model.so runs unchanged, so its caches are as in any other call.
"""

import ctypes
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import cycle
from pathlib import Path
from time import monotonic

import numpy as np

from tvmseg.errors import TvmsegError
from tvmseg.reports.roofline.symbols import function_spans
from tvmseg.runtime.bundle import LIBRARY, Bundle
from tvmseg.target import load_target
from tvmseg.toolchain import c_compiler, zig

SAMPLER = Path(__file__).with_name("sampler.c")
SECONDS = 0.6
PERIOD_NANOSECONDS = 151_007
"""Many times what a signal costs, and no round number, which a call might keep step with."""
MOST_SAMPLES = 1 << 16

_one_at_a_time = threading.Lock()


class _Place(ctypes.Structure):
    """C's Dl_info."""

    _fields_ = (("file", ctypes.c_char_p), ("base", ctypes.c_size_t), ("_", ctypes.c_void_p * 2))


def time_shares(
    bundle: Bundle, call: Callable[[np.ndarray], object], tensors: Sequence[np.ndarray]
) -> dict[str, float]:
    """By the name of a function in model.so. What is missing to 1 was spent outside it."""
    places = _sample(call, tensors)
    spans, hits = function_spans(bundle.read(LIBRARY)), Counter[str]()
    # A loaded bundle's file is named for its checksum.
    checksum, find, place = bundle.manifest.sha256[LIBRARY], ctypes.CDLL(None).dladdr, _Place()
    for address, count in Counter(places).items():
        if find(ctypes.c_void_p(address), ctypes.byref(place)) and checksum.encode() in place.file:
            offset = address - place.base
            hits[next((name for name, span in spans.items() if offset in span), "")] += count
    return {name: count / len(places) for name, count in hits.items()}


def _sample(call: Callable[[np.ndarray], object], tensors: Sequence[np.ndarray]) -> list[int]:
    sampler, places = _sampler(), (ctypes.c_uint64 * MOST_SAMPLES)()
    with _one_at_a_time:
        if sampler.start_sampling(places, *map(ctypes.c_long, (MOST_SAMPLES, PERIOD_NANOSECONDS))):
            raise TvmsegError("the system gives no timer to sample with; add --no-roofline")
        try:
            deadline = monotonic() + SECONDS
            for tensor in cycle(tensors):
                call(tensor)
                if monotonic() > deadline:
                    break
        finally:
            count = sampler.stop_sampling()
    return list(places[:count])


@cache
def _sampler() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copyfile(SAMPLER, folder / SAMPLER.name)
        flags = "-fPIC", "-fno-stack-protector", "-c", SAMPLER.name, "-o", "sampler.o"
        zig(*c_compiler(load_target("host")), *flags, folder=folder)
        zig("ld.lld", "-shared", "sampler.o", "-o", "sampler.so", folder=folder)
        try:
            return ctypes.CDLL(str(folder / "sampler.so"))
        except OSError as error:
            raise TvmsegError(
                f"cannot load the sampler from {folder.parent}; set TMPDIR, or add --no-roofline"
            ) from error
