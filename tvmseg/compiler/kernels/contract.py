"""A fast transform along one axis (see `factoring.py`), a strip of columns at a time.

    forward:  cells ─ butterflies ─▶ bands ─ products ─▶ parts ─ mix ─▶ frequencies

The inverse takes the same steps backwards. The bands exist only for a block of orbits at a time,
which stays in the first-level cache.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from math import ceil, log2

import numpy as np
from tvm import tirx

from tvmseg.compiler.factoring import Factors, factorise, sparse_rows
from tvmseg.compiler.kernels.arithmetic import Floats, Fractions
from tvmseg.compiler.kernels.builder import UNROLLED, Kernel, KernelBuilder, Pointer, dividing, overlapped
from tvmseg.compiler.backends import ONE
from tvmseg.compiler.kernels.fixed_strips import MARGIN, FixedStrip, UnitStrip, unit_scale
from tvmseg.compiler.kernels.strips import Rows, Strip
from tvmseg.compiler.kernels.tiles import Product, multiply
from tvmseg.compiler.machine import Machine, pieces, power_of_two_within
from tvmseg.compiler.ops import Contract
from tvmseg.compiler.statements import Index

def E(k, d=0):
    return int(os.environ.get(k, d))


def vector_lanes(op: Contract, machine: Machine) -> int:
    return min(machine.lanes * (2 if op.bits == 16 else 1), power_of_two_within(op.inner))


def tile_contract(op: Contract, machine: Machine) -> Contract:
    lanes = vector_lanes(op, machine)
    key = "INV" if op.inverse else "FWD"
    strip, block = map(int, os.environ.get(key + ("1" if op.inner >= 128 else "2"), "64,8").split(","))
    strip = max(lanes, min(strip, op.inner // lanes * lanes))
    steps = pieces(op.matrix.shape[1], 1 << op.levels)
    return replace(op, strip=strip, block=max(n for n in range(1, block + 1) if steps % n == 0))


def contract_kernel(op: Contract, machine: Machine) -> Kernel:
    name = ("inverse" if op.inverse else "forward") + ("" if op.threshold is None else "_threshold")
    strips = pieces(op.inner, op.strip)
    jobs, tasks = op.outer * strips, 1
    kernel = KernelBuilder(name, op, machine, tasks)
    factors = factorise(op.matrix / np.float64(op.full or 1), op.levels, op.turns, op.inverse)
    with kernel.tasks(), kernel.share(jobs) as job:
        _write_strip(kernel, op, factors, job // strips, overlapped(job % strips, op.strip, op.inner))
    return kernel.finish("int16" if op.bits else "float32")


def _write_strip(code: KernelBuilder, op: Contract, factors: Factors, *place: tirx.Expr) -> None:
    lanes = vector_lanes(op, code.machine)
    if not op.bits:
        _Writer(factors, Strip(op, Floats(code, lanes), *place)).write()
        return
    kind, scaled, gain = FixedStrip, replace(factors, weights=-factors.weights), factors.gain()
    if op.bits == 16 and not op.inverse:
        largest = unit_scale(op) * (op.full or 1)
        capacity = ONE * (1 - 1 / MARGIN) / largest
        scaled = replace(factors, weights=factors.weights / unit_scale(op)).within(capacity, 1 / ONE)
        kind, gain = UnitStrip, np.abs(scaled.weights).sum(axis=1).max()
    exponent = ceil(log2(gain * (1 + 1 / MARGIN) or 1))
    strip = kind(op, Fractions(code, lanes, f"int{op.bits}"), *place, exponent)
    _Writer(replace(scaled, weights=np.ldexp(scaled.weights, -exponent)), strip).write()
    if isinstance(strip, UnitStrip) and not op.full:
        with code.when(strip.failed()):
            _write_strip(code, replace(op, bits=0), factors, *place)


@dataclass
class _Writer:
    factors: Factors
    strip: Strip

    def __post_init__(self) -> None:
        op, do, network = self.strip.op, self.strip.do, self.factors.network
        self.op, self.do, self.code, self.network = op, do, do.code, network
        self.blocks = network.steps // op.block
        self.twiddles = do.factors("twiddles", network.twiddles)
        self.parts = do.code.scratch("parts", self.factors.weights.shape[1] * op.strip, do.dtype)
        self.orbit_size = len(network.cells) * op.strip
        self.bands = do.code.scratch("bands", op.block * self.orbit_size, do.dtype)
        """[orbits, slots, columns]."""
        starts = accumulate(map(len, self.factors.parts), initial=0)
        self.slots = {
            slot: (matrix[:, :, number], start)
            for band, matrix, start in zip(network.bands, self.factors.parts, starts, strict=False)
            for number, slot in enumerate(band)
            if len(matrix)
        }
        """For each slot that matters: its matrix, [parts, orbits], and the first of those parts."""

    def write(self) -> None:
        (self._inverse if self.op.inverse else self._forward)()
        self.strip.check_bytes()

    def _forward(self) -> None:
        op, code, do, strip = self.op, self.code, self.do, self.strip
        accumulates = self.blocks > 1 or len(self.network.bands) < len(self.network.cells)
        if accumulates:
            code.clear(self.factors.weights.shape[1] * op.strip, self.parts)
        with code.loop(self.blocks) as block, strip.trying():
            with self._orbits(block) as (memory, cells, twiddles):
                size = self._side_by_side
                with code.steps(op.strip, size) as left:
                    columns = [left + lane for lane in range(0, size, do.lanes)]
                    orbits = [[strip.read(cell, column) for cell in cells] for column in columns]
                    orbits = [self.network.run(o, twiddles, do, transposed=False) for o in orbits]
                    for slot in self.slots:
                        for column, values in zip(columns, orbits, strict=True):
                            (memory + slot * op.strip + column).store(values[slot])
            for count, matrix, band, parts in self._products(block):
                shape, operand = (count, op.block, op.strip), self._rows(band, self.orbit_size)
                multiply(do, Product(*shape, matrix, op.block, operand, parts, op.strip, accumulates))
        self._mix(self.factors.weights, self._rows(self.parts, op.strip), strip.run, strip.write)

    def _inverse(self) -> None:
        op, code, do, strip = self.op, self.code, self.do, self.strip

        width = strip.columns.width

        def store(rows: list[Index], column: Index, values: Iterable[list[tirx.Expr]]) -> None:
            ((vector,),), (part,) = values, rows
            (self.parts + part * op.strip + column).store(vector)

        def unfolded(column: Index) -> list[tirx.Expr]:
            load = self._rows(memory, op.strip)
            slots = range(len(cells))
            values = [code.let(load(s, column)) if s in self.slots else do.zero for s in slots]
            values[0] = strip.common(values[0], column)
            return self.network.run(values, twiddles, do, transposed=True)

        self._mix(self.factors.weights.T, strip.rows(), do.lanes, store)
        with code.loop(self.blocks) as block:
            for count, matrix, band, parts in self._products(block):
                with strip.columns.steps(width) as left:
                    shape, operand = (op.block, count, width), self._rows(parts + left, op.strip)
                    multiply(do, Product(*shape, matrix, count, operand, band + left, self.orbit_size))
            with self._orbits(block) as (memory, cells, twiddles):
                size = max(strip.run, self._side_by_side)
                with strip.columns.steps(size) as start:
                    for left in (start + n for n in range(0, size, strip.run)):
                        columns = (left + lane for lane in range(0, strip.run, do.lanes))
                        strip.write(cells, left, map(unfolded, columns))
                strip.write_others(cells)

    @property
    def _side_by_side(self) -> int:
        """The columns whose orbits fit the registers together."""
        most = max(1, self.code.machine.target.vector_registers // 2 // len(self.network.cells))
        return self.do.lanes * dividing(self.strip.columns.width // self.do.lanes, E("SBS", min(most, UNROLLED)))

    @contextmanager
    def _orbits(
        self, block: tirx.Expr
    ) -> Iterator[tuple[Pointer, list[Index], Callable[[int], tirx.Expr]]]:
        """A loop over a block: each orbit's place in `bands`, its cells and its twiddles."""
        count, slots = self.network.twiddles.shape[1], len(self.network.cells)
        table = self.code.constant("cells", self.network.cells.T.astype(np.int32))
        with self.code.loop(self.op.block) as step:
            orbit = block * self.op.block + step
            twiddles = [self.do.factor(self.twiddles, orbit * count, n) for n in range(count)]
            # From a table, or LLVM would keep a register for each constant distance between them.
            cells = [self.code.let((table + orbit * slots + n).load()) for n in range(slots)]
            yield self.bands + step * self.orbit_size, cells, twiddles.__getitem__

    def _products(self, block: tirx.Expr) -> Iterator[tuple[int, Pointer, Pointer, Pointer]]:
        """For each slot: how many parts it has, its matrix for this block, its band and its parts.

        Slots with as many parts share a loop, since every call has to fetch the code again.
        """
        op, code, do = self.op, self.code, self.do
        for count in sorted({len(matrix) for matrix, _ in self.slots.values()}):
            alike = {slot: each for slot, each in self.slots.items() if len(each[0]) == count}
            matrices = np.stack([matrix for matrix, _ in alike.values()])
            matrices = matrices.reshape(len(alike), count, self.blocks, op.block)
            table = do.factors("matrices", matrices.transpose(2, 0, *((3, 1) if op.inverse else (1, 3))))
            starts = np.array([(slot, first) for slot, (_, first) in alike.items()], np.int32)
            places = code.constant("places", starts * op.strip)
            with code.loop(len(alike)) as number:
                band, parts = (code.let((places + 2 * number + n).load()) for n in (0, 1))
                matrix = table + (block * len(alike) + number) * (count * op.block * do.factor_size)
                yield count, matrix, self.bands + band, self.parts + parts

    def _rows(self, memory: Pointer, stride: int) -> Rows:
        return lambda row, column: (memory + row * stride + column).load(self.do.lanes)

    def _mix(
        self,
        matrix: np.ndarray,
        read: Rows,
        run: int,
        write: Callable[[list[Index], Index, Iterable[list[tirx.Expr]]], None],
    ) -> None:
        """Multiply by a sparse matrix."""
        code, do, (sources, weights) = self.code, self.do, sparse_rows(matrix)
        terms = sources.shape[1]
        rows, factors = code.constant("sources", sources.astype(np.int32)), do.factors("mix", weights)
        with code.loop(len(matrix)) as row:
            pairs = [
                (code.let((rows + row * terms + n).load()), do.factor(factors, row * terms, n))
                for n in range(terms)
            ]

            def mixed(column: Index) -> tirx.Expr:
                (source, weight), *others = pairs
                total = do.multiply(read(source, column), weight)
                for source, weight in others:
                    total = do.add(total, read(source, column), weight)
                return total

            runs = self.strip.columns.width // run
            size = run * max(n for n in range(1, max(1, E("MIXU", 4) * do.lanes // run) + 1) if runs % n == 0)
            with self.strip.columns.steps(size) as left:
                results = {
                    start: [mixed(left + start + lane) for lane in range(0, run, do.lanes)]
                    for start in range(0, size, run)
                }
                for start, vectors in results.items():
                    write([row], left + start, ([vector] for vector in vectors))
