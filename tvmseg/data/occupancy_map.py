"""An occupancy map of any size and resolution, and the tiles that it makes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tvmseg.data.recording import Frame, Recording
from tvmseg.data.samples import Sample
from tvmseg.data.tiling import Tiling
from tvmseg.encodings import UNKNOWN
from tvmseg.errors import TvmsegError
from tvmseg.preparation.host import preparer
from tvmseg.preprocessing import Preprocessing

MAX_MAP_CELLS = 2**27
"""A square of 580 m at 5 cm. A map's tiles and their results are in memory together."""
MAX_TILES = 2**17
ROUNDING = 1e-3


@dataclass(frozen=True, eq=False)
class OccupancyMap(Recording):
    """Its arrays lie as a map is drawn: +x to the right, and +y up.

    A quarter turn to the left makes that the model's grid, with +x up and +y to the left.
    """

    values: np.ndarray
    """float32 probabilities."""
    resolution: float
    """The side of a cell, in metres."""
    truth: np.ndarray | None = None
    labelled: np.ndarray | None = None

    @staticmethod
    def count(frame: Frame, preprocessing: Preprocessing) -> int:
        assert frame.cell_size is not None
        return len(_tiling(frame.shape, frame.cell_size, preprocessing))

    def samples(self, frame: Frame, preprocessing: Preprocessing) -> Iterator[Sample]:
        tiling = _tiling(self.values.shape, self.resolution, preprocessing)

        def on_grid(array: np.ndarray) -> np.ndarray:
            return _resampled(np.rot90(array), tiling.shape, preprocessing)

        # A filter's rounding may pass 1, which a bundle that takes bytes would refuse.
        values = on_grid(self.values).clip(0, 1)
        truth, labelled = (
            None if mask is None else on_grid(mask) > 0.5 for mask in (self.truth, self.labelled)
        )
        digits = len(str(len(tiling) - 1))
        for number, tile in enumerate(tiling):
            name = frame.name if len(tiling) == 1 else f"{frame.name}/tile-{number:0{digits}}"
            tensor = tile.cut(values, UNKNOWN)
            if truth is None:
                yield Sample(name, frame.sequence, tensor)
                continue
            counted = tile.own_cells() & (True if labelled is None else tile.cut(labelled, False))
            yield Sample(name, frame.sequence, tensor, tile.cut(truth, False), counted)

    def restore(self, results: Sequence[np.ndarray], preprocessing: Preprocessing) -> np.ndarray:
        joined = _tiling(self.values.shape, self.resolution, preprocessing).join(results)
        return _resampled(np.rot90(joined, -1), self.values.shape, preprocessing)

    def is_reshaped(self, preprocessing: Preprocessing) -> bool:
        return True


def check_map_shape(shape: tuple[int, ...], what: object) -> None:
    if not 1 <= math.prod(shape) <= MAX_MAP_CELLS:
        raise TvmsegError(
            f"{what} has {shape[1]:,}×{shape[0]:,} cells; give a map of 1 to {MAX_MAP_CELLS:,}"
        )


def cells_inside(output: np.ndarray, frame: Frame) -> np.ndarray:
    """A model may give its mask as numbers, but scores have no threshold that we know."""
    if output.dtype != bool and not (np.abs(output - 0.5) <= 0.5 + ROUNDING).all():
        raise TvmsegError(
            f"the model's output for {frame.name} is neither a mask nor probabilities, so it "
            "cannot be written as a map; export the model with a threshold"
        )
    return output > 0.5


def _tiling(shape: tuple[int, ...], resolution: float, preprocessing: Preprocessing) -> Tiling:
    """Of the map once it is turned and resampled."""
    if len(preprocessing.shape) != 2 or preprocessing.resize or preprocessing.normalise:
        raise TvmsegError(
            f"a map makes 2-D occupancy grids, but the model takes tensors of {preprocessing}; "
            "give such tensors, or use a model trained on maps or sweeps"
        )
    scale = resolution / (preprocessing.cell_size or resolution)
    # Rounding the sides also makes a resolution that was stored as float32 equal.
    sides = [max(1, round(min(side * scale, MAX_MAP_CELLS + 1))) for side in reversed(shape)]
    tiling = Tiling(tuple(sides), preprocessing.shape)
    padded_cells = math.prod(map(max, sides, preprocessing.shape))
    if padded_cells > MAX_MAP_CELLS or len(tiling) > MAX_TILES:
        raise TvmsegError(
            f"a map of {shape[1]:,}×{shape[0]:,} cells of {resolution:g} m makes over "
            f"{MAX_MAP_CELLS:,} cells or {MAX_TILES:,} tiles for a model of {preprocessing}; "
            "check that its resolution is in metres, or crop it"
        )
    return tiling


def _resampled(
    array: np.ndarray, shape: tuple[int, ...], preprocessing: Preprocessing
) -> np.ndarray:
    array = np.ascontiguousarray(array, np.float32)
    return array if array.shape == shape else preparer(preprocessing).resize(array, shape)
