"""An .npz of one LiDAR sweep: `points`, `origin`, and optionally `boxes` and their view."""

from collections.abc import Iterator, Sequence

from tvmseg.data.checks import check_shape
from tvmseg.data.readers.reader import Reader, Source
from tvmseg.data.readers.stored_array import StoredArray, array_names, stored_array
from tvmseg.data.recording import Part
from tvmseg.data.sweep import ALL_ROUND, MAX_BOXES, Sweep
from tvmseg.errors import TvmsegError
from tvmseg.preparation.settings import MAX_POINTS
from tvmseg.preprocessing import Preprocessing


def open_sweep(source: Source, _: Preprocessing | None) -> Part | None:
    path = source.path
    names = array_names(path)
    if "points" not in names:
        return None
    if "origin" not in names:
        raise TvmsegError(f"{path} has 'points' but no 'origin'; add the sensor's x, y and z")
    points, origin = stored_array(path, "points"), stored_array(path, "origin")
    boxes = stored_array(path, "boxes") if "boxes" in names else None
    view = stored_array(path, "labelled_fov_deg") if "labelled_fov_deg" in names else None
    _check_table(points, 3, MAX_POINTS)
    check_shape(origin.shape, (3,), str(origin))
    if boxes and boxes.shape != (0,):  # An empty list is a natural way to say "no vehicles".
        _check_table(boxes, 7, MAX_BOXES)
    if view and view.shape not in ((), (1,)):
        raise TvmsegError(f"{view} has shape {view.shape}; give one angle in degrees")

    def read(_: Sequence[int]) -> Iterator[Sweep]:
        vehicles = boxes.read().reshape(-1, 7) if boxes else None
        yield Sweep(points.read(), origin.read(), vehicles, _read_view(view) if view else ALL_ROUND)

    return Part(path, "sweeps", Sweep, [source.frame()], read)


def _check_table(array: StoredArray, columns: int, max_rows: int) -> None:
    if array.shape[1:] != (columns,) or array.shape[0] > max_rows:
        raise TvmsegError(
            f"{array} has shape {array.shape}; give N×{columns}, with N at most {max_rows:,}"
        )


def _read_view(array: StoredArray) -> float:
    degrees = float(array.read().item())
    if not 0 < degrees <= ALL_ROUND:
        raise TvmsegError(f"{array} is {degrees:g}; give an angle above 0 and at most 360")
    return degrees


READER = Reader((".npz",), "'points' and 'origin' (a sweep)", open_sweep)
