"""Points to mask, raced against the tests' NumPy reference: measure_sweeps.py BUNDLE [DATA...]"""

import sys
from importlib import import_module
from pathlib import Path

import numpy as np

import tvmseg
from tvmseg.reports.race import Contender, race
from tvmseg.reports.sweep_timing import timed_sweeps
from tvmseg.runtime.bundle import Bundle


def main(folder: str, *data: str) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    reference = import_module("reference_inputs").reference_grid
    model, grid = tvmseg.load(folder), Bundle.open(folder).preprocessing
    assert grid is not None
    description, sweeps = timed_sweeps(data, grid)
    calls = {
        "NumPy, points to grid": lambda s: reference(
            s.points, s.origin, grid.shape, grid.cell_size
        ),
        "tvmseg, points to grid": lambda s: model.grid(s.points, s.origin),
        "tvmseg, points to mask": lambda s: model(model.grid(s.points, s.origin)),
    }
    medians = [np.median(times) for times in race([Contender(c, sweeps) for c in calls.values()])]
    print(f"{description}, of {np.median([len(sweep.points) for sweep in sweeps]):,.0f} points")
    for name, median in zip(calls, medians, strict=True):
        print(f"{name}: {median:,.0f} µs, {medians[0] / median:.1f}×")


if __name__ == "__main__":
    main(*sys.argv[1:])
