"""The register-tiled product that transforms, and dense layers on a batch, are made of."""

from collections.abc import Callable
from dataclasses import dataclass

from tvm import tirx

from tvmseg.compiler.kernels.arithmetic import Floats
from tvmseg.compiler.kernels.builder import Pointer, dividing
from tvmseg.compiler.machine import Machine, pieces
from tvmseg.compiler.statements import Index

Operand = Callable[[Index, Index], tirx.Expr]
"""Gives the vector at a depth and a column."""
SHALLOW = 8
"""A sum of at most this many terms needs no loop."""
STEPS_AT_A_TIME = 4


@dataclass(frozen=True)
class Tiles:
    """`count` register tiles, one below the other."""

    count: int
    rows: int
    vectors: int


def cost_of(plan: list[Tiles], vectors: int, machine: Machine) -> float:
    """Issue slots for one step in depth: a tile is bound by multiplies, loads or latency."""
    total = 0.0
    for tiles in plan:
        multiplies, loads = tiles.rows * tiles.vectors, tiles.rows + tiles.vectors
        bound = max(multiplies, loads, machine.backend.multiplies_in_flight)
        # Loads are not quite free even where multiplies are the bound.
        total += tiles.count * (vectors // tiles.vectors) * (bound + loads / 4)
    return total


def plan_tiles(rows: int, vectors: int, machine: Machine, size: int = 1) -> list[Tiles]:
    """The cheapest tiles, of at most two heights, that cover the result exactly.

    Each of their sums takes `size` registers.
    """

    def fits(height: int, width: int) -> bool:
        # Loaded by lane, each row's factors stay in a register; and in-order cores need the next
        # operands loaded well ahead of their use.
        by_lane = machine.backend.multiplies_by_lane
        operands = height + width + 2 if by_lane else min(height, width) + 1
        return height * width * size + operands + spare <= machine.target.vector_registers

    # A product that is not added in the same instruction needs a register of its own.
    spare, plans = int(machine.fixed_point), list[list[Tiles]]()
    for width in (n for n in range(1, min(vectors, 8) + 1) if vectors % n == 0):
        tallest = max((n for n in range(1, min(rows, 12) + 1) if fits(n, width)), default=0)
        if tallest:
            count = pieces(rows, tallest)
            short, taller = divmod(rows, count)
            both = Tiles(taller, short + 1, width), Tiles(count - taller, short, width)
            plans.append([tiles for tiles in both if tiles.count])
    return min(plans, key=lambda plan: cost_of(plan, vectors, machine))


@dataclass(frozen=True)
class Product:
    """result[row, column] = Σ factors[row * stride + k] × operand(k, column), for k < depth."""

    rows: int
    depth: int
    width: int
    factors: Pointer
    stride: int
    operand: Operand
    result: Pointer
    result_stride: int
    accumulates: bool = False
    """Whether it is added to what `result` holds."""


def multiply(do: Floats, product: Product, beside: Callable[[], None] = lambda: None) -> None:
    code, first = do.code, 0
    size = pieces(do.lanes * do.zero.ty.dtype.bits // 8, code.machine.target.vector_bytes)
    for tiles in plan_tiles(product.rows, product.width // do.lanes, code.machine, size):
        with (
            code.steps(product.width, tiles.vectors * do.lanes) as left,
            code.loop(tiles.count) as number,
        ):
            _tile(do, product, tiles, first + number * tiles.rows, left)
        first += tiles.count * tiles.rows


def _tile(do: Floats, product: Product, tiles: Tiles, top: tirx.Expr, left: tirx.Expr) -> None:
    code, stride = do.code, product.stride
    cells = [(row, vector) for row in range(tiles.rows) for vector in range(tiles.vectors)]
    if tiles.rows < tiles.vectors:
        cells.sort(key=lambda cell: cell[1])  # The shorter side is the one held in registers.
    places = {
        (row, vector): product.result + (top + row) * product.result_stride + left + vector * do.lanes
        for row, vector in cells
    }
    totals = {c: code.let(p.load(do.lanes)) for c, p in places.items() if product.accumulates}

    def add_steps(start: Index, count: int) -> None:
        for k in range(count):
            factors: dict[int, tirx.Expr] = {}
            vectors: dict[int, tirx.Expr] = {}
            for row, vector in cells:
                if row not in factors:
                    # Rows that lie end to end can share a load.
                    place = (top * stride, row * stride + k) if count == stride else None
                    place = place or ((top + row) * stride + start, k)
                    factors[row] = do.factor(product.factors, *place)
                if vector not in vectors:
                    vectors[vector] = code.let(product.operand(start + k, left + vector * do.lanes))
                term, total = (vectors[vector], factors[row]), totals.get((row, vector))
                totals[row, vector] = do.multiply(*term) if total is None else do.add(total, *term)

    if product.depth <= SHALLOW:
        add_steps(0, product.depth)
    else:
        variables = {cell: code.variable(totals.get(cell, do.zero)) for cell in cells}
        totals.update(variables)
        count = dividing(product.depth, STEPS_AT_A_TIME)
        with code.steps(product.depth, count) as start:
            add_steps(start, count)
            for cell, variable in variables.items():
                code.assign(variable, totals[cell])
        totals = variables
    for cell, place in places.items():
        place.store(totals[cell])
