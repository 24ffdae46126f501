import shutil

import numpy as np
import pyarrow as pa
import pytest
from driving_data import SHARED, add_decoy, count_inside, needs_shared, parts_of, refusal, sweeps_of
from scipy.spatial.transform import Rotation

from tvmseg.data import read_samples
from tvmseg.data.readers import argoverse

TIMES = [315966265259836000 + step * 10**8 for step in range(3)]
SWEEP = f"sensors/lidar/{TIMES[0]}.feather"
CALIBRATION = "calibration/egovehicle_SE3_sensor.feather"
POINTS = dict(zip("xyz", np.float16([[10, 2, -6], [2, 0.5, 0], [1, 1, -0.25]]), strict=True))
MOUNTINGS = {"sensor_name": ["down_lidar", "up_lidar"], "tx_m": [1.3, 1.4]}
MOUNTINGS |= {"ty_m": [0.0, 0.1], "tz_m": [1.5, 1.7]}
TURN = Rotation.from_euler("ZYX", [2.5, 0.05, -0.03]).as_quat()
BOX = {"tx_m": 10.0, "ty_m": 2.0, "tz_m": 0.5, "length_m": 4.0, "width_m": 2.0, "height_m": 1.5}
BOX |= dict(zip(["qx", "qy", "qz", "qw"], TURN, strict=True))
ANNOTATIONS = {name: [value] * 4 for name, value in BOX.items()} | {
    "timestamp_ns": [TIMES[2], TIMES[0], TIMES[0], TIMES[2]],
    "category": ["BUS", "PEDESTRIAN", "REGULAR_VEHICLE", "VEHICULAR_TRAILER"],
}


