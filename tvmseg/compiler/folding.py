"""The arithmetic of folding a line of cells about its middle.

A basis row that is odd about the middle needs only the differences of mirrored cells, and an
even row only their sums: half as many products. The even rows may be odd or even again on the
half. Folding L times sorts the frequencies into L + 1 bands: band l < L is odd at level l and
needs the first cells / 2**(l + 1) columns of its rows, and the last band, the even rest, needs
the first cells / 2**L.

A line of odd length folds once. Its middle cell is its own mirror, and so is counted twice.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from tvmseg.compiler.machine import pieces

EPSILON = np.finfo(np.float32).eps
MOST_ROUNDING = 6e-5


@dataclass(frozen=True)
class Band:
    frequencies: range
    cells: int
    """How many columns of the basis it needs."""
    last: int
    """The mirror of the first cell, in the line that its level folds."""

    @property
    def multiplies(self) -> int:
        return len(self.frequencies) * self.cells


def split_bands(sizes: Sequence[int], cells: int) -> list[Band]:
    levels = len(sizes) - 1
    return [
        Band(
            range(end - size, end),
            pieces(cells, 1 << min(level + 1, levels)),
            (cells >> level) - 1,
        )
        for level, (size, end) in enumerate(zip(sizes, accumulate(sizes), strict=True))
    ]


def band_multiplies(sizes: Sequence[int], cells: int) -> int:
    return sum(band.multiplies for band in split_bands(sizes, cells))


def rounding_of(basis: np.ndarray) -> np.ndarray:
    """[rows, 1]: by how much values of a row may differ, that would be equal but for float32."""
    # A wave that was computed in float32 has the rounding of its phase too: π for each crossing.
    crossings = np.count_nonzero(np.diff(np.signbit(basis)), axis=1, keepdims=True)
    rounding = np.minimum(2 * EPSILON * (1 + np.pi * crossings), MOST_ROUNDING)
    return rounding * np.abs(basis).max(axis=1, keepdims=True)
