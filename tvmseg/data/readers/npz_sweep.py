"""An .npz of one LiDAR sweep: `points`, `origin`, and optionally `boxes` and their view."""

from collections.abc import Iterator

import numpy as np

from tvmseg.data import grid
from tvmseg.data.checks import check_shape, finite_float32
from tvmseg.data.occupancy import MAX_POINTS
from tvmseg.data.readers.reader import Reader, Source
from tvmseg.data.readers.stored_array import StoredArray, array_names, stored_array
from tvmseg.data.samples import Sample, Samples
from tvmseg.data.sweep import ALL_ROUND, Sweep
from tvmseg.errors import TvmsegError

MAX_BOXES = 10_000


def open_sweep(source: Source, shape: tuple[int, ...] | None) -> Samples | None:
    path = source.path
    names = array_names(path)
    if "points" not in names:
        return None
    if "origin" not in names:
        raise TvmsegError(f"{path} has 'points' but no 'origin'; add the sensor's x, y and z")
    if shape not in (None, grid.SHAPE):
        raise TvmsegError(
            f"{path} is a sweep, which makes a {grid.SHAPE} grid, but the model takes {shape}; "
            "give arrays of that shape"
        )
    points, origin = stored_array(path, "points"), stored_array(path, "origin")
    boxes = stored_array(path, "boxes") if "boxes" in names else None
    view = stored_array(path, "labelled_fov_deg") if "labelled_fov_deg" in names else None
    _check_table(points, 3, MAX_POINTS)
    check_shape(origin.shape, (3,), str(origin))
    if boxes and boxes.shape != (0,):  # An empty list is a natural way to say "no vehicles".
        _check_table(boxes, 7, MAX_BOXES)
    if view and view.shape not in ((), (1,)):
        raise TvmsegError(f"{view} has shape {view.shape}; give one angle in degrees")

    def read() -> Iterator[Sample]:
        sweep = Sweep(
            points.read(),
            origin.read(),
            _read_boxes(boxes) if boxes else None,
            _read_view(view) if view else ALL_ROUND,
        )
        try:
            sample = sweep.sample(source.name, source.folder_sequence)
        except TvmsegError as error:
            raise TvmsegError(f"{path}: {error}") from error
        yield sample

    return Samples((source.folder_sequence,), read)


def _check_table(array: StoredArray, columns: int, max_rows: int) -> None:
    if array.shape[1:] != (columns,) or array.shape[0] > max_rows:
        raise TvmsegError(
            f"{array} has shape {array.shape}; give N×{columns}, with N at most {max_rows:,}"
        )


def _read_boxes(array: StoredArray) -> np.ndarray:
    boxes = finite_float32(array.read(), str(array)).reshape(-1, 7)
    if (boxes[:, 3:5] <= 0).any():
        raise TvmsegError(
            f"{array} has a length or width that is not positive; "
            "give x, y, z, length, width, height and yaw"
        )
    return boxes


def _read_view(array: StoredArray) -> float:
    degrees = float(array.read().item())
    if not 0 < degrees <= ALL_ROUND:
        raise TvmsegError(f"{array} is {degrees:g}; give an angle above 0 and at most 360")
    return degrees


READER = Reader(".npz", "'points' and 'origin' (a sweep)", open_sweep)
