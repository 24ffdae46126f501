"""One turn of a LiDAR, recorded or simulated, and the sample that it makes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tvmseg.data.checks import finite_float32
from tvmseg.data.grid import Grid
from tvmseg.data.recording import Frame, Recording
from tvmseg.data.samples import Sample
from tvmseg.errors import TvmsegError
from tvmseg.preparation.host import preparer
from tvmseg.preprocessing import Preprocessing

ALL_ROUND = 360.0
MAX_BOXES = 10_000


@dataclass(frozen=True, eq=False)
class Sweep(Recording):
    """In metres: x forward, y left and z up, with the ground under the sensor near z = 0."""

    points: np.ndarray
    """N×3, without the returns from the sensor's own vehicle."""
    origin: np.ndarray
    """The sensor's position."""
    boxes: np.ndarray | None = None
    """M×7 vehicles: x, y, z, length, width, height, yaw. None if nobody labelled the sweep."""
    labelled_fov_deg: float = ALL_ROUND

    @staticmethod
    def count(frame: Frame, preprocessing: Preprocessing) -> int:
        Grid.of(preprocessing)
        return 1

    def samples(self, frame: Frame, preprocessing: Preprocessing) -> Iterator[Sample]:
        grid, truth, labelled = Grid.of(preprocessing), None, None
        tensor = preparer(preprocessing).grid(self.points, self.origin)
        if self.boxes is not None:
            truth = grid.cells_in_boxes(_checked(self.boxes))
            if self.labelled_fov_deg < ALL_ROUND:
                labelled = grid.cells_in_view(self.labelled_fov_deg)
        yield Sample(frame.name, frame.sequence, tensor, truth, labelled)


def _checked(boxes: np.ndarray) -> np.ndarray:
    if len(boxes) > MAX_BOXES:
        raise TvmsegError(f"a sweep has {len(boxes):,} boxes; give at most {MAX_BOXES:,}")
    boxes = finite_float32(boxes, "a box")
    if (boxes[:, 3:5] <= 0).any():
        raise TvmsegError(
            "a box has a length or width that is not positive; "
            "give x, y, z, length, width, height and yaw"
        )
    return boxes
