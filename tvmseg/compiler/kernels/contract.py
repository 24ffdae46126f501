"""A fast transform along one axis (see `factoring.py`), a strip of columns at a time.

    forward:  cells ─ butterflies ─▶ bands ─ products ─▶ parts ─ mix ─▶ frequencies

The inverse takes the same steps backwards. The bands exist only for a block of orbits at a time,
which stays in the first-level cache.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from math import ceil, log2

import numpy as np
from tvm import tirx

from tvmseg.compiler.factoring import Factors, factorise, sparse_rows
from tvmseg.compiler.kernels.arithmetic import Floats, Fractions
from tvmseg.compiler.kernels.builder import UNROLLED, Kernel, KernelBuilder, Pointer, dividing, overlapped
from tvmseg.compiler.backends import ONE
from tvmseg.compiler.kernels.fixed_strips import MARGIN, UNIT_BITS, FixedStrip, UnitStrip, unit_scale
from tvmseg.compiler.kernels.strips import Strip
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
    kind, scaled, gain = FixedStrip, factors, factors.gain()
    if op.bits == 16 and not op.inverse:
        largest = unit_scale(op) * op.full or 1 << UNIT_BITS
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
        self.twiddles = do.factors("twiddles", network.twiddles)
        counts = [len(part) for part in self.factors.parts]
        self.parts = do.code.scratch("parts", sum(counts) * op.strip, do.dtype)
        self.first_parts = [0, *accumulate(counts)]
        self.bands = [
            do.code.scratch("band", op.block * len(band) * op.strip, do.dtype) if count else None
            for band, count in zip(network.bands, counts, strict=True)
        ]

    def write(self) -> None:
        (self.inverse if self.op.inverse else self.forward)()
        self.strip.check_bytes()

    def forward(self) -> None:
        op, code, do, strip = self.op, self.code, self.do, self.strip
        blocks = self.network.steps // op.block
        if blocks > 1:
            code.clear(self.first_parts[-1] * op.strip, self.parts)
        with code.loop(blocks) as block, strip.trying():
            for step, cells, twiddles in self._orbits(block):
                size = self._side_by_side
                for left in code.unrolled(op.strip, size, max(1, E("UN") * do.lanes // size)):
                    columns = [left + lane for lane in range(0, size, do.lanes)]
                    orbits = [[strip.read(cell, column) for cell in cells] for column in columns]
                    if ahead := E("PF") * (op.inner >= 128):
                        for cell, sign in zip(cells, self._signs, strict=True):
                            for line in range(0, size, 16):
                                (strip.source(cell + sign * ahead, left + line) if ahead > 0 else strip.source(cell, left + line - ahead)).prefetch()
                    orbits = [self.network.run(o, twiddles, do, transposed=False) for o in orbits]
                    for slot, place in self._places(step, left).items():
                        for number, values in enumerate(orbits):
                            (place + number * do.lanes).store(values[slot])
            for band, matrix, parts in self._products():
                depth = op.block * matrix.shape[2]
                table = do.factors("matrix", matrix.reshape(len(matrix), blocks, depth).swapaxes(0, 1))
                table += block * (len(matrix) * depth * do.factor_size)
                shape = len(matrix), depth, op.strip
                multiply(do, Product(*shape, table, depth, self._rows(band), parts, op.strip, blocks > 1))
        self._mix(self.factors.weights, self._rows(self.parts), strip.run, strip.write)

    def inverse(self) -> None:
        op, code, do, strip = self.op, self.code, self.do, self.strip

        def store(rows: list[Index], column: Index, values: Iterable[list[tirx.Expr]]) -> None:
            ((vector,),), (part,) = values, rows
            (self.parts + part * op.strip + column).store(vector)

        def unfolded(column: Index) -> list[tirx.Expr]:
            values = [do.zero] * len(cells)
            for slot, place in self._places(step, column).items():
                values[slot] = code.let(place.load(do.lanes))
            return self.network.run(values, twiddles, do, transposed=True)

        self._mix(self.factors.weights.T, strip.rows(), do.lanes, store)
        with code.loop(self.network.steps // op.block) as block:
            for band, matrix, parts in self._products():
                depth, rows = len(matrix), op.block * matrix.shape[2]
                table = do.factors("matrix", matrix.transpose(1, 2, 0))
                table += block * (rows * depth * do.factor_size)
                shape = rows, depth, op.strip
                multiply(do, Product(*shape, table, depth, self._rows(parts), band, op.strip))
            for step, cells, twiddles in self._orbits(block):
                for left in code.unrolled(op.strip, strip.run, max(1, self._side_by_side // strip.run)):
                    columns = (left + lane for lane in range(0, strip.run, do.lanes))
                    strip.write(cells, left, map(unfolded, columns))

    @property
    def _side_by_side(self) -> int:
        """The columns whose orbits fit the registers together."""
        most = max(1, self.code.machine.target.vector_registers // 2 // len(self.network.cells))
        return self.do.lanes * dividing(self.op.strip // self.do.lanes, max(E("SBS", 1), min(most, UNROLLED)))

    @property
    def _signs(self) -> list[int]:
        return [1 if cells[-1] > cells[0] else -1 for cells in self.network.cells]

    def _orbits(
        self, block: tirx.Expr
    ) -> Iterator[tuple[tirx.Expr, list[tirx.Expr], Callable[[int], tirx.Expr]]]:
        """A loop over a block: each orbit's number within it, its cells and its twiddles."""
        count = self.network.twiddles.shape[1]
        with self.code.loop(self.op.block) as step:
            orbit = block * self.op.block + step
            twiddles = [self.do.factor(self.twiddles, orbit * count, n) for n in range(count)]
            starts = self.network.cells[:, 0].tolist()
            cells = [start + sign * orbit for start, sign in zip(starts, self._signs, strict=True)]
            yield step, cells, twiddles.__getitem__

    def _places(self, step: Index, column: Index) -> dict[int, Pointer]:
        """Of the slots whose band has any part."""
        return {
            slot: memory + (step * len(band) + number) * self.op.strip + column
            for band, memory in zip(self.network.bands, self.bands, strict=True)
            for number, slot in enumerate(band)
            if memory
        }

    def _products(self) -> Iterator[tuple[Pointer, np.ndarray, Pointer]]:
        """Each band's values, its matrix and its parts."""
        for band, matrix, first in zip(self.bands, self.factors.parts, self.first_parts, strict=False):
            if band:
                yield band, matrix, self.parts + first * self.op.strip

    def _rows(self, memory: Pointer) -> Callable[[Index, Index], tirx.Expr]:
        return lambda row, column: (memory + row * self.op.strip + column).load(self.do.lanes)

    def _mix(
        self,
        matrix: np.ndarray,
        read: Callable[[Index, Index], tirx.Expr],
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

            runs = self.op.strip // run
            size = run * max(n for n in range(1, max(1, 8 * do.lanes // run) + 1) if runs % n == 0)
            with code.steps(self.op.strip, size) as left:
                results = {
                    start: [mixed(left + start + lane) for lane in range(0, run, do.lanes)]
                    for start in range(0, size, run)
                }
                for start, vectors in results.items():
                    write([row], left + start, ([vector] for vector in vectors))
