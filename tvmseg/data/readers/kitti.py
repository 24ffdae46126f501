"""KITTI's object benchmark: a split has `velodyne`, `calib` and, if it is labelled, `label_2`."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tvmseg.data.checks import finite_float32
from tvmseg.data.readers.data_set_files import (
    beside_the_sweeps,
    companion,
    files_in,
    paired_sweeps,
)
from tvmseg.data.readers.kitti_text import drive_of, read_calibration, read_vehicles
from tvmseg.data.readers.reader import Reader, Source, reading
from tvmseg.data.readers.vehicle import Vehicle
from tvmseg.data.recording import Frame, Part
from tvmseg.data.sweep import Sweep
from tvmseg.errors import TvmsegError
from tvmseg.preparation.settings import MAX_POINTS
from tvmseg.preprocessing import Preprocessing

SUFFIX = ".bin"
SWEEPS, CALIBRATIONS, LABELS = "velodyne", "calib", "label_2"
OTHER_FOLDERS = CALIBRATIONS, LABELS, "image_2", "image_3", "prev_2", "prev_3"
MAPPING_FOLDERS = "mapping", "devkit_object/mapping", "devkit/mapping", "."
MAPPING_FILES = "train_rand.txt", "train_mapping.txt"
POINT_BYTES = 16
MAX_REFLECTANCE = 255
POINT_FORMAT = "x, y, z and reflectance as float32"

# The frame is the LiDAR's. The width takes in the false returns that appear beside the roof.
CAR = Vehicle(rear=-2.0, front=2.7, half_width=1.6, ground=-1.73)


def find_split(folder: Path) -> list[Path] | None:
    if _is_split(folder):
        texts = files_in(folder / LABELS, ".txt") + files_in(folder / CALIBRATIONS, ".txt")
        # Labelling tools leave files such as classes.txt among the labels.
        return paired_sweeps(folder / SWEEPS, SUFFIX, (t for t in texts if t.stem.isdecimal()))
    if folder.name == SWEEPS and _is_split(folder.parent):
        return paired_sweeps(folder, SUFFIX, ())
    if folder.name in OTHER_FOLDERS and _is_split(folder.parent):
        raise beside_the_sweeps(folder, "KITTI", folder.parent)
    if folder.name == "testing" and _is_split(folder.with_name("training")):
        # The archives of images and calibrations make this folder even where no sweeps fill it.
        return [] if any((folder / name).is_dir() for name in OTHER_FOLDERS) else None
    return None


def open_frame(source: Source, _: Preprocessing | None) -> Part | None:
    path = source.path
    if path.parent.name != SWEEPS:
        return None
    _check_size(path)
    split, text_name = path.parents[1], f"{path.stem}.txt"
    calib = companion(split / CALIBRATIONS / text_name, path)
    labels = (
        [companion(split / LABELS / text_name, path)] if os.path.lexists(split / LABELS) else []
    )
    mapping = _mapping_files(split)
    # The rig was calibrated once a day, so equal values keep all of a day's drives together.
    sequence = drive_of(path, *mapping) if mapping else f"day {read_calibration(calib).identity}"

    def read(_: Sequence[int]) -> Iterator[Sweep]:
        calibration = read_calibration(calib)
        boxes = read_vehicles(labels[0], calibration) if labels else None
        yield CAR.sweep(_read_points(path), np.zeros(3), boxes, calibration.view_deg)

    frames = [Frame(source.name, sequence)]
    return Part(path, "sweeps", Sweep, frames, read, (calib, *labels, *mapping))


def _is_split(folder: Path) -> bool:
    has_texts = (folder / CALIBRATIONS).is_dir() and (folder / LABELS).is_dir()
    return has_texts or bool(files_in(folder / SWEEPS, SUFFIX))


def _mapping_files(split: Path) -> list[Path]:
    """The development kit's, which know only the training split."""
    if split.name == "training":
        for name in MAPPING_FOLDERS:
            files = [split.parent.joinpath(name, file) for file in MAPPING_FILES]
            if present := next((file for file in files if file.exists()), None):
                return [companion(file, present) for file in files]
    return []


def _check_size(path: Path) -> None:
    with reading(path, "a sweep", ()):
        points, rest = divmod(path.stat().st_size, POINT_BYTES)
    if rest:
        raise TvmsegError(f"{path} is cut short, or is not {POINT_FORMAT}; download it again")
    if points > MAX_POINTS:
        raise TvmsegError(f"{path} has {points:,} points; give at most {MAX_POINTS:,}")


def _read_points(path: Path) -> np.ndarray:
    with reading(path, "a sweep", (ValueError,)):
        columns = finite_float32(np.fromfile(path, "<f4").reshape(-1, 4).T, str(path))
    # The file has no header, and any other record length puts coordinates in this column.
    if columns[3].min() < 0 or columns[3].max() > MAX_REFLECTANCE:
        raise TvmsegError(f"{path} has impossible reflectances; give each point's {POINT_FORMAT}")
    return columns[:3]


READER = Reader(
    (SUFFIX,),
    f"a KITTI sweep, in its split's {SWEEPS} folder",
    open_frame,
    layout=find_split,
    is_stray=lambda file: True,  # The layout finds every sweep.
)
