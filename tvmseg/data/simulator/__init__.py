"""Simulated LiDAR sweeps of streets and car parks: the data that needs no download."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from pathlib import Path

import numpy as np

from tvmseg.data.dataset import Dataset
from tvmseg.data.grid import Grid
from tvmseg.data.recording import Frame, Part
from tvmseg.data.simulator.layout import STREET_REACH, random_scene
from tvmseg.data.simulator.lidar import Lidar, random_lidar
from tvmseg.data.simulator.terrain import ground_heights
from tvmseg.data.sweep import Sweep
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import DEFAULT_GRID, Preprocessing

VERSION = 1
"""Raise this when the scenes change, so that no store mixes two kinds."""
DEFAULT_SCENES, MAX_SCENES = 20_000, 2_000_000


def simulated_samples(
    count: int, seed: int = 0, *, training: bool = False, grid: Preprocessing = DEFAULT_GRID
) -> Dataset:
    """`count` independent scenes; scene i is the same whatever the count.

    Training draws from a stream of its own, so no seed here repeats a scene that a model saw.
    """
    if not isinstance(count, Integral) or not 1 <= count <= MAX_SCENES:
        raise TvmsegError(f"cannot simulate {count} scenes; ask for 1 to {MAX_SCENES:,}")
    if not isinstance(seed, Integral) or seed < 0:
        raise TvmsegError(f"the seed is {seed}; give a whole number, 0 or more")
    reach = Grid.of(grid).reach
    names = (f"simulated/{index:04}" for index in range(count))

    def read(indices: Sequence[int]) -> Iterator[Sweep]:
        for index in indices:
            stream = np.random.SeedSequence(seed, spawn_key=(int(training), index))
            yield simulated_sweep(np.random.default_rng(stream), reach)

    path = Path(f"the simulator (version {VERSION}, seed {seed}{', training' * training})")
    part = Part(
        path, "sweeps", Sweep, [Frame(name, name) for name in names], read, is_simulated=True
    )
    return Dataset.of_parts([part], grid, "simulated LiDAR scenes")


def dense_sweep(count: int, reach: float, seed: int) -> Sweep:
    """`count` returns in the order in which a sensor of 64 beams fires, for timing."""
    rng, columns = np.random.default_rng(seed), count // 32
    slopes = np.tan(np.radians(np.linspace(-25, 2, 64, dtype="f")))
    lidar = Lidar(1.8, slopes, np.linspace(0, 2 * np.pi, columns, False, dtype="f"), 0, 0, 100)
    points = lidar.scan(np.array(random_scene(reach, rng).solids).reshape(-1, 10), rng)
    kept = np.linspace(0, len(points) - 1, count).astype(int)
    return Sweep(points[kept], np.array([0, 0, lidar.height], "f"))


def simulated_sweep(rng: np.random.Generator, reach: float) -> Sweep:
    """For a grid that reaches so many metres from its centre."""
    scene, lidar = random_scene(reach, rng), random_lidar(max(reach, STREET_REACH), rng)
    points, boxes = lidar.scan(np.array(scene.solids).reshape(-1, 10), rng), scene.boxes()
    # Scanning level ground and then bending it is exact for a slope, and close for the rest.
    x, y = (np.concatenate([points[:, axis], boxes[:, axis]]) for axis in (0, 1))
    heights = ground_heights(x, y, rng)
    points[:, 2] += heights[: len(points)]
    boxes[:, 2] += heights[len(points) :]
    # A vehicle's frame is often centred on its rear axle, with the sensor ahead of that.
    ahead = rng.uniform(0, min(1.6, reach / 2)) * (rng.random() < 0.5)
    points[:, 0] += ahead
    boxes[:, 0] += ahead
    return Sweep(points, np.array([ahead, 0, lidar.height], dtype=np.float32), boxes)
