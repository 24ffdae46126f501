"""Races the built-in models against the hand-pruned peers, as rows for docs/performance.md.

    python scripts/measure_peers.py [C[:LAYERS] ...] [--target x86] [--precision f32,int8]
                                    [--batch 64] [--threads 2]

Without a configuration it takes the twelve of the paper's Table II. A model that is not in the
cache is trained first.
"""

import sys
import tempfile
from argparse import ArgumentParser, Namespace
from itertools import product
from pathlib import Path

import tvmseg
from tvmseg.model.limits import check_network
from tvmseg.target import load_target

TABLE_II = [*product((64, 128, 256, 512, 1024, 2048), (2, 3))]
HEADER = (
    *("c", "Layers", "Precision", "tvmseg, µs", "Slowest input, µs"),
    *("Fastest peer", "Its time, µs", "Against it"),
)


def configuration(text: str) -> tuple[int, int]:
    c, _, layers = text.partition(":")
    return int(c), int(layers or 2)


def measure(c: int, layers: int, precision: str, options: Namespace, out: Path) -> list[object]:
    calling = {"batch": options.batch, "threads": options.threads, "tuned": False}
    bundle = tvmseg.compile(None, options.target, precision, out, c=c, layers=layers, **calling)
    report = tvmseg.bench(bundle, peers=True, plain_peers=False, roofline=False)
    assert report.timing and report.slowest
    for absent in report.absent_peers:  # The ratio may flatter us without it.
        print(f"Left out {absent.name} ({absent.precision}): {absent.reason}", file=sys.stderr)
    peer = report.peers[0]
    return [
        *(c, layers, precision),
        *(f"{report.timing.median_us:,.1f}", f"{report.slowest.median_us:,.1f}"),
        *(f"{peer.name}, {peer.precision}", f"{peer.median_us:,.1f}", f"**{report.speedup:.2f}×**"),
    ]


def main(options: Namespace) -> None:
    configurations, target = options.configurations or TABLE_II, load_target(options.target)
    precisions = [*map(target.choose_precision, options.precision.split(","))]
    for c, layers in configurations:
        check_network(c, layers)
    print("|", " | ".join(HEADER), "|\n" + "|---" * len(HEADER) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for (c, layers), precision in product(configurations, precisions):
            row = measure(c, layers, precision, options, Path(folder, "bundle"))
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("configurations", nargs="*", type=configuration, metavar="C[:LAYERS]")
    parser.add_argument("--target", default="host")
    parser.add_argument("--precision", default="f32,int8", help="one or more, with commas between")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    try:
        main(parser.parse_args())
    except tvmseg.TvmsegError as error:
        sys.exit(f"error: {error}")
