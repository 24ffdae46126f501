"""One turn of a LiDAR, recorded or simulated, and the sample that it makes."""

from dataclasses import dataclass

import numpy as np

from tvmseg.data.grid import cells_in_boxes, cells_in_view
from tvmseg.data.occupancy import occupancy_grid
from tvmseg.data.samples import Sample

ALL_ROUND = 360.0


@dataclass(frozen=True, eq=False)
class Sweep:
    points: np.ndarray
    origin: np.ndarray
    boxes: np.ndarray | None = None
    """M×7 vehicles: x, y, z, length, width, height, yaw. None if nobody labelled the sweep."""
    labelled_fov_deg: float = ALL_ROUND

    def sample(self, name: str, sequence: str) -> Sample:
        grid = occupancy_grid(self.points, self.origin)
        if self.boxes is None:
            return Sample(name, sequence, grid)
        partly = self.labelled_fov_deg < ALL_ROUND
        labelled = cells_in_view(self.labelled_fov_deg) if partly else None
        return Sample(name, sequence, grid, cells_in_boxes(self.boxes), labelled)
