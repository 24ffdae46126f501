"""The vehicle that carried a data set's LiDAR, and the step from its frame to a sweep's."""

from dataclasses import dataclass

import numpy as np

from tvmseg.data.sweep import ALL_ROUND, Sweep

FARTHEST_METRES = 1e8


@dataclass(frozen=True)
class Vehicle:
    """In metres, in the data set's frame, which has x forward, y left and z up."""

    rear: float
    front: float
    half_width: float
    ground: float
    """The z of the road under it."""

    def sweep(
        self,
        xyz: np.ndarray,
        sensor: np.ndarray,
        boxes: np.ndarray | None,
        labelled_fov_deg: float = ALL_ROUND,
    ) -> Sweep:
        """From 3×N returns: rows are several times quicker to filter than columns."""
        x, y, _ = xyz
        outside = (x < self.rear) | (x > self.front) | (np.abs(y) > self.half_width)
        points = np.stack([axis[outside] for axis in xyz], axis=1, dtype=np.float32)
        points[:, 2] -= self.ground
        origin = (sensor - [0, 0, self.ground]).astype(np.float32)
        if boxes is not None:
            boxes = boxes - [0, 0, self.ground, 0, 0, 0, 0]
        return Sweep(points, origin, boxes, labelled_fov_deg)


def is_rigid(transform: np.ndarray) -> bool:
    """Whether a 3×3, 3×4 or 4×4 matrix only turns and moves, to the digits that files keep."""
    rotation = transform[:3, :3]
    return bool(
        np.abs(transform).max() < FARTHEST_METRES
        and np.abs(rotation @ rotation.T - np.eye(3)).max() < 0.02
        and np.linalg.det(rotation) > 0
    )
