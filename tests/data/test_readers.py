import io
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tvmseg.data import occupancy_grid, read_samples
from tvmseg.data.grid import Grid
from tvmseg.errors import TvmsegError

SWEEPS = Path(__file__).parents[3] / "shared/data/sweeps"
STACK = np.arange(60).reshape(3, 4, 5)
SWEEP = {
    "points": np.asfortranarray(np.random.default_rng(0).uniform(-9, 9, (200, 3)), np.float16),
    "origin": np.float32([0, 0, 1.7]),
}
BOXES = np.float32([[5, 1, 0.8, 4, 2, 1.6, 0.3]])


def refusal(paths, shape=None):
    with pytest.raises(TvmsegError) as caught:
        list(read_samples(paths, shape))
    message = str(caught.value)
    assert "\n" not in message and "; " in message
    return message


def header_of(shape):
    stream = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, fields)
    return stream.getvalue()


def test_a_sweep_gives_its_grid_truth_and_labelled_cells(tmp_path):
    np.savez(tmp_path / "a.npz", **SWEEP, boxes=BOXES, labelled_fov_deg=np.float32(80))
    (sample,) = read_samples([tmp_path / "a.npz"], (256, 256))
    assert sample.name == "a"
    np.testing.assert_array_equal(sample.tensor, occupancy_grid(**SWEEP))
    np.testing.assert_array_equal(sample.truth, Grid().cells_in_boxes(BOXES))
    np.testing.assert_array_equal(sample.labelled, Grid().cells_in_view(80))


def test_a_sweep_without_boxes_has_no_truth_and_one_with_no_vehicle_has_an_empty_truth(tmp_path):
    np.savez(tmp_path / "a.npz", **SWEEP)
    np.savez(tmp_path / "b.npz", **SWEEP, boxes=[], labelled_fov_deg=360)
    unlabelled, empty = read_samples([tmp_path])
    assert unlabelled.truth is None
    assert not empty.truth.any() and empty.labelled is None


