"""The five components of a Waymo Open v2 segment that its sweeps need, one Parquet file each."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tvmseg.data.checks import finite_float32
from tvmseg.data.readers.arrow_file import (
    Table,
    count_parquet_rows,
    integers,
    numbers,
    read_parquet,
    stream_parquet,
)
from tvmseg.data.readers.range_image import Laser
from tvmseg.data.readers.reader import reading
from tvmseg.data.readers.vehicle import is_rigid
from tvmseg.errors import TvmsegError

TIME, LASER = "key.frame_timestamp_micros", "key.laser_name"
RETURNS = [f"[LiDARComponent].range_image_return{number}" for number in (1, 2)]
PIXEL_POSES = "[LiDARPoseComponent].range_image_return1"
VEHICLE_POSE = "[VehiclePoseComponent].world_from_vehicle.transform"
EXTRINSIC = "[LiDARCalibrationComponent].extrinsic.transform"
BEAMS = [f"[LiDARCalibrationComponent].beam_inclination.{end}" for end in ("values", "min", "max")]
BOX_TYPE = "[LiDARBoxComponent].type"
BOX = [
    *(f"[LiDARBoxComponent].box.{part}.{axis}" for part in ("center", "size") for axis in "xyz"),
    "[LiDARBoxComponent].box.heading",
]
TYPE_VEHICLE = 1
LASERS = 5
RANGE_CHANNELS, POSE_CHANNELS = 4, 6
MAX_PIXELS = 2**20
FRAMES_HELD = 25
"""About 10 MB each, and only where a file's rows are out of order."""


def rows_by_key(path: Path, *columns: str) -> dict[tuple[int, ...], int]:
    table = read_parquet(path, columns)
    keys = zip(*(integers(table, name, path).tolist() for name in columns), strict=True)
    rows = {key: row for row, key in enumerate(keys)}
    if len(rows) < len(table):
        raise TvmsegError(f"{path} has two rows with one key; give one segment's file, as shipped")
    return rows


def stream_ranges(path: Path, rows: Sequence[int]) -> Iterator[list[np.ndarray]]:
    """For each row, the H×W ranges of its one or two returns."""

    def decode(row: Table) -> list[np.ndarray]:
        present = RETURNS if row[f"{RETURNS[1]}.shape"][0].as_py() else RETURNS[:1]
        images = (_image(row, name, RANGE_CHANNELS, path) for name in present)
        return [finite_float32(image[..., 0], f"a range image in {path}") for image in images]

    return stream_parquet(path, _image_columns(*RETURNS), rows, decode, FRAMES_HELD * LASERS)


def stream_pixel_poses(path: Path, rows: Sequence[int]) -> Iterator[np.ndarray]:
    def decode(row: Table) -> np.ndarray:
        return finite_float32(_image(row, PIXEL_POSES, POSE_CHANNELS, path), f"a pose in {path}")

    return stream_parquet(path, _image_columns(PIXEL_POSES), rows, decode, FRAMES_HELD)


def read_vehicle_poses(path: Path) -> list[np.ndarray]:
    """4×4, for each row."""
    poses = read_parquet(path, [VEHICLE_POSE])[VEHICLE_POSE].to_pylist()
    return [_transform(values, path) for values in poses]


def read_lasers(path: Path) -> list[Laser]:
    """For each row."""
    lasers = []
    for row in read_parquet(path, [EXTRINSIC, *BEAMS]).to_pylist():
        values, lowest, highest = (row[name] for name in BEAMS)
        beams = finite_float32(values or [lowest, highest], f"a beam inclination in {path}")
        if beams.ndim != 1 or np.abs(beams).max() > math.pi:
            raise TvmsegError(f"{path} has impossible beam inclinations; give them in radians")
        inclinations = beams.astype(float) if values else np.empty(0)
        lasers.append(Laser(_transform(row[EXTRINSIC], path), inclinations, (lowest, highest)))
    return lasers


def read_vehicles(path: Path, times: Sequence[int]) -> dict[int, np.ndarray]:
    """The M×7 boxes at each of a segment's times, or at none if nobody labelled it."""
    if not count_parquet_rows(path):
        return {}
    table = read_parquet(path, [TIME, BOX_TYPE, *BOX])
    seen, boxes = integers(table, TIME, path), numbers(table, BOX, path).T
    if not np.isin(seen, times).any():
        raise TvmsegError(f"{path} has no box at any sweep's time; give that segment's own file")
    is_vehicle = integers(table, BOX_TYPE, path) == TYPE_VEHICLE
    return {time: boxes[is_vehicle & (seen == time)] for time in times}


def _image_columns(*images: str) -> list[str]:
    return [f"{image}.{field}" for image in images for field in ("values", "shape")]


def _image(row: Table, name: str, channels: int, path: Path) -> np.ndarray:
    with reading(path, "Waymo's range images", (AttributeError,)):
        values, shape = row[f"{name}.values"][0].values, row[f"{name}.shape"][0].as_py()
    if values is None or not shape:
        raise TvmsegError(f"{path} has a row without '{name}'; download it again")
    fits = len(shape) == 3 and shape[2] == channels and min(shape) > 0
    if not (fits and math.prod(shape) == len(values) <= MAX_PIXELS * channels):
        raise TvmsegError(
            f"{path} has an image of shape {shape[:4]} with {len(values):,} values; "
            f"give H×W×{channels}, of at most {MAX_PIXELS:,} pixels"
        )
    return values.to_numpy(zero_copy_only=False).reshape(shape)


def _transform(values: Sequence[float], path: Path) -> np.ndarray:
    with reading(path, "a table of 4×4 transforms", (TypeError, ValueError)):
        transform = np.array(values, dtype=float).reshape(4, 4)
    if not is_rigid(transform):
        raise TvmsegError(f"{path} has a transform that is not rigid or has NaN; download it again")
    return transform
