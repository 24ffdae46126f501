"""Cover an array of any size with tiles of one shape, and put their results together again."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

OVERLAP = 1 / 4
"""The least share of a tile's side that its neighbour covers too."""
Region = tuple[slice, ...]


class Span(NamedTuple):
    """A tile along one axis, in the array's cells. It may reach past both ends."""

    start: int
    side: int
    own: range
    """The cells that are nearer to this tile's centre than to any other's."""


@dataclass(frozen=True)
class Tile:
    spans: tuple[Span, ...]

    def cut(self, array: np.ndarray, padding: float) -> np.ndarray:
        tile = np.full([span.side for span in self.spans], padding, array.dtype)
        covered = [
            range(max(span.start, 0), min(span.start + span.side, length))
            for span, length in zip(self.spans, array.shape, strict=True)
        ]
        in_array, in_tile = self._regions(covered)
        tile[in_tile] = array[in_array]
        return tile

    def own_cells(self) -> np.ndarray:
        own = np.zeros([span.side for span in self.spans], bool)
        own[self._own_regions()[1]] = True
        return own

    def paste(self, values: np.ndarray, array: np.ndarray) -> None:
        """Only its own cells."""
        in_array, in_tile = self._own_regions()
        array[in_array] = values[in_tile]

    def _own_regions(self) -> tuple[Region, Region]:
        return self._regions([span.own for span in self.spans])

    def _regions(self, cells: Sequence[range]) -> tuple[Region, Region]:
        """Where these cells of the array are in the array, and in the tile."""
        in_tile = (
            slice(each.start - span.start, each.stop - span.start)
            for each, span in zip(cells, self.spans, strict=True)
        )
        return tuple(slice(each.start, each.stop) for each in cells), tuple(in_tile)


@dataclass(frozen=True)
class Tiling:
    """Along an axis where the array is the shorter, it is centred in the tile."""

    shape: tuple[int, ...]
    tile_shape: tuple[int, ...]

    def __len__(self) -> int:
        return math.prod(map(_count, self.shape, self.tile_shape))

    def __iter__(self) -> Iterator[Tile]:
        return map(Tile, product(*map(_spans, self.shape, self.tile_shape)))

    def join(self, results: Sequence[np.ndarray]) -> np.ndarray:
        array = np.empty(self.shape, results[0].dtype)
        for tile, values in zip(self, results, strict=True):
            tile.paste(values, array)
        return array


def _count(length: int, side: int) -> int:
    return 1 + math.ceil(max(length - side, 0) / (side - int(side * OVERLAP)))


def _spans(length: int, side: int) -> list[Span]:
    if length <= side:
        return [Span(-((side - length) // 2), side, range(length))]
    gaps = _count(length, side) - 1
    starts = [number * (length - side) // gaps for number in range(gaps + 1)]
    borders = [0, *((first + second + side) // 2 for first, second in pairwise(starts)), length]
    return [
        Span(start, side, range(*own)) for start, own in zip(starts, pairwise(borders), strict=True)
    ]
