"""The choices that are worth trying for each kind of workload."""

from dataclasses import dataclass, replace
from itertools import permutations
from math import prod

from tvmseg.choices import Workload

MOST_ORDERS = 5
MOST_ORDERED_AXES = 6


@dataclass(frozen=True)
class Knob:
    name: str
    """A field of `Choices`."""
    values: tuple[object, ...]
    is_outer: bool = False
    """Whether it changes the work itself, so that the loops' best choices change with it."""
    is_broad: bool = False
    """Whether it moves several rules at once."""
    needs_clock: bool = False
    """Whether it trades instructions against cache misses, which a count cannot see."""


@dataclass(frozen=True)
class Evidence:
    """What a run can judge by."""

    is_timed: bool
    is_real: bool
    """Whether the inputs are those that the model was made for, so that it skips as much."""


SKIPS = Knob("skips", (False, True), is_outer=True)
REGISTERS = Knob("registers", (12, 16, 24, 32), is_broad=True)
TILE_ROWS = Knob("tile_rows", (1, 2, 3, 4, 5, 6, 8, 12))
TILE_VECTORS = Knob("tile_vectors", (1, 2, 3, 4, 6, 8, 12, 16))
UNROLL = Knob("unroll", (1, 2, 4, 8))


def knobs_of(workload: Workload, evidence: Evidence) -> list[Knob]:
    if not workload.is_kernel:
        return [Knob("order", _orders(workload), is_outer=True)]
    knobs = _of_layer(workload) if workload.kind == "dense" else _of_axis(workload)
    return [
        knob
        for knob in knobs
        if knob.values
        and (evidence.is_timed or not knob.needs_clock)
        and (evidence.is_real or knob.name != SKIPS.name)
    ]


def _of_axis(workload: Workload) -> list[Knob]:
    (_, cells, _, columns), traits = workload.sizes, workload.traits
    knobs = [
        REGISTERS,
        Knob("cache_kib", (4, 8, 16, 32, 64, 128), is_broad=True, needs_clock=True),
        Knob("strip", _below(2 * columns, 8, 16, 32, 48, 64, 96, 128, 192, 256, 512, 1024)),
        Knob("block", _below(cells, 1, 2, 4, 8, 12, 16, 32, 64), needs_clock=True),
        *(TILE_ROWS, TILE_VECTORS, Knob("holds", (False, True)), UNROLL),
        *(Knob("abreast", (1, 2, 4)), Knob("mixed", (1, 2, 4, 8, 16))),
    ]
    if "folded" in traits and "int16" not in traits:
        knobs += [
            Knob("levels", (0, 1, 2, 3), is_outer=True),
            Knob("turns", (False, True), is_outer=True),
        ]
    if workload.kind == "forward":
        knobs.append(Knob("prefetch", (1, 2, 4, 8), needs_clock=True))
    return knobs + [SKIPS] * ("skippable" in traits)


def _of_layer(workload: Workload) -> list[Knob]:
    knobs = [
        Knob("panel", (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128), is_outer=True),
        *(REGISTERS, TILE_VECTORS, UNROLL),
        Knob("prefetch", (2, 4, 8, 16, 32, 64), needs_clock=True),
    ]
    if "sparse" in workload.traits:
        # Skipping saves reading weights, and costs instructions.
        knobs += [
            replace(SKIPS, values=(False,), needs_clock=True),
            Knob("streams", (1, 2, 4, 8, 16)),
        ]
    return knobs + [TILE_ROWS] * (workload.sizes[0] > 1)


def _orders(workload: Workload) -> tuple[tuple[int, ...], ...]:
    """Those that take the fewest multiplies."""
    rank = len(workload.sizes) // 2
    cells, frequencies = workload.sizes[:rank], workload.sizes[rank:]

    def multiplies(order: tuple[int, ...]) -> int:
        shape, total = list(cells), 0
        for axis in order:
            total += prod(shape) * frequencies[axis]
            shape[axis] = frequencies[axis]
        return total

    orders = permutations(range(rank)) if rank <= MOST_ORDERED_AXES else ()
    return tuple(sorted(orders, key=multiplies)[:MOST_ORDERS])


def _below(limit: int, *values: int) -> tuple[int, ...]:
    return tuple(value for value in values if value < limit)
