"""How data becomes a model's input. A model carries this, so that its users cannot differ."""

import math
from dataclasses import dataclass
from typing import Literal

from tvmseg.errors import TvmsegError

GRID_SHAPE, CELL_SIZE = (256, 256), 0.1
MAX_GRID_SIDE = 2048
MAX_GRID_METRES = 500.0
SMALLEST_CELL = 0.005


@dataclass(frozen=True)
class Preprocessing:
    shape: tuple[int, ...]
    """Of one sample, as the model takes it."""
    cell_size: float | None = None
    """In metres, if the input is an occupancy grid."""
    resize: bool = False
    """Whether a tensor of another shape is stretched to `shape`, or else refused."""
    normalise: bool = False
    """Whether each tensor is brought to mean 0 and standard deviation 1."""
    format: Literal[1] = 1
    """It also stands for the way in which points become a grid."""

    def __post_init__(self) -> None:
        if self.cell_size is None:
            return
        if self.resize or self.normalise:
            raise TvmsegError(
                "an occupancy grid is neither stretched nor normalised; "
                "give a cell size with sweeps, maps and grids only, and do not normalise those"
            )
        if len(self.shape) != 2 or not all(1 <= side <= MAX_GRID_SIDE for side in self.shape):
            raise TvmsegError(
                f"a grid cannot have shape {self.shape}; "
                f"give two sides of 1 to {MAX_GRID_SIDE:,} cells"
            )
        largest = MAX_GRID_METRES / max(self.shape)
        if not SMALLEST_CELL <= self.cell_size <= largest:
            raise TvmsegError(
                f"the cell size is {self.cell_size:g}; give {SMALLEST_CELL} to {largest:.3g} metres"
            )

    def __str__(self) -> str:
        shape = "×".join(map(str, self.shape))
        if self.cell_size is not None:
            return f"{shape} cells of {self.cell_size:g} m"
        return ", ".join(
            [shape, *["stretched to that"] * self.resize, *["normalised"] * self.normalise]
        )

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    def suits(self, other: "Preprocessing") -> bool:
        """Whether samples made in one way are right for a model that takes the other."""
        sizes = {self.cell_size, other.cell_size} - {None}
        return (self.shape, self.normalise) == (other.shape, other.normalise) and len(sizes) < 2

    def check_takes_sweeps(self) -> None:
        if self.cell_size is None:
            raise TvmsegError(
                f"a sweep makes an occupancy grid, but the model takes tensors of shape "
                f"{self.shape} with no cell size; give such tensors, or train on sweeps"
            )

    @staticmethod
    def assumed(shape: tuple[int, ...]) -> "Preprocessing":
        """For a model that does not say: tensors as they are, and sweeps on the default grid."""
        return Preprocessing(shape, CELL_SIZE if shape == GRID_SHAPE else None)


DEFAULT_GRID = Preprocessing.assumed(GRID_SHAPE)
