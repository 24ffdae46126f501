"""The grid's geometry: row 0 is farthest forward (+x) and column 0 farthest left (+y)."""

import numpy as np

CELLS = 256
CELL_SIZE = 0.1
SHAPE = (CELLS, CELLS)
HALF_WIDTH = CELLS * CELL_SIZE / 2

CENTRES = HALF_WIDTH - (np.arange(CELLS) + 0.5) * CELL_SIZE
"""The x of each row's centre, and the y of each column's."""
CENTRES.flags.writeable = False


def cells_in_boxes(boxes: np.ndarray) -> np.ndarray:
    """The cells whose centre lies in one of M×7 boxes: x, y, z, length, width, height, yaw."""
    inside = np.zeros(SHAPE, dtype=bool)
    for x, y, _, length, width, _, yaw in boxes.tolist():
        radius = np.hypot(length, width) / 2
        if max(abs(x), abs(y)) > HALF_WIDTH + radius:
            continue
        rows, columns = _cells_near(x, radius), _cells_near(y, radius)
        dx, dy = CENTRES[rows, None] - x, CENTRES[None, columns] - y
        along = dx * np.cos(yaw) + dy * np.sin(yaw)
        across = dy * np.cos(yaw) - dx * np.sin(yaw)
        inside[rows, columns] |= (np.abs(along) <= length / 2) & (np.abs(across) <= width / 2)
    return inside


def cells_in_view(degrees: float) -> np.ndarray:
    """The cells whose centre lies in a wedge that is `degrees` wide and centred on +x."""
    bearings = np.degrees(np.arctan2(CENTRES[None, :], CENTRES[:, None]))
    return np.abs(bearings) <= degrees / 2


def _cells_near(position: float, radius: float) -> slice:
    first = int((HALF_WIDTH - position - radius) / CELL_SIZE)
    last = int((HALF_WIDTH - position + radius) / CELL_SIZE)
    return slice(max(first, 0), max(last + 1, 0))
