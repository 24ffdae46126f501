import shutil

import numpy as np
import pytest
from driving_data import SHARED, add_decoy, count_inside, needs_shared, parts_of, refusal, sweeps_of

from tvmseg.data import read_samples

# The camera is 0.3 m ahead of the LiDAR. R0_rect undoes a quarter turn about its axis.
CALIB = """P0: 1 0 0 0 0 1 0 0 0 0 1 0
P2: 600 0 600 45 0 600 170 0 0 0 1 0
R0_rect: 0 1 0 -1 0 0 0 0 1
Tr_velo_to_cam: 0 0 1 0 0 -1 0 0 1 0 0 -0.3
"""
LABELS = """Car 0.00 0 1.85 387 181 423 203 1.50 1.80 4.00 -2.00 1.73 9.70 0.50
Cyclist 0.00 3 -1.65 676 163 688 193 1.86 0.60 2.02 4.59 1.32 45.84 -1.55
DontCare -1 -1 -10 503 169 590 190 -1 -1 -1 -1000 -1000 -1000 -10
"""
CAR = [[10, 2, 0.75, 4, 1.8, 1.5, -0.5 - np.pi / 2]]
POINTS = np.float32([[10, 2, -1, 0.3], [1.5, -1, -0.7, 0], [-5, 0, -1.73, 0.9]])


def write_frame(split, name, calib=CALIB, labels=LABELS):
    files = {f"velodyne/{name}.bin": POINTS.tobytes(), f"calib/{name}.txt": calib.encode()}
    if labels is not None:
        files[f"label_2/{name}.txt"] = labels.encode()
    for path, contents in files.items():
        (split / path).parent.mkdir(parents=True, exist_ok=True)
        (split / path).write_bytes(contents)


@pytest.fixture
def split(tmp_path):
    for name in ("000000", "000001"):
        write_frame(tmp_path / "training", name)
    return tmp_path / "training"


def test_a_frame_is_lifted_to_the_ground_and_its_vehicles_leave_the_cameras_frame(split):
    sweep, _ = sweeps_of(split)
    np.testing.assert_allclose(sweep.points, [[10, 2, 0.73], [-5, 0, 0]], atol=1e-6)
    np.testing.assert_allclose(sweep.origin, [0, 0, 1.73])
    np.testing.assert_allclose(sweep.boxes, CAR)
    assert sweep.labelled_fov_deg == pytest.approx(90)


def test_testing_has_no_truth_and_a_blank_label_file_has_no_vehicles(tmp_path):
    write_frame(tmp_path / "testing", "000000", labels=None)
    write_frame(tmp_path / "training", "000000", labels="\n")
    unlabelled, empty = sweeps_of(tmp_path)
    assert unlabelled.boxes is None and empty.boxes.shape == (0, 7)


@pytest.mark.parametrize(
    ("given", "count"), [("..", 2), (".", 2), ("velodyne", 2), ("velodyne/000001.bin", 1)]
)
def test_any_level_may_be_given_and_other_files_are_passed_over(split, given, count):
    for decoy in ("image_2/a.npy", "velodyne/a.npy", "../testing/image_2/a.npy"):
        add_decoy(split / decoy)
    (split.parent / "weights.bin").write_bytes(POINTS.tobytes())
    parts = parts_of(split / given)
    assert len(parts) == count
    assert parts[-1].companions == (split / "calib/000001.txt", split / "label_2/000001.txt")


def test_images_and_foreign_files_are_refused_when_given(split):
    add_decoy(split / "image_2/a.npy")
    assert "without sweeps" in refusal(split / "image_2")
    (split.parent / "weights.bin").write_bytes(POINTS.tobytes())
    assert "velodyne folder" in refusal(split.parent / "weights.bin")


