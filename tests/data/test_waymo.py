import copy
import shutil

import numpy as np
import pytest
from driving_data import SHARED, add_decoy, needs_shared, parts_of, refusal, sweeps_of
from scipy.spatial.distance import cdist
from waymo_files import LASER, SEGMENT, TIME, TIMES, segment, write

from tvmseg.data import read_samples
from tvmseg.data.readers import waymo_components

ROWS, POINTS = segment()
FILE = f"{SEGMENT}.parquet"
FIRST, SECOND = (f"[LiDARComponent].range_image_return{number}" for number in (1, 2))
CALIBRATION = "[LiDARCalibrationComponent]"


@pytest.fixture
def split(tmp_path):
    write(tmp_path / "training", ROWS)
    return tmp_path / "training"


def assert_same_points(sweep, expected):
    assert len(sweep.points) == len(expected)
    assert cdist(expected, sweep.points).min(axis=1).max() < 0.002


def test_both_returns_of_five_lasers_land_on_their_world_points_without_the_bonnet(split):
    for sweep, expected in zip(sweeps_of(split), POINTS, strict=True):
        assert_same_points(sweep, expected)
        np.testing.assert_allclose(sweep.origin, [1.43, 0, 2.18])


def test_boxes_are_the_vehicles_of_their_frame(split):
    sweeps = sweeps_of(split)
    assert [len(sweep.boxes) for sweep in sweeps] == [1, 1, 0, 1]
    np.testing.assert_allclose(sweeps[3].boxes, [[13, -3, 0.9, 4.5, 2, 1.8, 0.25]], rtol=1e-6)


def test_a_split_without_boxes_or_with_an_empty_table_of_them_is_unlabelled(split):
    write(split, {"lidar_box": []})
    assert sweeps_of(split)[0].boxes is None
    shutil.rmtree(split / "lidar_box")
    assert sweeps_of(split)[0].boxes is None


@pytest.mark.parametrize("row_group_size", [None, 3])
@pytest.mark.parametrize("wanted", [[0, 1, 2, 3], [1, 3], [2]])
def test_any_frames_come_from_rows_in_any_order(tmp_path, monkeypatch, row_group_size, wanted):
    monkeypatch.setattr(waymo_components, "FRAMES_HELD", 1)
    shuffle = np.random.default_rng(1).permutation
    write(tmp_path, {name: list(shuffle(rows)) for name, rows in ROWS.items()}, row_group_size)
    (part,) = parts_of(tmp_path)
    for number, sweep in zip(wanted, part.read(wanted), strict=True):
        assert_same_points(sweep, POINTS[number])


def test_a_second_return_may_be_absent(split):
    absent = {f"{SECOND}.values": None, f"{SECOND}.shape": None}
    write(split, {"lidar": [row | absent for row in ROWS["lidar"]]})
    assert len(sweeps_of(split)[0].points) == 15


@pytest.mark.parametrize("given", ["..", ".", "lidar", f"lidar/{FILE}"])
def test_a_segment_is_a_sequence_from_any_level_and_other_files_are_passed_over(split, given):
    add_decoy(split / "camera_image/a.npy")
    (split.parent / "notes.parquet").write_text("unrelated")
    (part,) = parts_of(split / given)
    assert [frame.sequence for frame in part.frames] == [SEGMENT] * 4
    assert part.frames[1].name.endswith(f"{SEGMENT}/{TIMES[1]}")
    assert {file.parent.name for file in part.companions} == set(ROWS) - {"lidar"}


def test_a_users_own_lidar_folder_is_not_taken_for_waymos(tmp_path):
    add_decoy(tmp_path / "lidar/a.npy")
    (tmp_path / "lidar/index.parquet").write_text("unrelated")
    assert len(read_samples(tmp_path)) == 1


@pytest.mark.parametrize("component", ROWS)
def test_a_missing_empty_or_cut_file_is_named(split, component):
    path = split / component / FILE
    path.write_bytes(path.read_bytes()[:-20])
    assert f"{path} is damaged" in refusal(split)
    path.write_bytes(b"")
    assert f"{path} is empty" in refusal(split)
    path.unlink()
    assert str(path.parent) in refusal(split)


def test_labels_without_sweeps_are_refused_unless_the_sweeps_are_given(split):
    shutil.copy(split / "lidar_box" / FILE, split / "lidar_box/9_0_000_20_000.parquet")
    assert "has no 9_0_000_20_000.parquet" in refusal(split)
    assert len(read_samples(split / "lidar")) == 4


@pytest.mark.parametrize(
    ("component", "change", "message"),
    [
        ("lidar", {LASER: 2}, "two rows with one key"),
        ("lidar", {TIME: 5}, "no row with the key 5, 2"),
        ("lidar", {TIME: None}, "has a gap"),
        ("lidar", {f"{FIRST}.shape": (2**30, 2**30, 4)}, "H×W×4"),
        ("lidar", {f"{FIRST}.shape": (-8, -60, 4)}, "H×W×4"),
        ("lidar", {f"{FIRST}.values": None}, "a row without"),
        ("lidar", {f"{FIRST}.values": [np.nan] * 1920}, "NaN"),
        ("lidar_pose", {TIME: 5}, "no row with the key"),
        ("lidar_pose", {"[LiDARPoseComponent].range_image_return1.shape": (60, 8, 6)}, "poses of"),
        ("vehicle_pose", {TIME: 5}, "no row with the key"),
        ("lidar_calibration", {f"{CALIBRATION}.extrinsic.transform": [0] * 16}, "not rigid"),
        ("lidar_calibration", {f"{CALIBRATION}.beam_inclination.values": [0.1]}, "1 beams"),
        ("lidar_calibration", {f"{CALIBRATION}.beam_inclination.min": -90.0}, "radians"),
        ("lidar_box", {"[LiDARBoxComponent].box.heading": np.nan}, "NaN"),
    ],
)
def test_a_bad_row_is_refused_with_its_file(split, component, change, message):
    rows = copy.deepcopy(ROWS[component])
    rows[0] |= change
    write(split, {component: rows})
    error = refusal(split)
    assert message in error and str(split / component / FILE) in error


def test_another_components_or_segments_table_is_refused(split):
    write(split, {"lidar_box": [row | {TIME: 5} for row in ROWS["lidar_box"]]})
    assert "no box at any sweep's time" in refusal(split)
    write(split, {"lidar": ROWS["lidar_pose"], "lidar_box": []})
    assert f"no columns named '{FIRST}.values'" in refusal(split)


@needs_shared
def test_waymos_own_poses_are_read_but_are_no_sweeps():
    root = SHARED / "data/waymo_v2"
    (file,) = (root / "vehicle_pose").iterdir()
    assert len(waymo_components.rows_by_key(file, TIME)) == 199
    position = waymo_components.read_vehicle_poses(file)[0][:3, 3]
    np.testing.assert_allclose(position, [860.59, 15568.67, -651.44], atol=0.01)
    for given in (root, file.parent, file):
        assert str(root / "lidar") in refusal(given)
