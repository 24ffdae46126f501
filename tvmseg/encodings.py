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

    @property
    def description(self) -> str:
        unknown = "" if self.unknown is None else f" or {self.unknown} for unknown"
        return f"0 to {self.full}{unknown}"

    @property
    def invalid_byte(self) -> int | None:
        """One that is an error, unless every byte is valid."""
        every = np.arange(256, dtype=np.uint8).view(self.dtype)
        return next(map(int, every[~self.accepts(every)]), None)

    def accepts(self, grid: np.ndarray) -> np.ndarray:
        """For each of these integers, of any type."""
        return (grid >= 0) & (grid <= self.full) | (
            self.unknown is not None and grid == self.unknown
        )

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
