import numpy as np
import pytest
from reference_inputs import assert_same_grid, reference_grid

from tvmseg.data import occupancy_grid
from tvmseg.data.simulator import dense_sweep, simulated_sweep
from tvmseg.errors import TvmsegError
from tvmseg.preparation import host

ORIGIN = np.array([0, 0, 1.8])


def at(grid, x, y):
    return grid[int((12.8 - x) * 10), int((12.8 - y) * 10)]


def ground(slope=0.0):
    distance, bearing = np.meshgrid(np.arange(4, 25, 0.5), np.radians(np.arange(0.1, 360, 0.25)))
    x, y = (distance * np.cos(bearing)).ravel(), (distance * np.sin(bearing)).ravel()
    return np.stack([x, y, slope * x], axis=1)


def wall(heights, x=6.05):
    y, z = np.meshgrid(np.arange(2, 5, 0.02), heights)
    return np.stack([np.full(y.size, x), y.ravel(), z.ravel()], axis=1)


def street_with_wall():
    points = ground()
    x, y, _ = points.T
    hidden = (x > 6) & (y > x * 2 / 6) & (y < x * 5 / 6)
    return np.concatenate([points[~hidden], wall(np.arange(0, 3, 0.1))])


def test_a_wall_is_occupied_with_free_space_before_it_and_unknown_behind():
    grid = occupancy_grid(street_with_wall(), ORIGIN)
    assert (grid.shape, grid.dtype) == ((256, 256), np.float32)
    assert grid.min() >= 0 and grid.max() <= 1
    assert at(grid, 6.05, 3.5) > 0.9
    assert at(grid, 5, 3) == 0
    assert at(grid, 11, 6) == 0.5
    assert at(grid, 6.05, -3.5) == 0


@pytest.mark.parametrize(("shape", "cell"), [((256, 256), 0.1), ((101, 37), 0.5), ((9, 3), 0.02)])
def test_the_kernel_agrees_with_numpy(shape, cell):
    reach = max(shape) * cell / 2
    sweeps = [simulated_sweep(np.random.default_rng(seed), reach) for seed in range(20)]
    for sweep in (*sweeps, dense_sweep(120_000, reach, 0)):
        grid = occupancy_grid(sweep.points, sweep.origin, shape=shape, cell_size=cell)
        assert_same_grid(grid, reference_grid(sweep.points, sweep.origin, shape, cell))


def test_a_cached_library_that_was_cut_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("TVMSEG_CACHE", str(tmp_path / "whole"))
    expected = occupancy_grid(street_with_wall(), ORIGIN, shape=(8, 8), cell_size=2)
    (tmp_path / "cut/preparation").mkdir(parents=True)
    for file in (tmp_path / "whole/preparation").iterdir():
        (tmp_path / "cut/preparation" / file.name).write_bytes(file.read_bytes()[:2000])
    monkeypatch.setenv("TVMSEG_CACHE", str(tmp_path / "cut"))
    host._library.cache_clear()
    found = occupancy_grid(street_with_wall(), ORIGIN, shape=(8, 8), cell_size=2)
    np.testing.assert_array_equal(found, expected)


def test_no_points_leave_every_cell_unknown():
    assert (occupancy_grid(np.empty((0, 3)), ORIGIN) == 0.5).all()


@pytest.mark.parametrize("slope", [-0.19, -0.1, 0, 0.1, 0.19])
def test_sloping_ground_is_no_obstacle(slope):
    assert occupancy_grid(ground(slope), ORIGIN).max() <= 0.5


def test_overhanging_branches_are_no_obstacle():
    points = np.concatenate([ground(), wall([2.6, 3, 3.5])])
    assert at(occupancy_grid(points, ORIGIN), 6.05, 3.5) == 0


def test_reflections_below_the_road_do_not_turn_the_road_into_an_obstacle():
    points = np.concatenate([ground(), [[8.4, 1, -1.2], [8.4, 0.4, -1.1], [7.6, 1, -1.2]]])
    assert occupancy_grid(points, ORIGIN).max() <= 0.5


def test_shadows_fall_away_from_the_sensor_wherever_it_is():
    grid = occupancy_grid(wall([0.5, 1.0, 1.5]), [10, 3.5, 1.0])
    assert at(grid, 7, 3.5) == 0
    assert at(grid, 5.5, 3.5) > 0.5


def test_the_order_and_layout_of_points_do_not_matter():
    points = street_with_wall().astype(np.float16)
    shuffled = np.asfortranarray(np.random.default_rng(0).permutation(points), dtype=np.float64)
    np.testing.assert_array_equal(occupancy_grid(points, ORIGIN), occupancy_grid(shuffled, ORIGIN))


@pytest.mark.parametrize(
    ("points", "origin", "message"),
    [
        (np.zeros((5, 4)), ORIGIN, "N×3"),
        ([[1, 2, 3], [4]], ORIGIN, "not an array"),
        (np.zeros((5, 3), complex), ORIGIN, "real numbers"),
        ([[1, np.nan, 0]], ORIGIN, "NaN"),
        ([[1, 1e300, 0]], ORIGIN, "too large"),
        ([[1, 1e30, 0]], ORIGIN, "give metres"),
        (np.broadcast_to(0.0, (10**9, 3)), ORIGIN, "thin them"),
        (np.zeros((5, 3)), [0, 0], "'origin' has shape"),
        (np.zeros((5, 3)), [0, np.inf, 0], "infinity"),
        (np.zeros((5, 3)), [500, 0, 2], "vehicle's own frame"),
    ],
)
def test_bad_points_and_origins_are_refused(points, origin, message):
    with pytest.raises(TvmsegError, match=message):
        occupancy_grid(points, origin)
