"""Compiles the method for many shapes, and races each against the peers.

    python scripts/measure_shapes.py [SHAPE:C ...]      # as in 96x160:200

Weights are random and masks are ragged, from tests/graphs.py; one cell in ten is positive.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter

import tvmseg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from graphs import segmenter

SHAPES = (
    *("1000:64", "6000:200", "28x28:40", "97x131:150", "120x160:300", "200x704:400"),
    *("12x1500:100", "1500x12:100", "480x640:256", "1024x1024:512", "20x96x96:256"),
    *("64x64x64:512", "45x54x45:300", "10x24x32x32:200"),
)
COMPILE = """
import sys, tvmseg
tvmseg.compile(sys.argv[1], out=sys.argv[2], tuned=False)
print(open("/proc/self/status").read())
"""


def measure(case: str, folder: Path) -> float:
    lengths, _, c = case.partition(":")
    model = segmenter(tuple(map(int, lengths.split("x"))), int(c), positive=0.1).save(folder)
    start = perf_counter()
    status = subprocess.check_output([sys.executable, "-c", COMPILE, model, folder / "bundle"])
    seconds, peak_kib = perf_counter() - start, int(status.partition(b"VmHWM:")[2].split()[0])
    report = tvmseg.bench(folder / "bundle", peers=True)
    assert report.timing and report.speedup
    peer = min(report.peers, key=lambda each: each.median_us)
    print(
        f"| {lengths.replace('x', '×')} | {c} | {report.timing.median_us:,.1f} | "
        f"{peer.median_us:,.1f} ({peer.name}) | {report.speedup:.2f}× | {seconds:.0f} s | "
        f"{peak_kib / 2**20:.1f} GiB |",
        flush=True,
    )
    return report.speedup


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        speedups = [measure(case, Path(name)) for case in sys.argv[1:] or SHAPES]
    print(f"Geometric mean {geometric_mean(speedups):.2f}×, least {min(speedups):.2f}×.")
