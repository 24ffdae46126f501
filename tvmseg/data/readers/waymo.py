"""Waymo Open v2: a split has a folder for each component, with a Parquet file for each segment."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tvmseg.data.readers import waymo_components as components
from tvmseg.data.readers.data_set_files import (
    beside_the_sweeps,
    companion,
    files_in,
    paired_sweeps,
)
from tvmseg.data.readers.range_image import Laser, at_frame_time
from tvmseg.data.readers.reader import Reader, Source
from tvmseg.data.readers.vehicle import Vehicle
from tvmseg.data.readers.waymo_components import LASER, TIME, rows_by_key
from tvmseg.data.recording import Frame, Part
from tvmseg.data.sweep import Sweep
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import Preprocessing

SUFFIX = ".parquet"
SWEEPS, BOXES = "lidar", "lidar_box"
GEOMETRY = "lidar_calibration", "lidar_pose", "vehicle_pose"
SEGMENT_NAME = re.compile(r"\d+(_\d+_\d{3}){2}")
TOP = 1

# The frame's origin is on the ground, under the rear axle.
CAR = Vehicle(rear=-1.2, front=4.1, half_width=1.17, ground=0)


class FrameRows(NamedTuple):
    """Where one frame is in a segment's files."""

    time: int
    lasers: list[tuple[int, int, int]]
    """Each laser's name, its row of ranges and its row of calibration. TOP is the first."""
    pixel_poses: int
    vehicle_pose: int


@dataclass(frozen=True)
class Segment:
    lidar: Path
    calibration: Path
    pixel_poses: Path
    vehicle_poses: Path
    boxes: Path | None = None

    def index(self) -> list[FrameRows]:
        """In order of time, from the key columns alone."""
        ranges, poses = (rows_by_key(path, TIME, LASER) for path in (self.lidar, self.pixel_poses))
        calibrations = rows_by_key(self.calibration, LASER)
        vehicle_poses = rows_by_key(self.vehicle_poses, TIME)
        # Every frame must have every laser that any has.
        names = [TOP, *sorted({name for _, name in ranges} - {TOP})]
        lasers = [(name, _row(calibrations, self.calibration, name)) for name in names]
        return [
            FrameRows(
                time,
                [(name, _row(ranges, self.lidar, time, name), row) for name, row in lasers],
                _row(poses, self.pixel_poses, time, TOP),
                _row(vehicle_poses, self.vehicle_poses, time),
            )
            for time in sorted({time for time, _ in ranges})
        ]

    def read(self, wanted: Sequence[int]) -> Iterator[Sweep]:
        index = self.index()
        frames = [index[number] for number in wanted]
        times = [frame.time for frame in index]
        boxes = components.read_vehicles(self.boxes, times) if self.boxes else {}
        lasers = components.read_lasers(self.calibration)
        vehicle_poses = components.read_vehicle_poses(self.vehicle_poses)
        range_rows = [row for frame in frames for _, row, _ in frame.lasers]
        returns = components.stream_ranges(self.lidar, range_rows)
        pose_rows = [frame.pixel_poses for frame in frames]
        pixel_poses = components.stream_pixel_poses(self.pixel_poses, pose_rows)
        for frame, poses in zip(frames, pixel_poses, strict=True):
            clouds = []
            for name, _, calibration in frame.lasers:
                for ranges in next(returns):
                    points = self._points(ranges, lasers[calibration])
                    if name == TOP:
                        at_hits = self._poses_of_hits(poses, ranges)
                        points = at_frame_time(points, at_hits, vehicle_poses[frame.vehicle_pose])
                    clouds.append(points)
            sensor = lasers[frame.lasers[0][2]].vehicle_from_laser[:3, 3]
            yield CAR.sweep(np.concatenate(clouds, axis=1), sensor, boxes.get(frame.time))

    def _points(self, ranges: np.ndarray, laser: Laser) -> np.ndarray:
        if laser.inclinations.size not in (0, len(ranges)):
            raise TvmsegError(
                f"{self.calibration} gives {laser.inclinations.size} beams for an image of "
                f"{len(ranges)} rows; give that segment's own file"
            )
        return laser.points(ranges)

    def _poses_of_hits(self, poses: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        if poses.shape[:2] != ranges.shape:
            raise TvmsegError(
                f"{self.pixel_poses} gives poses of shape {poses.shape[:2]} for an image of "
                f"{ranges.shape}; give that segment's own file"
            )
        return poses.reshape(ranges.size, -1).compress(ranges.ravel() > 0, axis=0)


def find_split(folder: Path) -> list[Path] | None:
    if _is_split(folder):
        others = (file for name in (BOXES, *GEOMETRY) for file in files_in(folder / name, SUFFIX))
        return paired_sweeps(folder / SWEEPS, SUFFIX, others)
    if folder.name == SWEEPS and _is_split(folder.parent):
        return paired_sweeps(folder, SUFFIX, ())
    return None


def open_segment(source: Source, _: Preprocessing | None) -> Part | None:
    path = source.path
    split = path.parent.parent
    if path.parent.name != SWEEPS:
        if _is_split(split):
            raise beside_the_sweeps(path, "Waymo Open", split / SWEEPS / path.name)
        return None
    needed = (*GEOMETRY, BOXES) if os.path.lexists(split / BOXES) else GEOMETRY
    companions = tuple(companion(split / name / path.name, path) for name in needed)
    segment = Segment(path, *companions)
    frames = [Frame(f"{source.name}/{frame.time}", path.stem) for frame in segment.index()]
    return Part(path, "sweeps", Sweep, frames, segment.read, companions)


def _is_split(folder: Path) -> bool:
    # Anyone might name a folder "lidar", so that one counts only with Waymo's file names.
    return any(files_in(folder / name, SUFFIX) for name in GEOMETRY) or any(
        map(_has_segment_name, files_in(folder / SWEEPS, SUFFIX))
    )


def _has_segment_name(file: Path) -> bool:
    return bool(SEGMENT_NAME.fullmatch(file.stem))


def _row(rows: dict[tuple[int, ...], int], path: Path, *key: int) -> int:
    if key not in rows:
        raise TvmsegError(
            f"{path} has no row with the key {', '.join(map(str, key))}; download it again"
        )
    return rows[key]


READER = Reader(
    (SUFFIX,),
    f"a Waymo Open v2 segment, in its split's {SWEEPS} folder",
    open_segment,
    layout=find_split,
    is_stray=lambda file: not _has_segment_name(file),
)
