"""The fast transform of one strip of columns (see `factoring.py`).

    forward:  cells ─ butterflies ─▶ bands ─ products ─▶ parts ─ mix ─▶ frequencies

The inverse takes the same steps backwards. The bands exist only for a block of orbits at a time,
which stays in the first-level cache.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate

import numpy as np
from tvm import tirx

from tvmseg.compiler.factoring import Factors
from tvmseg.compiler.kernels.builder import UNROLLED, Pointer, dividing
from tvmseg.compiler.kernels.mix import mix
from tvmseg.compiler.kernels.strips import Rows, Strip
from tvmseg.compiler.kernels.tiles import Product, multiply
from tvmseg.compiler.machine import pieces
from tvmseg.compiler.statements import Index

Twiddles = Callable[[int], tirx.Expr]


class FastTransform:
    def __init__(self, factors: Factors, strip: Strip) -> None:
        op, do, network = strip.op, strip.do, factors.network
        self.op, self.do, self.code, self.strip = op, do, do.code, strip
        self.network, self.weights = network, factors.weights
        self.blocks = pieces(network.steps, op.block)
        # The last orbit is repeated to fill the last block.
        self.orbits = np.minimum(np.arange(self.blocks * op.block), network.steps - 1)
        self.parts = do.code.scratch("parts", self.weights.shape[1] * op.strip, do.dtype)
        self.orbit_size = len(network.cells) * op.strip
        self.bands = do.code.scratch("bands", op.block * self.orbit_size, do.dtype)
        """[orbits, slots, columns]."""
        firsts = accumulate(map(len, factors.parts), initial=0)
        self.slots = {
            slot: (matrix[:, self.orbits, number], first)
            for band, matrix, first in zip(network.bands, factors.parts, firsts, strict=False)
            for number, slot in enumerate(band)
            if len(matrix)
        }
        """For each slot that matters: its matrix, [parts, orbits], and the first of those parts."""

    def write(self) -> None:
        (self._inverse if self.op.inverse else self._forward)()
        self.strip.check_bytes()

    def _forward(self) -> None:
        op, code, strip = self.op, self.code, self.strip
        for factors, _ in self.slots.values():
            factors[:, self.network.steps :] = 0  # A repeated orbit counts once.
        adds = self.blocks > 1 or len(self.network.bands) < len(self.network.cells)
        if adds:
            code.clear(self.weights.shape[1] * op.strip, self.parts)
        with self._blocks() as block, strip.trying():
            with self._orbits(block) as orbit, strip.columns.steps(self._side_by_side) as left:
                self._fold(*orbit, left)
            for count, matrix, band, parts in self._products(block):
                shape, operand = (count, op.block, op.strip), self._rows(band, self.orbit_size)
                multiply(self.do, Product(*shape, matrix, op.block, operand, parts, op.strip, adds))
        mix(strip, self.weights, self._rows(self.parts, op.strip), strip.run, strip.write_row)

    def _inverse(self) -> None:
        op, strip, width = self.op, self.strip, self.strip.columns.width

        def store(part: Index, column: Index, vectors: list[tirx.Expr]) -> None:
            (self.parts + part * op.strip + column).store(*vectors)

        mix(strip, self.weights.T, strip.rows(), self.do.lanes, store)
        with self._blocks() as block:
            for count, matrix, band, parts in self._products(block):
                with strip.columns.steps(width) as left:
                    shape, operand = (op.block, count, width), self._rows(parts + left, op.strip)
                    result = band + left, self.orbit_size
                    multiply(self.do, Product(*shape, matrix, count, operand, *result))
            with self._orbits(block) as (memory, cells, twiddles):
                size = max(strip.run, self._side_by_side)
                with strip.columns.steps(size) as start:
                    for left in (start + n for n in range(0, size, strip.run)):
                        self._write_run(memory, cells, twiddles, left)
                strip.write_others(self._each(cells))

    def _write_run(self, memory: Pointer, cells: Pointer, twiddles: Twiddles, left: Index) -> None:
        code, strip, width = self.code, self.strip, self.op.strip
        unfold = partial(self._unfold, memory, twiddles)
        if strip.writes_briefly:
            strip.write(self._each(cells), left, map(unfold, strip.run_from(left)))
            return
        with code.steps(strip.run, self.do.lanes) as column:
            for slot, values in enumerate(unfold(left + column)):
                (memory + slot * width + left + column).store(values)
        with code.loop(len(self.network.cells)) as slot:
            vectors = [self._rows(memory, width)(slot, column) for column in strip.run_from(left)]
            strip.write_row(code.let((cells + slot).load()), left, vectors)

    def _each(self, cells: Pointer) -> list[Index]:
        return [self.code.let((cells + slot).load()) for slot in range(len(self.network.cells))]

    def _fold(self, memory: Pointer, cells: Pointer, twiddles: Twiddles, left: Index) -> None:
        columns = [left + lane for lane in range(0, self._side_by_side, self.do.lanes)]
        rows = self._each(cells)
        orbits = [[self.strip.read(row, column) for row in rows] for column in columns]
        if ahead := self.code.machine.choices.prefetch:
            for row, path in zip(rows, self.network.cells, strict=True):
                way = int(np.sign(path[-1] - path[0]))  # Mirror images move the other way.
                self.strip.prefetch(row + way * ahead, left, self._side_by_side)
        orbits = [self.network.run(each, twiddles, self.do, transposed=False) for each in orbits]
        for slot in self.slots:
            for column, values in zip(columns, orbits, strict=True):
                (memory + slot * self.op.strip + column).store(values[slot])

    def _unfold(self, memory: Pointer, twiddles: Twiddles, column: Index) -> list[tirx.Expr]:
        values = [self.do.zero] * len(self.network.cells)
        for slot in self.slots:
            values[slot] = self.code.let(self._rows(memory, self.op.strip)(slot, column))
        values[0] = self.strip.common(values[0], column)
        return self.network.run(values, twiddles, self.do, transposed=True)

    @property
    def _side_by_side(self) -> int:
        """The columns whose orbits fit the registers together."""
        each = len(self.network.cells) * self.strip.registers
        fitting = self.code.machine.registers // 2 // each
        vectors = self.strip.columns.width // self.do.lanes
        most = self.code.machine.choices.abreast or max(1, min(fitting, UNROLLED))
        return self.do.lanes * dividing(vectors, most)

    @contextmanager
    def _blocks(self) -> Iterator[tirx.Expr]:
        """A loop over them. LLVM is not told that a lone block's number is always zero, or it
        would load all the factors before the first strip, and keep them on the stack."""
        with self.code.loop(self.blocks) as block:
            if self.blocks == 1 and (self.op.outer > 1 or self.op.inner > self.op.strip):
                zeros = self.code.constant("zeros", np.zeros(2, np.int32))
                job = self.strip.outer + self.strip.left // self.op.strip
                block = self.code.let((zeros + job % 2).load())
            yield block

    @contextmanager
    def _orbits(self, block: Index) -> Iterator[tuple[Pointer, Pointer, Twiddles]]:
        """A loop over a block: each orbit's place in `bands`, its cells and its twiddles."""
        code, network = self.code, self.network
        count, slots = network.twiddles.shape[1], len(network.cells)
        all_twiddles = self.do.factors("twiddles", network.twiddles[self.orbits])
        # A table, or LLVM would keep a register for each constant distance between the cells.
        all_cells = code.constant("cells", network.cells.T[self.orbits].astype(np.int32))
        with code.loop(self.op.block) as step:
            orbit = block * self.op.block + step
            twiddles = [self.do.factor(all_twiddles, orbit * count, n) for n in range(count)]
            cells = all_cells + orbit * slots
            yield self.bands + step * self.orbit_size, cells, twiddles.__getitem__

    def _products(self, block: Index) -> Iterator[tuple[int, Pointer, Pointer, Pointer]]:
        """For each slot: how many parts it has, its matrix for this block, its band and its parts.

        Slots with as many parts share a loop, which keeps the code small.
        """
        op, code, do = self.op, self.code, self.do
        for count in sorted({len(matrix) for matrix, _ in self.slots.values()}):
            alike = {slot: each for slot, each in self.slots.items() if len(each[0]) == count}
            matrices = np.stack([matrix for matrix, _ in alike.values()])
            matrices = np.moveaxis(matrices.reshape(len(alike), count, self.blocks, -1), 2, 0)
            table = do.factors("matrices", matrices.swapaxes(2, 3) if op.inverse else matrices)
            starts = np.array([(slot, first) for slot, (_, first) in alike.items()], np.int32)
            places = code.constant("places", starts * op.strip)
            with code.loop(len(alike)) as number:
                band, parts = (code.let((places + 2 * number + n).load()) for n in (0, 1))
                matrix = table + (block * len(alike) + number) * (count * op.block * do.factor_size)
                yield count, matrix, self.bands + band, self.parts + parts

    def _rows(self, memory: Pointer, stride: int) -> Rows:
        return lambda row, column: (memory + row * stride + column).load(self.do.lanes)
