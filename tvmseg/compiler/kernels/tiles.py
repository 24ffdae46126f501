"""The register-tiled product that both directions of a contraction are made of."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from tvm import s_tir, tirx
from tvm.tirx.script import builder as T

from tvmseg.compiler.kernels.builder import KernelBuilder, Schedule
from tvmseg.compiler.machine import Machine, pieces

Store = Callable[[tirx.Expr, tirx.Expr, tirx.Expr], None]
"""Takes a row, a column and the finished sum."""
Operand = Callable[[tirx.Expr, tirx.Expr], tirx.Expr]
"""Gives the element at a depth and a column."""


@dataclass(frozen=True)
class Tiles:
    """`count` register tiles, one below the other."""

    count: int
    rows: int
    columns: int


@dataclass(frozen=True)
class Product:
    """[rows, depth] × [depth, width], covered exactly by tiles of at most two heights."""

    tiles: list[Tiles]
    depth: int
    width: int
    run: int
    """How many columns are stored at once."""

    def cost(self, machine: Machine) -> float:
        """Issue slots: each step of a tile is bound by multiplies, by loads or by latency."""
        total = 0.0
        for tiles in self.tiles:
            vectors = pieces(tiles.columns, machine.lanes)
            multiplies, loads = tiles.rows * vectors, tiles.rows + vectors
            bound = max(multiplies, loads, machine.backend.multiplies_in_flight)
            # Loads are not quite free even where multiplies are the bound.
            total += tiles.count * (self.width // tiles.columns) * (bound + loads / 4)
        return total * self.depth

    def pack(self, matrix: np.ndarray) -> np.ndarray:
        """Flatten [rows, depth] so that each tile reads its factors in one run."""
        heights = [tiles.rows for tiles in self.tiles for _ in range(tiles.count)]
        parts = np.split(matrix, np.cumsum(heights)[:-1])
        return np.concatenate([part.T.ravel() for part in parts])


def plan_product(rows: int, depth: int, width: int, run: int, machine: Machine) -> Product:
    """The cheapest tiles that fit the registers and are a whole number of runs wide."""
    accumulator_registers = 2 if machine.fixed_point else 1
    free = machine.target.vector_registers - machine.backend.scalar_registers
    choices: list[Product] = []
    for columns in (n for n in range(run, width + 1, run) if width % n == 0):
        vectors = pieces(columns, machine.lanes)
        tallest = (free - vectors) // (vectors * accumulator_registers)
        if tallest < 1 and choices:
            break
        count = pieces(rows, max(tallest, 1))
        short, taller = divmod(rows, count)
        both = Tiles(taller, short + 1, columns), Tiles(count - taller, short, columns)
        choices.append(Product([tiles for tiles in both if tiles.count], depth, width, run))
    return min(choices, key=lambda product: product.cost(machine))


def multiply(
    kernel: KernelBuilder,
    machine: Machine,
    product: Product,
    factor: Callable[[tirx.Expr], tirx.Expr],
    operand: Operand,
    store: Store,
) -> None:
    """store(row, column, Σ matrix[row, k] × operand(k, column)); `factor` reads `Product.pack`."""
    depth, width, first = product.depth, product.width, 0
    for tiles in product.tiles:
        rows = tiles.count * tiles.rows
        with kernel.block("scope"):
            total = kernel.scratch("total", (rows, width), accumulator_type(machine))
            schedule = _tile_schedule(tiles, product, machine)
            with kernel.block("multiply", (rows, width), (depth,), schedule) as (row, column, k):
                packed = (row // tiles.rows * depth + k) * tiles.rows + row % tiles.rows
                multiply_add(
                    total, [row, column], factor(first * depth + packed), operand(k, column)
                )
            with kernel.block("store", (rows, width)) as (row, column):
                store(first + row, column, total[row, column])
        first += rows


def accumulator_type(machine: Machine) -> str:
    return "int32" if machine.fixed_point else "float32"


def multiply_add(
    total: tirx.Buffer, index: list[tirx.Expr], scalar: tirx.Expr, vector: tirx.Expr
) -> None:
    dtype = str(total.ty.dtype)
    with T.init():
        T.buffer_store(total, tirx.const(0, dtype), index)
    T.buffer_store(
        total, total[tuple(index)] + T.cast(scalar, dtype) * T.cast(vector, dtype), index
    )


def vectorise_sum(
    schedule: s_tir.Schedule,
    block: s_tir.schedule.SBlockRV,
    sum_loop: s_tir.schedule.LoopRV,
    machine: Machine,
    operand_type: str,
) -> None:
    """Map a `multiply_add` block's last loop to vector instructions, and hoist its zeroing."""
    columns = schedule.get_loops(block)[-1]
    width = int(schedule.get(columns).extent)
    intrinsic, lanes = None, machine.lanes
    if machine.fixed_point and machine.backend.widening_multiply_add:
        scope = schedule.get(block).writes[0].source.scope()
        intrinsic, lanes = machine.backend.widening_multiply_add(operand_type, scope)
    if width % lanes:
        intrinsic, lanes = None, width
    vectors, lane = schedule.split(columns, [None, lanes])
    schedule.unroll(vectors)
    if intrinsic:
        schedule.vectorize(schedule.get_loops(schedule.decompose_reduction(block, sum_loop))[-1])
        schedule.tensorize(lane, intrinsic)
    else:
        schedule.vectorize(lane)
        schedule.decompose_reduction(block, sum_loop)


def _tile_schedule(tiles: Tiles, product: Product, machine: Machine) -> Schedule:
    def apply(schedule: s_tir.Schedule, block: s_tir.schedule.SBlockRV) -> None:
        (store,) = schedule.get_consumers(block)
        rows, columns, k = schedule.get_loops(block)
        row_tile, row = schedule.split(rows, [None, tiles.rows])
        column_tile, column = schedule.split(columns, [None, tiles.columns])
        schedule.reorder(column_tile, row_tile, k, row, column)

        def after_tile(follower: s_tir.schedule.SBlockRV, *, unrolled: bool) -> None:
            schedule.reverse_compute_at(follower, row_tile, preserve_unit_loops=True)
            its_row, its_column = schedule.get_loops(follower)[-2:]
            runs, lane = schedule.split(its_column, [None, product.run])
            schedule.vectorize(lane)
            for loop in (its_row, runs) if unrolled else ():
                schedule.unroll(loop)

        if machine.fixed_point:
            # Here a store converts to float as well, which is too long to unroll. So the tile
            # leaves the registers first, and a loop stores it from there.
            after_tile(schedule.cache_write(block, 0, "local"), unrolled=True)
            after_tile(store, unrolled=False)
        else:
            schedule.set_scope(block, 0, "local")
            after_tile(store, unrolled=True)
        schedule.unroll(row)
        vectorise_sum(schedule, block, k, machine, "int16")

    return apply