@pytest.mark.parametrize("dtype", ["<f2", ">f8", "u1", "i8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_stacks_of_any_real_type_and_order_become_float32_rows(tmp_path, dtype, order):
    stack = np.asarray(STACK.astype(dtype), order=order)
    np.save(tmp_path / "a.npy", stack)
    np.savez_compressed(tmp_path / "b.npz", inputs=stack)
    samples = read_samples([tmp_path], (4, 5))
    assert len(samples) == 6
    assert [sample.name for sample in samples][2:4] == ["a/0002", "b/0000"]
    for sample, row in zip(samples, [*stack, *stack], strict=True):
        assert sample.tensor.dtype == np.float32 and sample.tensor.flags.c_contiguous
        np.testing.assert_array_equal(sample.tensor, row)


@pytest.mark.parametrize("shape", [None, (3, 4, 5)])
def test_an_npy_is_one_tensor_unless_the_shape_makes_it_a_stack(tmp_path, shape):
    np.save(tmp_path / "a.npy", STACK)
    assert [sample.tensor.shape for sample in read_samples([tmp_path], shape)] == [(3, 4, 5)]


def test_the_keys_of_an_npz_tell_one_sample_from_a_stack(tmp_path):
    truth, labelled = STACK % 3 * 100, STACK > 7
    np.savez(tmp_path / "a.npz", input=STACK, truth=truth, labelled=labelled)
    np.savez(tmp_path / "b.npz", inputs=STACK, truths=truth, labelled=labelled)
    (single,), rows = (read_samples([tmp_path / name]) for name in ("a.npz", "b.npz"))
    for found in (single.truth, [row.truth for row in rows]):
        np.testing.assert_array_equal(found, truth > 0, strict=True)
    for found in (single.labelled, [row.labelled for row in rows]):
        np.testing.assert_array_equal(found, labelled, strict=True)


def test_a_folder_or_a_stack_is_a_sequence_unless_the_stack_names_its_own(tmp_path):
    for name in ("a/0", "a/1", "b/0"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.savez(tmp_path / name, input=STACK[0])
    np.savez(tmp_path / "c.npz", inputs=STACK)
    np.savez(tmp_path / "d.npz", inputs=STACK, sequences=["x", "y", "x"])
    samples = read_samples([tmp_path])
    assert samples.sequences == tuple(sample.sequence for sample in samples)
    numbers = np.unique(samples.sequences, return_inverse=True)[1]
    assert numbers.tolist() == [0, 0, 1, 2, 2, 2, 3, 4, 3]


def test_names_stay_unique_and_relative(tmp_path):
    for folder in ("left", "right", "right/0"):
        (tmp_path / folder).mkdir()
        np.savez(tmp_path / folder / "0.npz", input=STACK)
    np.save(tmp_path / "left/0.npy", STACK)
    paths = [tmp_path / "left", tmp_path / "left/../right", tmp_path / "left/0.npz"]
    names = [sample.name for sample in read_samples(paths)]
    assert names == ["left/0", "left/0-2", "right/0/0", "right/0-2"]


def test_folders_follow_links_once_and_pass_over_hidden_and_foreign_files(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "elsewhere").mkdir()
    np.save(tmp_path / "elsewhere/a.npy", STACK)
    (tmp_path / "data/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/loop").symlink_to(tmp_path / "data")
    (tmp_path / "data/._a.npy").write_text("metadata")
    (tmp_path / "data/notes.txt").write_text("notes")
    assert [sample.name for sample in read_samples([tmp_path / "data"])] == ["link/a"]


def test_values_are_read_only_when_reached(tmp_path):
    np.save(tmp_path / "a.npy", [[1.0], [np.nan]])
    samples = iter(read_samples([tmp_path], (1,)))
    assert next(samples).tensor == 1
    with pytest.raises(TvmsegError, match=r"row 1 of .*a\.npy holds NaN"):
        next(samples)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"other": STACK}, "holds no samples"),
        ({"input": np.array([{}, None])}, "type object"),
        ({"input": STACK * 1j}, "type complex"),
        ({"input": 3.0}, "with an axis"),
        ({"input": [1, np.inf]}, "infinity"),
        ({"input": STACK, "truths": STACK}, "mixes"),
        ({"input": STACK, "truth": STACK[0]}, "shape of 'input'"),
        ({"input": STACK, "truth": STACK / 7}, "fractional"),
        ({"input": STACK, "truth": -STACK}, "negative"),
        ({"inputs": STACK[:0]}, "0 rows"),
        ({"inputs": STACK, "sequences": [1]}, "'sequences'"),
        ({"points": SWEEP["points"]}, "no 'origin'"),
        ({**SWEEP, "points": np.zeros((3, 9))}, "N×3"),
        ({**SWEEP, "points": np.full((9, 3), np.nan)}, "NaN"),
        ({**SWEEP, "boxes": BOXES[:, :5]}, "N×7"),
        ({**SWEEP, "boxes": -BOXES}, "not positive"),
        ({**SWEEP, "boxes": BOXES, "labelled_fov_deg": np.nan}, "give an angle"),
        ({**SWEEP, "boxes": BOXES, "labelled_fov_deg": [1, 2]}, "one angle"),
    ],
)
def test_bad_contents_are_refused_with_the_path(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    error = refusal([tmp_path])
    assert message in error and "bad.npz" in error


def test_a_shape_other_than_the_models_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", STACK)
    np.savez(tmp_path / "b.npz", input=STACK)
    np.savez(tmp_path / "c.npz", inputs=STACK)
    np.savez(tmp_path / "d.npz", **SWEEP)
    for path in tmp_path.iterdir():
        assert "(5, 4)" in refusal([path], (5, 4))


def test_paths_without_data_are_refused(tmp_path):
    (tmp_path / "a.txt").write_text("text")
    assert "no data" in refusal([])
    assert "No such file" in refusal([tmp_path / "missing.npz"])
    assert "holds no data" in refusal([tmp_path])
    assert "known format" in refusal([tmp_path / "a.txt"])
    (tmp_path / "b.npy").symlink_to(tmp_path / "missing")
    assert "broken link" in refusal([tmp_path])


def test_a_file_under_the_other_suffix_is_refused(tmp_path):
    with (tmp_path / "a.npz").open("wb") as npy, (tmp_path / "b.npy").open("wb") as npz:
        np.save(npy, STACK)
        np.savez(npz, input=STACK)
    for path in tmp_path.iterdir():
        assert f"not a NumPy {path.suffix}" in refusal([path])


def test_a_huge_declared_size_is_refused_before_anything_is_allocated(tmp_path):
    (tmp_path / "a.npy").write_bytes(header_of((10**12, 4, 5)))
    with zipfile.ZipFile(tmp_path / "b.npz", "w") as archive:
        archive.writestr("inputs.npy", header_of((10**12, 4, 5)))
    for path in tmp_path.iterdir():
        assert "cut short" in refusal([path], (4, 5))


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
def test_a_cut_file_is_refused_and_a_changed_byte_never_escapes_as_another_error(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    if suffix == ".npy":
        np.save(path, STACK.astype("u1"))
    else:
        np.savez_compressed(path, inputs=STACK, truths=STACK > 9)
    whole = path.read_bytes()
    for position in range(len(whole)):
        path.write_bytes(whole[:position])
        assert path.name in refusal([path])
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            list(read_samples([path]))
        except TvmsegError as error:
            assert "\n" not in str(error)


@pytest.mark.skipif(not SWEEPS.is_dir(), reason="the real sweeps in ../shared are absent")
@pytest.mark.parametrize("source", ["astyx", "kitti_0005", "lyft_a005"])
def test_real_vehicles_are_occupied_and_most_other_cells_are_not(source):
    samples = list(read_samples(sorted((SWEEPS / source).iterdir())[::5]))
    tensors = np.array([sample.tensor for sample in samples])
    truths = np.array([sample.truth for sample in samples])
    assert tensors[truths].mean() > 0.6
    assert tensors[~truths].mean() < 0.35