def test_the_sequence_is_the_drive_or_else_the_day_of_the_calibration(split):
    write_frame(split, "000001", CALIB.replace("600", "6.0e2"))
    write_frame(split, "000002", CALIB.replace("600", "610"))
    first, second, third = read_samples(split).sequences
    assert first == second != third
    (mapping := split.parent / "devkit_object/mapping").mkdir(parents=True)
    (mapping / "train_rand.txt").write_text("2,3,1")
    assert "train_mapping.txt, which is missing" in refusal(split)
    (mapping / "train_mapping.txt").write_text("day a 0\nday b 0\nday c 0\n")
    assert read_samples(split).sequences == ("b", "c", "a")
    (mapping / "train_rand.txt").write_text("2,3")
    assert "no entry for" in refusal(split)
    (mapping / "train_rand.txt").write_text("2,3,0")
    assert "no line 0" in refusal(split)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", " \n\n"),
        lambda text: text.replace(" ", "\t").rstrip(),
        str.upper,
        str.lower,
    ],
)
def test_text_means_the_same_however_it_is_saved(tmp_path, saved):
    write_frame(tmp_path, "0", saved(CALIB), saved(LABELS))
    write_frame(tmp_path, "1", saved(CALIB), saved(LABELS.replace("\n", " 0.9\n")))
    np.testing.assert_allclose([sweep.boxes for sweep in sweeps_of(tmp_path)], [CAR, CAR])


@pytest.mark.parametrize(
    ("file", "contents", "message"),
    [
        ("label_2/000001.txt", LABELS[:-20], "line 3 of"),
        ("label_2/000001.txt", LABELS.replace("Car ", "Cra "), "'Cra'"),
        ("label_2/000001.txt", LABELS.replace("9.70", "9,70"), "'9,70'"),
        ("label_2/000001.txt", LABELS.replace("9.70", "nan"), "'nan'"),
        ("label_2/000001.txt", LABELS.replace("4.00", "-1"), "not positive"),
        ("label_2/000001.txt", LABELS.encode("utf-16"), "UTF-8"),
        ("label_2/000001.txt", "", "empty"),
        ("label_2/000001.txt", None, "missing"),
        ("label_2/000002.txt", LABELS, "no 000002.bin"),
        ("calib/000001.txt", None, "missing"),
        ("calib/000001.txt", "", "empty"),
        ("calib/000001.txt", CALIB[:-8], "line 4 of"),
        ("calib/000001.txt", CALIB + CALIB, "second time"),
        ("calib/000001.txt", CALIB.replace("P2", "P3"), "no line for P2"),
        ("calib/000001.txt", CALIB.replace("600", "0"), "focal length"),
        ("calib/000001.txt", CALIB.replace("-1", "0"), "not a rotation"),
        ("velodyne/000001.bin", b"", "empty"),
        ("velodyne/000001.bin", POINTS.tobytes()[:-3], "cut short"),
        ("velodyne/000001.bin", (POINTS * np.nan).tobytes(), "NaN"),
        ("velodyne/000001.bin", np.tile(POINTS[:, :3], (4, 1)).tobytes(), "reflectance"),
    ],
)
def test_a_bad_file_is_refused_with_its_path(split, file, contents, message):
    if contents is None:
        (split / file).unlink()
    else:
        (split / file).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    error = refusal(split)
    assert message in error and str(split / file) in error


def test_labels_without_any_sweeps_are_refused(split):
    shutil.rmtree(split / "velodyne")
    assert "velodyne is missing" in refusal(split.parent)


@needs_shared
def test_real_far_boxes_enclose_their_points():
    sweeps = sweeps_of(SHARED / "data/kitti_object")
    assert [len(sweep.boxes) for sweep in sweeps] == [0, 2, 1]
    for sweep in sweeps:
        assert 80 < sweep.labelled_fov_deg < 82
        near = sweep.points[np.hypot(*sweep.points[:, :2].T) < 6]
        assert abs(np.percentile(near[:, 2], 10)) < 0.2
        for box in sweep.boxes:
            # Without the road, a wider box must find no more.
            raised = sweep.points[sweep.points[:, 2] > box[2] - box[5] / 2 + 0.25]
            inside = count_inside(raised, box, margin=0.1)
            assert inside >= max(5, count_inside(raised, box, margin=0.3))
