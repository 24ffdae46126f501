"""How a bundle's input and masks may be stored, other than as the graph has them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

InputEncoding = Literal["float32", "ros", "uint8"]
MaskEncoding = Literal["bytes", "bits"]
UNKNOWN = 0.5


@dataclass(frozen=True)
class ByteGrid:
    """A byte from 0 to `full` stands for byte / full."""

    dtype: str
    full: int
    unknown: int | None = None
    """This byte stands for UNKNOWN. Any other is an error."""

    def decode(self, grid: np.ndarray) -> np.ndarray:
        values = grid.astype(np.float32) / np.float32(self.full)
        return np.where(grid == self.unknown, np.float32(UNKNOWN), values)

    def encode(self, probabilities: np.ndarray) -> np.ndarray:
        """The nearest bytes to values from 0 to 1."""
        grid = np.rint(probabilities * self.full).astype(self.dtype)
        if self.unknown is not None:
            grid[probabilities == UNKNOWN] = self.unknown
        return grid


BYTE_GRIDS: dict[str, ByteGrid] = {
    "ros": ByteGrid("int8", 100, unknown=-1),
    "uint8": ByteGrid("uint8", 255),
}


def packed_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Eight cells of the last axis to a byte, the first in the lowest bit; the rest are zeros."""
    *lines, cells = shape or (1,)
    return (*lines, -(-cells // 8))


def unpack_mask(bits: np.ndarray, cells: int) -> np.ndarray:
    """A mask of booleans whose last axis has `cells`."""
    return np.unpackbits(bits, axis=-1, count=cells, bitorder="little").view(bool)
