import subprocess
import sys

import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from tvmseg.data import simulated_samples
from tvmseg.data.grid import Grid
from tvmseg.data.simulator.layout import random_scene
from tvmseg.data.simulator.lidar import Lidar
from tvmseg.data.simulator.scene import Footprint, Material, Scene
from tvmseg.errors import TvmsegError


def grids(*arguments, **options):
    return [sample.tensor.tobytes() for sample in simulated_samples(*arguments, **options)]


def test_a_seed_gives_the_same_scenes_whatever_the_count():
    assert grids(3, 7) == grids(5, 7)[:3]


def test_no_seed_repeats_another_seed_or_a_training_scene():
    scenes = grids(5, 0) + grids(5, 1) + grids(5, 0, training=True)
    assert len(set(scenes)) == 15


def test_scenes_are_independent_labelled_grids_with_vehicles_where_obstacles_are():
    samples = list(simulated_samples(50, 0))
    assert len({sample.name for sample in samples}) == 50
    assert len({sample.sequence for sample in samples}) == 50
    tensors = np.array([sample.tensor for sample in samples])
    truths = np.array([sample.truth for sample in samples])
    assert (tensors.dtype, truths.dtype, truths.shape) == (np.float32, bool, (50, 256, 256))
    assert 0.01 < truths.mean() < 0.1
    assert tensors[truths].mean() > 0.5 > 2 * tensors[~truths].mean()
    near_vehicles = binary_dilation(truths, np.ones((1, 9, 9)))
    assert 0.2 < near_vehicles[tensors > 0.9].mean() < 0.9  # The rest is walls and clutter.


def test_vehicles_never_overlap_each_other_or_the_sensor():
    for seed in range(30):
        boxes = random_scene(12.8, np.random.default_rng(seed)).boxes()
        cover = sum((Grid().cells_in_boxes(box[None]) for box in boxes), np.zeros((256, 256)))
        assert cover.max() <= 1
        assert not cover[110:146, 120:136].any()


def test_rays_stop_at_the_first_solid_or_at_the_ground():
    scene, hard = Scene(17), Material(depth=0)
    scene.add(Footprint(6, 0, 2, 2, 0), 0, 1.6, hard)
    scene.add(Footprint(12, 0, 1, 4, 0), 0, 5, hard)
    slopes, bearings = np.float32([-0.5, -0.2, -0.06, -0.01]), np.float32([0, np.pi / 2])
    lidar = Lidar(2.0, slopes, bearings, blind_radius=0, dropout=0, max_range=40)
    points = lidar.scan(np.array(scene.solids), np.random.default_rng(0))
    ahead = [[4, 0, 0], [5, 0, 1], [0.4 / 0.06, 0, 1.6], [11.5, 0, 1.885]]  # Road, face, roof, wall
    left = [[0, 4, 0], [0, 10, 0], [0, 2 / 0.06, 0]]
    np.testing.assert_allclose(points, ahead + left, atol=0.05)


@pytest.mark.parametrize(("count", "seed"), [(0, 0), (10**12, 0), (2.5, 0), (1, -1)])
def test_a_bad_count_or_seed_is_refused(count, seed):
    with pytest.raises(TvmsegError):
        simulated_samples(count, seed)


def test_data_needs_neither_pytorch_nor_tvm_nor_scipy():
    list(simulated_samples(1))  # The grid's code is compiled once.
    script = (
        "import sys, tvmseg.data; list(tvmseg.data.simulated_samples(1, 0));"
        "assert not {'torch', 'tvm', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
