"""Measures what Python adds to a bundle: loading it, each call, and memory.

    python scripts/measure_calls.py BUNDLE...

The bundles are for this machine, and have one output.
"""

import ctypes
import resource
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

import tvmseg
from tvmseg.preprocessing import Preprocessing
from tvmseg.reports.inputs import typical_inputs
from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.interface import WORKSPACE_ALIGNMENT
from tvmseg.runtime.local import LocalModel
from tvmseg.toolchain import zig

INPUTS, TRIALS, ROUNDS, CALLS = 16, 25, 30, 64
START = """
import sys, time
start = time.perf_counter()
import tvmseg
tvmseg.load(sys.argv[1])
print(time.perf_counter() - start)
"""
LOOP = f"""
void loop(int (*run)(char *, char *, char *), char *inputs, int bytes, char *out, char *work) {{
  for (int n = 0; n < {CALLS}; n++) run(inputs + n % {INPUTS} * (long)bytes, out, work);
}}
"""


def start_seconds(bundle: Bundle) -> float:
    command = sys.executable, "-c", START, str(bundle.folder)
    return median(float(subprocess.check_output(command)) for _ in range(TRIALS))


def c_loop() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as name:
        Path(name, "loop.c").write_text(LOOP)
        zig("cc", "-O2", "-shared", "loop.c", "-o", "loop.so", folder=Path(name))
        return ctypes.CDLL(f"{name}/loop.so")


class Trial:
    """Where buffers land in the caches moves a call by more than Python does, so each trial has
    new ones for both languages."""

    def __init__(self, bundle: Bundle, inputs: np.ndarray, library: ctypes.CDLL) -> None:
        self.segment: LocalModel = tvmseg.load(bundle)
        self.feed, self.library = [*islice(cycle(inputs), CALLS)], library
        sizes = bundle.manifest.outputs[0].bytes, bundle.manifest.workspace_bytes
        self.buffers = [np.empty(size + WORKSPACE_ALIGNMENT, np.uint8) for size in sizes]
        starts = (
            each.ctypes.data + -each.ctypes.data % WORKSPACE_ALIGNMENT for each in self.buffers
        )
        run = self.segment._library._library[f"{bundle.manifest.prefix}_run"]
        first = ctypes.c_void_p(inputs.ctypes.data)
        self.arguments = run, first, inputs[0].nbytes, *map(ctypes.c_void_p, starts)

    def from_c(self) -> None:
        self.library.loop(*self.arguments)

    def from_python(self) -> None:
        segment = self.segment
        for tensor in self.feed:
            segment(tensor)

    def microseconds(self) -> np.ndarray:
        times = np.empty((ROUNDS, 2))
        for number, side in np.ndindex(times.shape):
            start = perf_counter()
            (self.from_c, self.from_python)[side]()
            times[number, side] = (perf_counter() - start) / CALLS * 1e6
        return np.median(times, axis=0)


def resident_kib() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() >> 10


def measure(bundle: Bundle, library: ctypes.CDLL) -> None:
    print(f"{bundle.folder}: import and load take {start_seconds(bundle):.3f} s")
    samples = typical_inputs(
        (), Preprocessing.assumed(bundle.interface.input.sample_shape), INPUTS
    ).samples
    inputs = np.stack([sample.tensor for sample in samples])
    trials = [Trial(bundle, inputs, library) for _ in range(TRIALS)]
    c, python = np.transpose([trial.microseconds() for trial in trials])
    low, middle, high = np.percentile(python - c, [25, 50, 75])
    print(
        f"  a call from C takes {np.median(c):.1f} µs; "
        f"Python adds {middle:.1f} (quartiles {low:.1f} and {high:.1f})"
    )
    before = resident_kib()
    for _ in range(1_000_000 // CALLS):
        trials[0].from_python()
    print(f"  a million calls change resident memory by {resident_kib() - before:+} KiB")


if __name__ == "__main__":
    for path in sys.argv[1:]:
        measure(Bundle.open(path), c_loop())
