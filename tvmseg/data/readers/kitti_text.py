"""KITTI's text files: calibration, labels, and the development kit's mapping to drives."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from tvmseg.data.readers.data_set_files import read_once
from tvmseg.data.readers.reader import reading
from tvmseg.data.readers.vehicle import is_rigid
from tvmseg.errors import TvmsegError

MATRICES = {"P2": (3, 4), "R0_rect": (3, 3), "Tr_velo_to_cam": (3, 4)}
VEHICLES = "Car", "Van", "Truck", "Tram", "Bus"
OTHER_TYPES = "Pedestrian", "Person_sitting", "Cyclist", "Misc", "DontCare"
IS_VEHICLE = {name.lower(): name in VEHICLES for name in VEHICLES + OTHER_TYPES}
LABEL_FIELDS = 15
MAX_TEXT_BYTES = 2**22
LARGEST_NUMBER = 1e9


@dataclass(frozen=True, eq=False)
class Calibration:
    lidar_from_camera: np.ndarray
    """3×4, from rectified coordinates."""
    view_deg: float
    identity: str
    """The same for the same values, however they are spelt."""


def read_calibration(path: Path) -> Calibration:
    names = {name.lower(): name for name in MATRICES}
    found: dict[str, tuple[float, ...]] = {}
    for place, line in _lines(path):
        key, *fields = line.replace(":", " ").split() or [""]
        if (name := names.get(key.lower())) is None:
            continue
        if name in found:
            raise TvmsegError(f"{place} gives {name} a second time; keep one")
        if len(fields) != (count := math.prod(MATRICES[name])):
            raise TvmsegError(f"{place} has {len(fields)} values for {name}; give {count}")
        found[name] = _numbers(fields, place)
    for name in MATRICES:
        if name not in found:
            raise TvmsegError(f"{path} has no line for {name}; give KITTI object's calib file")
    try:
        return _calibration(*(found[name] for name in MATRICES))
    except ValueError as error:
        raise TvmsegError(f"in {path}, {error}; restore the file") from error


def read_vehicles(path: Path, calibration: Calibration) -> np.ndarray:
    """M×7 boxes in the LiDAR's frame."""
    if path.is_file() and not path.stat().st_size:  # KITTI has none, but a failed copy leaves one.
        raise TvmsegError(f"{path} is empty; restore it, or add a blank line to mean no objects")
    rows = []
    for place, line in _lines(path):
        kind, *fields = line.split()
        if len(fields) + 1 not in (LABEL_FIELDS, LABEL_FIELDS + 1):
            raise TvmsegError(
                f"{place} has {len(fields) + 1} fields; "
                f"give {LABEL_FIELDS} and perhaps a score, with spaces between"
            )
        if kind.lower() not in IS_VEHICLE:
            known = ", ".join(VEHICLES + OTHER_TYPES)
            raise TvmsegError(f"{place} has the type {kind[:40]!r}; give one of {known}")
        box = _numbers(fields, place)[7:14]
        if IS_VEHICLE[kind.lower()]:
            if min(box[:3]) <= 0:
                raise TvmsegError(f"{place} has a size that is not positive; give a 3-D box")
            rows.append(box)
    height, width, length, x, y, z, turn = np.reshape(rows, (-1, 7)).T
    # The camera's y points down, and a label gives the middle of the box's bottom face.
    centre = calibration.lidar_from_camera @ [x, y - height / 2, z, np.ones_like(x)]
    ahead = calibration.lidar_from_camera[:, :3] @ [np.cos(turn), np.zeros_like(x), -np.sin(turn)]
    return np.column_stack([*centre, length, width, height, np.arctan2(ahead[1], ahead[0])])


def drive_of(frame: Path, permutation: Path, mapping: Path) -> str:
    lines, drives = _read_permutation(permutation), _read_drives(mapping)
    if not (frame.stem.isdecimal() and int(frame.stem) < len(lines)):
        raise TvmsegError(f"{permutation} has no entry for {frame}; restore it, or remove it")
    if not 1 <= (line := lines[int(frame.stem)]) <= len(drives):
        raise TvmsegError(f"{mapping} has no line {line}, which {permutation} names; restore both")
    return drives[line - 1]


@lru_cache(maxsize=64)  # Thousands of frames share five calibrations.
def _calibration(*matrices: tuple[float, ...]) -> Calibration:
    projection, rectifying, mounting = map(np.reshape, matrices, MATRICES.values())
    focal_length, _, left_of_axis, _ = projection[0]
    if min(focal_length, left_of_axis) <= 0:
        raise ValueError("P2 has a focal length or a centre that is not positive")
    if not (is_rigid(rectifying) and is_rigid(mounting)):
        raise ValueError("R0_rect or Tr_velo_to_cam is not a rotation")
    camera_from_lidar = np.vstack([rectifying @ mounting, [0, 0, 0, 1]])
    # P2 does not give the image's width, but the left half is the narrower in KITTI's.
    view_deg = 2 * math.degrees(math.atan2(left_of_axis, focal_length))
    identity = hashlib.sha256(np.concatenate(matrices).astype("<f4").tobytes()).hexdigest()[:12]
    return Calibration(np.linalg.inv(camera_from_lidar)[:3], view_deg, identity)


@read_once
def _read_permutation(path: Path) -> list[int]:
    return [
        int(number)
        for place, line in _lines(path)
        for number in _numbers(line.replace(",", " ").split(), place)
    ]


@read_once
def _read_drives(path: Path) -> list[str]:
    drives = []
    for place, line in _lines(path):
        if len(fields := line.split()) != 3:
            raise TvmsegError(f"{place} is not a date, a drive and a frame; restore the file")
        drives.append(fields[1])
    return drives


def _lines(path: Path) -> list[tuple[str, str]]:
    """Those that are not blank, each after what names it in an error."""
    with reading(path, "UTF-8 text", (UnicodeError,)):
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise TvmsegError(f"{path} is too large for one of KITTI's text files; restore it")
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    return [(f"line {n} of {path}", line) for n, line in enumerate(lines, 1) if line.strip()]


def _numbers(fields: Sequence[str], place: str) -> tuple[float, ...]:
    values = []
    for field in fields:
        try:
            values.append(float(field))
        except ValueError:
            values.append(math.nan)
        if not abs(values[-1]) < LARGEST_NUMBER:
            raise TvmsegError(f"{place} has {field[:40]!r}; give a number such as -1.5")
    return tuple(values)
