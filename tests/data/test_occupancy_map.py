import numpy as np
import pytest

from tvmseg.data.grid import Grid
from tvmseg.data.occupancy_map import OccupancyMap, cells_inside
from tvmseg.data.recording import Frame
from tvmseg.data.tiling import Tiling
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import Preprocessing

MODEL = Preprocessing((12, 16), 0.1)


def tiles(recording, model=MODEL):
    frame = Frame("map", "site", recording.values.shape, recording.resolution)
    samples = list(recording.samples(frame, model))
    assert len(samples) == OccupancyMap.count(frame, model)
    return samples


def noise(shape):
    return np.random.default_rng(0).random(shape, np.float32)


def test_a_cell_lands_where_a_sweep_would_put_it():
    drawn = np.zeros((16, 12), np.float32)
    drawn[2, 9] = 1  # 0.35 m right of the centre, and 0.55 m above it.
    (sample,) = tiles(OccupancyMap(drawn, 0.1))
    box = np.array([[0.35, 0.55, 0, 0.05, 0.05, 1, 0]])
    np.testing.assert_array_equal(sample.tensor, Grid.of(MODEL).cells_in_boxes(box))
    assert (sample.name, sample.truth, sample.labelled) == ("map", None, None)


def test_a_small_map_is_centred_in_unknown_cells_that_do_not_count():
    (sample,) = tiles(OccupancyMap(np.ones((6, 4), np.float32), 0.1, np.ones((6, 4), bool)))
    inside = np.pad(np.ones((4, 6), bool), [(4, 4), (5, 5)])
    np.testing.assert_array_equal(sample.tensor, np.where(inside, 1, 0.5))
    np.testing.assert_array_equal([sample.truth, sample.labelled], [inside, inside])


@pytest.mark.parametrize("shape", [(1, 1), (16, 12), (17, 12), (15, 13), (3, 70), (41, 55)])
def test_tiles_restore_to_the_map_and_count_each_labelled_cell_once(shape):
    values = noise(shape)
    recording = OccupancyMap(values, float(np.float32(0.1)), values > 0.6, values > 0.2)
    samples = tiles(recording)
    np.testing.assert_array_equal(recording.restore([s.tensor for s in samples], MODEL), values)
    counted = np.concatenate([s.tensor[s.labelled] for s in samples])
    np.testing.assert_array_equal(np.sort(counted), np.sort(values[values > 0.2]))
    assert all((s.truth == (s.tensor > 0.6)).all() for s in samples)
    assert len({s.name for s in samples}) == len(samples)
    assert {s.sequence for s in samples} == {"site"}


@pytest.mark.parametrize("side", [1, 2, 7, 16])
def test_tiles_overlap_and_each_cell_comes_from_the_most_central(side):
    for length in range(side, 6 * side):
        tiling, cells = Tiling((length,), (side,)), np.arange(length)
        cuts = np.array([tile.cut(cells, -1) for tile in tiling])
        assert (cuts[:-1, -1] + 1 - cuts[1:, 0] >= side // 4).all()
        distances = tiling.join([abs(cut - cut.mean()) for cut in cuts])
        np.testing.assert_array_equal(distances, abs(cells[:, None] - cuts.mean(1)).min(1))


@pytest.mark.parametrize("resolution", [0.025, 0.05, 0.2])
def test_another_resolution_keeps_places_in_metres(resolution):
    def ramp(x, y):
        return 0.5 + 0.3 * x + 0.1 * y

    x, y = (np.arange((resolution - side) / 2, side / 2, resolution) for side in (1.2, 1.6))
    recording = OccupancyMap(ramp(x, y[::-1, None]).astype(np.float32), resolution)
    (sample,) = tiles(recording)
    rows, columns = Grid.of(MODEL).centres
    expected = ramp(rows[:, None], columns)
    np.testing.assert_allclose(sample.tensor[1:-1, 1:-1], expected[1:-1, 1:-1], atol=1e-5)
    np.testing.assert_allclose(
        recording.restore([sample.tensor], MODEL), recording.values, atol=0.03
    )


def test_a_model_without_a_cell_size_takes_the_maps_own():
    (sample,) = tiles(OccupancyMap(values := noise((16, 12)), 0.03), Preprocessing((12, 16)))
    np.testing.assert_array_equal(sample.tensor, values.T[::-1])


@pytest.mark.parametrize(
    ("shape", "resolution", "model", "cause"),
    [
        ((9, 9), 0.1, Preprocessing((4, 4, 4)), "2-D occupancy grids"),
        ((9, 9), 0.1, Preprocessing((4, 4), resize=True), "stretched"),
        ((9, 9), 0.1, Preprocessing((4, 4), normalise=True), "normalised"),
        ((4000, 4000), 5, MODEL, "resolution is in metres"),
        ((9, 9), 1e308, MODEL, "resolution is in metres"),
        ((1, 2**21), 0.1, Preprocessing((256, 256), 0.1), "crop it"),
        ((4000, 4000), 0.1, Preprocessing((2, 2), 0.1), "tiles"),
    ],
)
def test_what_cannot_work_is_refused_from_the_header(shape, resolution, model, cause):
    with pytest.raises(TvmsegError, match=cause):
        OccupancyMap.count(Frame("map", "", shape, resolution), model)


def test_probabilities_make_a_mask_but_scores_do_not():
    assert cells_inside(np.array([0, 0.4, 0.6, 1]), Frame("a", "")).tolist() == [0, 0, 1, 1]
    with pytest.raises(TvmsegError, match="threshold"):
        cells_inside(np.array([0.2, -3]), Frame("a", ""))
