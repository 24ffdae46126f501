"""The arithmetic of folding a line of cells about its middle.

A basis row that is odd about the middle needs only the differences of mirrored cells, and an
even row only their sums: half as many products. The even rows may be odd or even again on the
half. Folding L times sorts the frequencies into L + 1 bands: band l < L is odd at level l and
reads cells / 2**(l + 1) values, and the last band is the even rest and reads cells / 2**L.

One step of a folded line handles 2**L mirrored cells, and has as many slots: the first half for
band 0, the next quarter for band 1, and so on.
"""

from collections.abc import Callable, Sequence
from typing import Any


def band_slots(levels: int) -> list[int]:
    """How many of a step's slots belong to each band."""
    return [1 << (levels - 1 - level) for level in range(levels)] + [1]


def band_multiplies(bands: Sequence[int], cells: int) -> int:
    levels = len(bands) - 1
    slots = band_slots(levels)
    return (cells >> levels) * sum(size * count for size, count in zip(bands, slots, strict=True))


def mirrored_cells(step: Any, cells: int, levels: int) -> list[Any]:
    """The 2**levels cells of a step, in mirror pairs. `step` may be an array or a TIR index."""
    if levels == 0:
        return [step]
    half = mirrored_cells(step, cells // 2, levels - 1)
    return [cell for left in half for cell in (left, cells - 1 - left)]


def slot_cells(step: Any, cells: int, levels: int) -> list[list[Any]]:
    """For each slot of each band, the column of the basis that its value is multiplied by."""
    halves = [mirrored_cells(step, cells >> n, levels - n) for n in range(1, levels + 1)]
    return [*halves, [step]]


def fold(values: list[Any], keep: Callable[[Any], Any]) -> list[Any]:
    """From the values of a step's cells to its slots. `keep` names a value that is used twice."""
    if len(values) == 1:
        return values
    kept = [keep(value) for value in values]
    pairs = list(zip(kept[::2], kept[1::2], strict=True))
    return [left - right for left, right in pairs] + fold([a + b for a, b in pairs], keep)


def unfold(slots: list[Any], keep: Callable[[Any], Any]) -> list[Any]:
    """The transpose of `fold`: from a step's slots to the values of its cells."""
    if len(slots) == 1:
        return slots
    half = len(slots) // 2
    pairs = zip(map(keep, unfold(slots[half:], keep)), map(keep, slots[:half]), strict=True)
    return [value for even, odd in pairs for value in (even + odd, even - odd)]
