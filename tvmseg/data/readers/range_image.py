"""From Waymo's range images to points, which are 3×N here."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Laser:
    vehicle_from_laser: np.ndarray
    """4×4."""
    inclinations: np.ndarray
    """In radians from the lowest beam up, or empty if the beams evenly fill `span`."""
    span: tuple[float, float]

    def points(self, ranges: np.ndarray) -> np.ndarray:
        """In the vehicle's frame, for the pixels with a positive range in row-major order."""
        height, width = ranges.shape
        rotation, position = self.vehicle_from_laser[:3, :3], self.vehicle_from_laser[:3, 3:]
        upward = self.inclinations if self.inclinations.size else _middles(*self.span, height)
        inclination = upward[::-1, None]
        # Columns run clockwise from the vehicle's rear, whichever way the laser faces.
        azimuth = _middles(np.pi, -np.pi, width) - np.arctan2(rotation[1, 0], rotation[0, 0])
        level, hit = ranges * np.cos(inclination), ranges > 0
        xyz = level * np.cos(azimuth), level * np.sin(azimuth), ranges * np.sin(inclination)
        return _turned(rotation, np.stack([axis[hit] for axis in xyz])) + position


def at_frame_time(
    points: np.ndarray, poses: np.ndarray, world_from_vehicle: np.ndarray
) -> np.ndarray:
    """Undo the vehicle's motion. N×6 `poses` are its roll, pitch, yaw, x, y and z at each point."""
    x, y, z = points
    roll, pitch, yaw = np.ascontiguousarray(poses[:, :3].T)
    y, z = _turned_in_plane(y, z, roll)
    z, x = _turned_in_plane(z, x, pitch)
    x, y = _turned_in_plane(x, y, yaw)
    moved = poses[:, 3:].T - world_from_vehicle[:3, 3:]
    return _turned(world_from_vehicle[:3, :3].T, np.stack([x, y, z]) + moved)


def _middles(start: float, end: float, count: int) -> np.ndarray:
    return start + (np.arange(count) + 0.5) * (end - start) / count


def _turned(rotation: np.ndarray, points: np.ndarray) -> np.ndarray:
    # A matrix product would wake BLAS's threads, which costs more than it saves here.
    return np.einsum("ij,jn->in", rotation, points)


def _turned_in_plane(
    a: np.ndarray, b: np.ndarray, angle: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    cos, sin = np.cos(angle), np.sin(angle)
    return a * cos - b * sin, a * sin + b * cos
