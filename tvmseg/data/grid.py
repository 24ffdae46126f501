"""A grid's geometry: row 0 is farthest forward (+x) and column 0 farthest left (+y)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tvmseg.preprocessing import CELL_SIZE, GRID_SHAPE, Preprocessing


@dataclass(frozen=True)
class Grid:
    """Centred on x = y = 0."""

    shape: tuple[int, ...] = GRID_SHAPE
    cell_size: float = CELL_SIZE

    @staticmethod
    def of(preprocessing: Preprocessing) -> "Grid":
        preprocessing.check_takes_sweeps()
        assert preprocessing.cell_size is not None
        return Grid(preprocessing.shape, preprocessing.cell_size)

    @property
    def reach(self) -> float:
        """From the centre to the farthest side, in metres."""
        return max(self.shape) * self.cell_size / 2

    @cached_property
    def centres(self) -> tuple[np.ndarray, ...]:
        """The x of each row's centre, and the y of each column's."""
        return tuple((side / 2 - 0.5 - np.arange(side)) * self.cell_size for side in self.shape)

    def cells_in_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """The cells whose centre lies in one of M×7 boxes: x, y, z, length, width, height, yaw."""
        inside = np.zeros(self.shape, dtype=bool)
        for x, y, _, length, width, _, yaw in boxes.tolist():
            radius = np.hypot(length, width) / 2
            if max(abs(x), abs(y)) > self.reach + radius:
                continue
            rows, columns = self._near(0, x, radius), self._near(1, y, radius)
            dx, dy = self.centres[0][rows, None] - x, self.centres[1][None, columns] - y
            along = dx * np.cos(yaw) + dy * np.sin(yaw)
            across = dy * np.cos(yaw) - dx * np.sin(yaw)
            inside[rows, columns] |= (np.abs(along) <= length / 2) & (np.abs(across) <= width / 2)
        return inside

    def cells_in_view(self, degrees: float) -> np.ndarray:
        """The cells whose centre lies in a wedge that is `degrees` wide and centred on +x."""
        x, y = self.centres
        return np.abs(np.degrees(np.arctan2(y[None, :], x[:, None]))) <= degrees / 2

    def _near(self, axis: int, position: float, radius: float) -> slice:
        middle = self.shape[axis] / 2 - position / self.cell_size
        first, last = (int(middle + sign * radius / self.cell_size) for sign in (-1, 1))
        return slice(max(first, 0), max(last + 1, 0))
