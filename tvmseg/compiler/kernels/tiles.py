"""The register-tiled product that transforms, and dense layers, are made of."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product as pairs

from tvm import tirx

from tvmseg.compiler.kernels.arithmetic import Floats
from tvmseg.compiler.kernels.builder import UNROLLED, Pointer, dividing
from tvmseg.compiler.machine import Machine, pieces
from tvmseg.compiler.statements import Index

SHALLOW = 8
"""The operands of a sum of at most this many terms may stay in registers."""
MOST_FACTORS = 24
"""In straight-line code. A scheduler may load them all first, and spill them."""
MOST_ROWS, MOST_VECTORS = 12, 8


@dataclass(frozen=True)
class Product:
    """result[row, column] = Σ factors[row * stride + k] × operand(k, column), for k < depth."""

    rows: int
    depth: int
    width: int
    factors: Pointer
    stride: int
    operand: Callable[[Index, Index], tirx.Expr]
    result: Pointer
    result_stride: int
    accumulates: bool = False
    """Whether it is added to what `result` holds."""
    on_line: Callable[[Index, Index], None] = lambda k, column: None
    """Called where the operands reach another cache line."""
    line_vectors: int = 1


@dataclass(frozen=True)
class Tile:
    rows: int
    vectors: int
    holds_operands: bool = False
    """Whether all of them stay in registers, for the tiles one below the other."""

    def fits(self, depth: int, size: int, machine: Machine) -> bool:
        """Each sum takes `size` registers."""
        operands, factors = self.vectors * size * (depth if self.holds_operands else 1), 1
        if machine.backend.multiplies_by_lane:
            # One more, since in-order cores need an operand loaded well ahead of its use.
            factors = self.rows + 1
        elif self.rows < self.vectors and not self.holds_operands:
            operands, factors = size, self.rows
        # A product that is not added in the same instruction needs a register of its own.
        needed = self.rows * self.vectors * size + operands + factors + machine.fixed_point
        is_short = self.rows * depth <= MOST_FACTORS or not self.holds_operands
        return is_short and needed <= machine.registers

    def unrolled(self, machine: Machine) -> int:
        """How many steps in depth one round of its loop takes."""
        if self.rows > machine.registers // 2 and not machine.backend.multiplies_by_lane:
            return 1  # The next step's factors would find no registers.
        return min(UNROLLED, MOST_FACTORS // self.rows)

    def cost(self, depth: int, machine: Machine) -> float:
        """Issue slots for one step in depth, which is bound by multiplies, loads or latency."""
        multiplies, loads = self.rows * self.vectors, self.rows + self.vectors
        if self.holds_operands:
            # The sums are so short that the next tile's overlap them.
            return max(multiplies, machine.backend.multiplies_in_flight / 2) + self.rows / 4 + 1
        # Loads are not quite free even where multiplies are the bound.
        bound = max(multiplies, loads, machine.backend.multiplies_in_flight)
        return bound + loads / 4 + 1 + multiplies / depth


def _cuts(extent: int, most: int) -> Iterator[tuple[int, int, int]]:
    """The start, count and size of pieces of at most two sizes that cover `extent` exactly."""
    count = pieces(extent, most)
    short, longer = divmod(extent, count)
    if longer:
        yield 0, longer, short + 1
    yield longer * (short + 1), count - longer, short


def choose_tile(product: Product, vectors: int, size: int, machine: Machine) -> Tile:
    """The largest of the cheapest tiles."""

    def cost(tile: Tile) -> float:
        both = pairs(_cuts(product.rows, tile.rows), _cuts(vectors, tile.vectors))
        total = sum(
            down * across * Tile(rows, width, tile.holds_operands).cost(product.depth, machine)
            for (_, down, rows), (_, across, width) in both
        )
        return total + vectors * tile.holds_operands

    def sides(side: int | None, most: int) -> Iterable[int]:
        return [side] if side else range(1, most + 1)

    chosen, is_shallow = machine.choices, product.depth <= SHALLOW
    holding = {False, is_shallow and product.rows > product.depth}
    shapes = pairs(
        sides(chosen.tile_rows, MOST_ROWS),
        sides(chosen.tile_vectors, MOST_VECTORS),
        holding if chosen.holds is None else {is_shallow and chosen.holds},
    )
    tiles = [Tile(*shape) for shape in shapes]
    fitting = (tile for tile in tiles if tile.fits(product.depth, size, machine))
    return min(fitting, key=cost, default=tiles[0])


def multiply(do: Floats, product: Product) -> None:
    code, vectors = do.code, product.width // do.lanes
    largest = choose_tile(product, vectors, do.registers, code.machine)
    for first_vector, across, width in _cuts(vectors, largest.vectors):
        with code.loop(across) as column:
            left = (first_vector + column * width) * do.lanes
            for first_row, down, rows in _cuts(product.rows, largest.rows):
                with code.loop(down) as row:
                    tile = Tile(rows, width, largest.holds_operands)
                    _multiply_tile(do, product, tile, first_row + row * rows, left)


def _multiply_tile(do: Floats, product: Product, tile: Tile, top: Index, left: Index) -> None:
    code, stride = do.code, product.stride
    cells = list(pairs(range(tile.rows), range(tile.vectors)))
    if tile.rows < tile.vectors:
        cells.sort(key=lambda cell: cell[1])  # The shorter side is the one held in registers.
    corner = product.result + top * product.result_stride + left
    places = {(r, v): corner + (r * product.result_stride + v * do.lanes) for r, v in cells}
    totals = {c: code.let(p.load(do.lanes)) for c, p in places.items() if product.accumulates}

    def factor(row: int, start: Index, k: int, count: int) -> tirx.Expr:
        if count == stride:  # Rows that lie end to end can share a load.
            return do.factor(product.factors, top * stride, row * stride + k)
        return do.factor(product.factors, (top + row) * stride + start, k)

    def add_steps(start: Index, count: int) -> None:
        for k in range(count):
            factors: dict[int, tirx.Expr] = {}
            vectors: dict[int, tirx.Expr] = {}
            for row, vector in cells:
                if row not in factors:
                    factors[row] = factor(row, start, k, count)
                if vector not in vectors:
                    vectors[vector] = code.let(product.operand(start + k, left + vector * do.lanes))
                    if vector % product.line_vectors == 0:
                        product.on_line(start + k, left + vector * do.lanes)
                term, total = (vectors[vector], factors[row]), totals.get((row, vector))
                totals[row, vector] = do.multiply(*term) if total is None else do.add(total, *term)

    if tile.holds_operands or product.depth == 1:
        add_steps(0, product.depth)
    else:
        # Two rounds at least, or LLVM would hoist the loads out of the tile and spill them.
        most = code.machine.choices.unroll or tile.unrolled(code.machine)
        count = dividing(product.depth, min(most, product.depth // 2))
        variables = {cell: code.variable(totals.get(cell, do.zero)) for cell in cells}
        totals.update(variables)
        with code.steps(product.depth, count) as start:
            add_steps(start, count)
            for cell, variable in variables.items():
                code.assign(variable, totals[cell])
        totals = variables
    for cell, place in places.items():
        place.store(totals[cell])
