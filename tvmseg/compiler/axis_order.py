"""In which order a transform's axes go from cells to frequencies, and what that costs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

# What a cell costs besides its multiplies, in the time of one. Measured with AVX2.
READING, TRANSPOSING = 8, 16


@dataclass(frozen=True)
class Axis:
    number: int
    cells: int
    frequencies: int
    multiplies: int
    """For one line."""
    is_contiguous: bool

    @property
    def cost(self) -> float:
        """For each cell."""
        return self.multiplies / self.cells + READING + TRANSPOSING * self.is_contiguous


def cheapest_order(axes: Sequence[Axis], lanes: int = 1, float_lanes: int = 1) -> list[Axis]:
    """An axis goes before another if it costs less for the share of the cells that it removes."""

    def price(axis: Axis) -> tuple[float, bool]:
        removed = 1 - axis.frequencies / axis.cells
        # The others would be left with part of a vector, but a single line has vectors of its own.
        starves = axis.is_contiguous and axis.frequencies < lanes <= axis.cells
        if removed <= 0 or (starves and not axis.frequencies == 1 < float_lanes):
            return inf, axis.is_contiguous
        return axis.cost / removed, axis.is_contiguous

    return sorted(axes, key=price)


def multiplies_in(order: Sequence[Axis], cells: int) -> Iterator[int]:
    for axis in order:
        lines = cells // axis.cells
        yield lines * axis.multiplies
        cells = lines * axis.frequencies
