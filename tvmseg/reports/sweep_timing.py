"""The time from a sweep's points to its mask, through a bundle's own code."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from tvmseg.data import read_samples
from tvmseg.data.grid import Grid
from tvmseg.data.simulator import dense_sweep
from tvmseg.data.sweep import Sweep
from tvmseg.preprocessing import Preprocessing
from tvmseg.reports.inputs import Paths
from tvmseg.reports.race import Contender, race
from tvmseg.runtime.local import LocalModel

POINTS, SWEEPS, ROUNDS = 120_000, 8, 10


@dataclass(frozen=True)
class SweepTiming:
    sweeps: str
    points: int
    """The median of the sweeps'."""
    grid_us: float
    """The median from points to grid."""
    mask_us: float
    """The median from points to mask."""


def timed_sweeps(data: Paths, preprocessing: Preprocessing) -> tuple[str, list[Sweep]]:
    """The first of the user's, if the data starts with sweeps."""
    origins = (
        (each.origin for each in islice(read_samples(data, preprocessing), SWEEPS)) if data else ()
    )
    own = [each.recording for each in origins if each and isinstance(each.recording, Sweep)]
    reach = Grid.of(preprocessing).reach
    sweeps = own or [dense_sweep(POINTS, reach, seed) for seed in range(SWEEPS)]
    ready = [Sweep(np.ascontiguousarray(s.points, "f4"), s.origin) for s in sweeps]
    return "your sweeps" if own else "simulated sweeps", ready


def time_sweeps(model: LocalModel, data: Paths, preprocessing: Preprocessing) -> SweepTiming:
    description, sweeps = timed_sweeps(data, preprocessing)

    def grid(sweep: Sweep) -> np.ndarray:
        return model.grid(sweep.points, sweep.origin)

    times = race([Contender(grid, sweeps), Contender(lambda s: model(grid(s)), sweeps)], ROUNDS)
    points = int(np.median([len(sweep.points) for sweep in sweeps]))
    return SweepTiming(description, points, *(float(np.median(each)) for each in times))
