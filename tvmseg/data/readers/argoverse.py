"""Argoverse 2 sensor logs: `sensors/lidar/<nanoseconds>.feather` and `annotations.feather`."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tvmseg.data.readers.arrow_file import integers, numbers, read_feather
from tvmseg.data.readers.data_set_files import (
    beside_the_sweeps,
    companion,
    files_in,
    no_sweeps_in,
    read_once,
)
from tvmseg.data.readers.reader import Reader, Source
from tvmseg.data.readers.vehicle import Vehicle
from tvmseg.data.recording import Frame, Part
from tvmseg.data.sweep import Sweep
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import Preprocessing

SUFFIX = ".feather"
SWEEPS = "sensors/lidar"
ANNOTATIONS = "annotations.feather"
CALIBRATION = "calibration/egovehicle_SE3_sensor.feather"
POSES = "city_SE3_egovehicle.feather"
OTHER_FOLDERS = "map", "calibration", "sensors/cameras", "sensors/cameras/*"
LABELLED_SPLITS = ("sensor", "train"), ("sensor", "val")
TIMESTAMP = re.compile(r"[0-9]{1,18}")
LONGEST_LOG_NS = 30 * 10**9

# The frame's origin is the middle of the rear axle.
CAR = Vehicle(rear=-1.1, front=3.9, half_width=1.05, ground=-0.33)
FLEET_MOUNTING = np.array([1.35, 0, 1.64])
POSITION = "tx_m", "ty_m", "tz_m"
SIZE = "length_m", "width_m", "height_m"
QUATERNION = "qw", "qx", "qy", "qz"
VEHICLES = {
    *("REGULAR_VEHICLE", "LARGE_VEHICLE", "RAILED_VEHICLE", "BOX_TRUCK", "TRUCK", "TRUCK_CAB"),
    *("BUS", "SCHOOL_BUS", "ARTICULATED_BUS"),
    *("VEHICULAR_TRAILER", "MESSAGE_BOARD_TRAILER", "TRAFFIC_LIGHT_TRAILER"),
}


class Annotations(NamedTuple):
    """A row for each object at each time."""

    times: np.ndarray
    boxes: np.ndarray
    is_vehicle: np.ndarray


def find_log(folder: Path) -> list[Path] | None:
    """A log's sweeps are one source, since the data set has 150,000 of them."""
    for inside in ("", "sensors", SWEEPS):
        if (log := _log_above(folder, inside)) is not None:
            if not (log / SWEEPS).is_dir():
                raise no_sweeps_in(log / SWEEPS)
            return [log / SWEEPS]
    for inside in OTHER_FOLDERS:
        if (log := _log_above(folder, inside)) is not None:
            raise beside_the_sweeps(folder, "Argoverse 2", log)
    return None


def open_sweeps(source: Source, _: Preprocessing | None) -> Part | None:
    path = source.path
    if path.is_dir():
        log, files = path.parents[1], files_in(path, SUFFIX)
        if not files:
            raise no_sweeps_in(path)
        names = [f"{source.name}/{file.stem}" for file in files]
    elif path.parent.match(SWEEPS):
        log, files, names = path.parents[2], [path], [source.name]
    else:
        return None
    times = [_time_of(file) for file in files]
    annotations, calibration = log / ANNOTATIONS, log / CALIBRATION
    # A broken link must not pass for a file that the log never had.
    labelled = os.path.lexists(annotations) or log.parent.parts[-2:] in LABELLED_SPLITS
    shared = [companion(annotations, log)] if labelled else []
    shared += [companion(calibration, log)] if (calibrated := os.path.lexists(calibration)) else []

    def read(wanted: Sequence[int]) -> Iterator[Sweep]:
        sensor = _read_mounting(calibration) if calibrated else FLEET_MOUNTING
        for number in wanted:
            boxes = _vehicles_at(times[number], annotations) if labelled else None
            yield CAR.sweep(_read_points(files[number]), sensor, boxes)

    frames = [Frame(name, log.name) for name in names]
    companions = (*shared, *(files if path.is_dir() else ()))
    return Part(path, "sweeps", Sweep, frames, read, companions)


def _log_above(folder: Path, inside: str) -> Path | None:
    """The log in which `folder` lies at the relative path `inside`."""
    if inside and not folder.match(inside):
        return None
    log = folder.parents[inside.count("/")] if inside else folder
    is_log = (
        (log / POSES).exists()
        or ((log / ANNOTATIONS).exists() and (log / "sensors").is_dir())
        or any(TIMESTAMP.fullmatch(file.stem) for file in files_in(log / SWEEPS, SUFFIX))
    )
    return log if is_log else None


def _time_of(file: Path) -> int:
    if not TIMESTAMP.fullmatch(file.stem):
        raise TvmsegError(f"{file} is not named by its time in nanoseconds; rename or remove it")
    return int(file.stem)


def _read_points(file: Path) -> np.ndarray:
    table = read_feather(file, list("xyz"))
    if not len(table):
        raise TvmsegError(f"{file} holds no points; download it again, or remove it")
    return numbers(table, "xyz", file)


def _vehicles_at(time: int, file: Path) -> np.ndarray:
    times, boxes, is_vehicle = _read_annotations(file)
    # A sweep with nothing around it has no rows, so only a wide gap shows a mix-up.
    if not (np.abs(times - time) < LONGEST_LOG_NS).any():
        raise TvmsegError(f"{file} has no row near the sweep {time}; give that log's own file")
    return boxes[is_vehicle & (times == time)]


@read_once
def _read_annotations(file: Path) -> Annotations:
    table = read_feather(file, ["timestamp_ns", "category", *POSITION, *SIZE, *QUATERNION])
    w, x, y, z = numbers(table, QUATERNION, file).astype(float)
    yaw = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    categories = table["category"].to_pylist()
    if not all(isinstance(category, str) for category in categories):
        raise TvmsegError(f"'category' in {file} has a gap or is not text; download the file again")
    return Annotations(
        integers(table, "timestamp_ns", file),
        np.column_stack([*numbers(table, POSITION + SIZE, file), yaw]),
        np.array([category.upper() in VEHICLES for category in categories], dtype=bool),
    )


@read_once
def _read_mounting(file: Path) -> np.ndarray:
    table = read_feather(file, ["sensor_name", *POSITION])
    sensors = table["sensor_name"].to_pylist()
    if "up_lidar" not in sensors:
        raise TvmsegError(f"{file} has no row for up_lidar; download it again, or remove it")
    return numbers(table, POSITION, file)[:, sensors.index("up_lidar")]


READER = Reader(
    (SUFFIX,),
    f"an Argoverse 2 sweep, in its log's {SWEEPS} folder",
    open_sweeps,
    layout=find_log,
    is_stray=lambda file: True,  # The layout finds every sweep.
)
