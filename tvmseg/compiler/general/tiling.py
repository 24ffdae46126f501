"""Chooses the axis that a nest's vectors lie along, and how many of them a round computes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import prod

import tvm
from tvm import tirx

from tvmseg.compiler.general.inlining import Access, Nest
from tvmseg.compiler.general.stages import find, linear, substitute
from tvmseg.compiler.machine import Machine, pieces, power_of_two_within
from tvmseg.compiler.statements import index

CALL_COST = 16
"""About how many instructions a function such as `exp` takes."""
ALLOWED_OVERLAP = 1.15
"""How much more than its extent the tiles of an axis may cover."""
TILE_SIDE = 4
SHUFFLED_STRIDE = 4
"""Elements up to this far apart are read as whole vectors and shuffled together."""


@dataclass(frozen=True, eq=False)
class Tile:
    """`vectors` of `lanes` along `axis`, for each of `rows` places along `row_axis`."""

    axis: tirx.Var | None = None
    lanes: int = 1
    vectors: int = 1
    row_axis: tirx.Var | None = None
    rows: int = 1


def stride(access: Access, axis: tirx.Var) -> int | None:
    """How far one step along the axis moves, if that is the same everywhere."""
    terms = tvm.sym.detect_linear_equation(access.offset, [axis])
    return terms[0].value if terms and isinstance(terms[0], tirx.IntImm) else None


def merge_axes(nest: Nest) -> Nest:
    """Make one loop of two wherever every tensor continues from one row into the next."""
    axes = [*nest.spatial, *nest.reduced]
    accesses = [nest.write, *nest.reads]
    counted = {var for step in nest.formulas for var in find(step, tirx.Var)}
    if counted & set(axes) or not all(linear(access.offset, axes) for access in accesses):
        return nest
    dropped: dict[tirx.Var, tirx.Expr] = {}

    def merged(extents: dict[tirx.Var, int]) -> dict[tirx.Var, int]:
        kept: dict[tirx.Var, int] = {}
        for axis, extent in extents.items():
            if extent == 1:
                dropped[axis] = index(0)
                continue
            outer = next(reversed(kept), None)
            if outer is not None and all(
                stride(a, outer) == extent * (stride(a, axis) or 0) for a in accesses
            ):
                dropped[outer] = index(0)
                extent *= kept.pop(outer)
            kept[axis] = extent
        return kept

    def moved(access: Access) -> Access:
        return Access(access.tensor, substitute(access.offset, dropped))

    spatial, reduced = merged(nest.spatial), merged(nest.reduced)
    steps = {name: moved(s) if isinstance(s, Access) else s for name, s in nest.steps.items()}
    return replace(nest, spatial=spatial, reduced=reduced, steps=steps, write=moved(nest.write))


def choose_tile(nest: Nest, machine: Machine) -> Tile:
    extents = nest.spatial | nest.reduced
    # Of equals, the innermost.
    tiles = [
        Tile(axis, power_of_two_within(min(machine.float_lanes, extents[axis])))
        for axis in reversed(extents)
    ]
    if not tiles:
        return Tile()
    tile = min(tiles, key=lambda tile: _cost(nest, tile))
    varying = [access for access in nest.reads if stride(access, tile.axis) != 0]
    grow = _reduction_tile if nest.reduction else _elementwise_tile
    return grow(nest, tile, varying, machine)


def _elementwise_tile(nest: Nest, tile: Tile, varying: list[Access], machine: Machine) -> Tile:
    if tile.lanes == 1:
        return tile
    if scattered := [access for access in varying if not _is_near(stride(access, tile.axis))]:
        # A transpose takes several elements from each cache line that it touches.
        for axis, extent in nest.spatial.items():
            if extent >= tile.lanes and any(stride(access, axis) == 1 for access in scattered):
                return replace(tile, row_axis=axis, rows=tile.lanes)
        return tile
    # LLVM interleaves the parts of a wide vector, which hides the latency of long formulas.
    counts = (1, 2, TILE_SIDE) if stride(nest.write, tile.axis) == 1 else (1,)
    return replace(tile, lanes=tile.lanes * _count(nest.spatial[tile.axis], tile.lanes, counts))


def _reduction_tile(nest: Nest, tile: Tile, varying: list[Access], machine: Machine) -> Tile:
    """Several accumulators. Rows that share their vectors, as in a product, read them once."""
    most = TILE_SIDE
    if varying and tile.axis in nest.spatial:
        for axis, extent in reversed(nest.spatial.items()):
            if all(stride(access, axis) == 0 for access in varying):
                tile = replace(tile, row_axis=axis, rows=_count(extent, 1, range(1, most + 1)))
                most = max(1, min(most, machine.registers // (2 * tile.rows)))
                break
    extent = (nest.spatial | nest.reduced)[tile.axis]
    return replace(tile, vectors=_count(extent, tile.lanes, range(1, most + 1)))


def _count(extent: int, size: int, counts: Iterable[int]) -> int:
    """How many pieces of `size` a tile takes: many, but without much overlap at the end."""
    allowed = ALLOWED_OVERLAP * pieces(extent, size)
    return max(n for n in counts if n * size <= extent and pieces(extent, n * size) * n <= allowed)


def _is_near(step: int | None) -> bool:
    return step is not None and abs(step) <= SHUFFLED_STRIDE


def _cost(nest: Nest, tile: Tile) -> float:
    """About how many instructions an element takes."""

    def reading(access: Access) -> int:
        step = stride(access, tile.axis)
        return max(1, 2 * abs(step or 0) - 1) if _is_near(step) else 2 * tile.lanes

    work = sum(1 + CALL_COST * len(find(step, tvm.ir.Call)) for step in nest.formulas)
    work += sum(map(reading, nest.reads))
    extent, terms = (nest.spatial | nest.reduced)[tile.axis], prod(nest.reduced.values())
    share = pieces(extent, tile.lanes) / extent
    if tile.axis in nest.reduced:
        return work * share + 2 * tile.lanes.bit_length() / terms
    writing = 1 if stride(nest.write, tile.axis) == 1 else 2 * tile.lanes
    return (work + writing / terms) * share