def write(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(columns)
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_file(path, table.schema, options=options) as file:
        file.write(table)


@pytest.fixture
def log(tmp_path):
    log = tmp_path / "sensor/val/first"
    for time in TIMES:
        write(log / f"sensors/lidar/{time}.feather", POINTS)
    write(log / "annotations.feather", ANNOTATIONS)
    write(log / CALIBRATION, MOUNTINGS)
    return log


def test_a_sweep_is_lifted_to_the_ground_with_the_vehicles_of_its_time(log):
    sweeps = sweeps_of(log)
    assert [len(sweep.boxes) for sweep in sweeps] == [1, 0, 2]
    np.testing.assert_allclose(sweeps[0].points, [[10, 2, 1.33], [-6, 0, 0.08]], atol=1e-6)
    np.testing.assert_allclose(sweeps[0].origin, [1.4, 0.1, 2.03], atol=1e-6)
    np.testing.assert_allclose(sweeps[0].boxes, [[10, 2, 0.83, 4, 2, 1.5, 2.5]], atol=1e-6)


def test_a_test_log_needs_neither_annotations_nor_calibration(log):
    (log / "annotations.feather").unlink()
    (log / CALIBRATION).unlink()
    assert "annotations.feather, which is missing" in refusal(log)
    sweep, *_ = sweeps_of(log.parent.rename(log.parent.with_name("test")))
    assert sweep.boxes is None
    np.testing.assert_allclose(sweep.origin, [1.35, 0, 1.97], atol=1e-6)


@pytest.mark.parametrize("given", ["../../..", "..", ".", "sensors", "sensors/lidar", SWEEP])
def test_a_log_is_a_sequence_from_any_level_and_other_files_are_passed_over(log, given):
    add_decoy(log / "map/ground_height.npy")
    add_decoy(log / "sensors/cameras/ring_front_center/a.npy")
    write(log.parent / "table.feather", POINTS)
    (part,) = parts_of(log / given)
    assert [frame.sequence for frame in part.frames] == ["first"] * (1 if given == SWEEP else 3)
    assert part.frames[0].name.endswith(str(TIMES[0]))
    files = {log / name for name in (SWEEP, CALIBRATION, "annotations.feather")}
    assert files <= {part.path, *part.companions}


@pytest.mark.parametrize("given", ["map", "sensors/cameras", "sensors/cameras/ring_front_center"])
def test_maps_and_images_are_refused_when_given(log, given):
    add_decoy(log / given / "a.npy")
    assert "without sweeps" in refusal(log / given)


def test_annotations_are_read_once_until_they_change(log, monkeypatch):
    names, read = [], argoverse.read_feather
    monkeypatch.setattr(argoverse, "read_feather", lambda *a: names.append(a[0].name) or read(*a))
    sweeps_of(*(log / "sensors/lidar").iterdir())
    assert names.count("annotations.feather") == 1
    write(log / "annotations.feather", ANNOTATIONS | {"category": ["DOG"] * 4})
    assert not len(sweeps_of(log)[0].boxes)


@pytest.mark.parametrize(
    ("file", "columns", "message"),
    [
        (SWEEP, {"x": [1.0], "y": [1.0]}, "no columns named 'z'"),
        (SWEEP, POINTS | {"z": [1, None, 1.0]}, "NaN"),
        (SWEEP, POINTS | {"z": ["a", "b", "c"]}, "real numbers"),
        (SWEEP, {name: values[:0] for name, values in POINTS.items()}, "no points"),
        ("sensors/lidar/copy.feather", POINTS, "not named by its time"),
        ("annotations.feather", POINTS, "no columns named 'timestamp_ns'"),
        ("annotations.feather", ANNOTATIONS | {"qw": [np.nan] * 4}, "NaN"),
        ("annotations.feather", ANNOTATIONS | {"category": [1] * 4}, "not text"),
        ("annotations.feather", ANNOTATIONS | {"timestamp_ns": [3e17] * 4}, "integers"),
        ("annotations.feather", ANNOTATIONS | {"timestamp_ns": [5] * 4}, "no row near"),
        (CALIBRATION, MOUNTINGS | {"sensor_name": ["a", "b"]}, "up_lidar"),
    ],
)
def test_a_bad_table_is_refused_with_its_path(log, file, columns, message):
    write(log / file, columns)
    error = refusal(log)
    assert message in error and str(log / file) in error


@pytest.mark.parametrize("file", [SWEEP, CALIBRATION, "annotations.feather"])
def test_a_cut_or_empty_file_is_named(log, file):
    (log / file).write_bytes((log / file).read_bytes()[:-20])
    assert f"{log / file} is damaged" in refusal(log)
    (log / file).write_bytes(b"")
    assert f"{log / file} is empty" in refusal(log)


def test_annotations_without_sweeps_are_refused(log):
    shutil.rmtree(log / "sensors/lidar")
    assert "holds no sweeps" in refusal(log.parent)


@needs_shared
def test_real_boxes_hold_the_points_that_argo_counted_and_stand_on_the_ground():
    root = SHARED / "data/av2"
    frames = [frame for part in parts_of(root) for frame in part.frames]
    assert len(set(read_samples(root).sequences)) == 2
    for frame, sweep in zip(frames, sweeps_of(root), strict=True):
        table = pa.ipc.open_file(root / "sensor/val" / frame.sequence / "annotations.feather")
        rows = table.read_all()
        rows = rows.filter(rows["timestamp_ns"].to_numpy() == int(frame.name.rpartition("/")[2]))
        counted = {np.float32(row["tx_m"]): row["num_interior_pts"] for row in rows.to_pylist()}
        near = sweep.boxes[np.hypot(*sweep.boxes[:, :2].T) < 20]
        assert len(near) > 3
        for box in near:
            expected = counted[np.float32(box[0])]
            assert count_inside(sweep.points, box) == pytest.approx(expected, rel=0.02, abs=2)
        beside = near[np.abs(near[:, 1]) < 7]  # One road falls away beyond that.
        np.testing.assert_allclose(beside[:, 2] - beside[:, 5] / 2, 0, atol=0.12)
