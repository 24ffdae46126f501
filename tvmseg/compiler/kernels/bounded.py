"""The last product of an inverse transform, for only the tiles that may hold a positive cell.

A cell and its mirror score even ± Σ basis[cell, k] × spectrum[k], and `even` is known by now.
Within a tile each basis row stays within a radius of its middle value, the probe. So

    score ≤ max(even) + |Σ probe[k] × spectrum[k]| + Σ radius[k] × |spectrum[k]|

and where that does not exceed the threshold, the tile's part of the mask is all false.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from tvm import tirx
from tvm.tirx.script import builder as T

from tvmseg.compiler.kernels.builder import KernelBuilder, consecutive, dividing, overlapped
from tvmseg.compiler.kernels.tiles import Operand, Product, Store, multiply, plan_product
from tvmseg.compiler.machine import Machine, pieces


def _tiles(basis: np.ndarray, rows: int) -> list[np.ndarray]:
    starts = (min(start, len(basis) - rows) for start in range(0, len(basis), rows))
    return [basis[start : start + rows] for start in starts]


def probes_and_radii(basis: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """From [cells, frequencies]: [tiles, frequencies], and [1, frequencies] for all tiles."""
    tiles = np.stack(_tiles(basis, rows))
    probes = (tiles.max(axis=1) + tiles.min(axis=1)) / 2
    # Each of the three sums is rounded once for each term.
    rounding = 4 * (basis.shape[1] + 1) * np.finfo(np.float32).eps * np.abs(basis).max(axis=0)
    return probes, (np.abs(tiles - probes[:, None]).max(axis=(0, 1)) + rounding)[None]


@dataclass(frozen=True)
class BoundedProduct:
    """[cells, depth] × [depth, width], in tiles of `rows` cells."""

    cells: int
    depth: int
    width: int
    rows: int
    machine: Machine

    def pack(self, basis: np.ndarray) -> np.ndarray:
        probes, radii = probes_and_radii(basis, self.rows)
        slack, bound, tile = self._products()
        tiles = map(tile.pack, _tiles(basis, self.rows))
        return np.concatenate([slack.pack(radii), bound.pack(probes), *tiles])

    def scratch(self, kernel: KernelBuilder) -> tuple[tirx.Buffer, tirx.Buffer]:
        return (
            kernel.scratch("slack", (1, self.width), "float32"),
            kernel.scratch("bounds", (self._count, self.width), "float32"),
        )

    def write(
        self,
        kernel: KernelBuilder,
        scratch: tuple[tirx.Buffer, tirx.Buffer],
        factor: Callable[[tirx.Expr], tirx.Expr],
        operand: Operand,
        store: Store,
        even: tirx.Buffer,
        threshold: float,
    ) -> None:
        """Like `multiply`, but `store` is not called for the tiles that are all false."""
        machine, depth, (slack, bounds) = self.machine, self.depth, scratch
        slack_product, bound_product, tile = self._products()
        multiply(
            *(kernel, machine, slack_product, factor),
            lambda k, column: T.abs(operand(k, column)),
            lambda row, column, total: T.buffer_store(slack, total, [row, column]),
        )
        multiply(
            *(kernel, machine, bound_product, lambda n: factor(depth + n), operand),
            lambda row, column, total: T.buffer_store(
                bounds, T.abs(total) + slack[0, column], [row, column]
            ),
        )
        with kernel.block("tile", (self._count, self.width // tile.width)) as (down, across):
            top, left = overlapped(down, self.rows, self.cells), across * tile.width
            columns = consecutive(left, tile.width)
            highest = reduce(T.max, (even[top + row, columns] for row in range(self.rows)))
            reaches = highest + bounds[down, columns] > tirx.const(threshold, "float32")
            start = depth * (1 + self._count + down * self.rows)
            with T.If(_any(reaches, tile.width)), T.Then():
                multiply(
                    *(kernel, machine, tile, lambda n: factor(start + n)),
                    lambda k, column: operand(k, left + column),
                    lambda row, column, total: store(top + row, left + column, total),
                )

    @property
    def _count(self) -> int:
        return pieces(self.cells, self.rows)

    def _products(self) -> tuple[Product, Product, Product]:
        machine, lanes = self.machine, dividing(self.width, self.machine.lanes)
        run = dividing(self.width, max(machine.lanes, machine.backend.mask_run))
        columns = dividing(self.width, max(2 * machine.lanes, run))
        return (
            plan_product(1, self.depth, self.width, lanes, machine),
            plan_product(self._count, self.depth, self.width, lanes, machine),
            plan_product(self.rows, self.depth, columns, run, machine),
        )


def _any(flags: tirx.Expr, lanes: int) -> tirx.Expr:
    return T.call_llvm_pure_intrin("bool", "llvm.vector.reduce.or", flags) if lanes > 1 else flags
