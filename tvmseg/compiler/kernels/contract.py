"""A folded transform along one axis, a strip of columns at a time.

Forward, a strip is folded into scratch while it is read once, and each band is one small matrix
product. The inverse multiplies a few steps of each band into scratch, then unfolds them,
thresholds them if asked, and stores them.
"""

from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from tvm import tirx
from tvm.tirx.script import builder as T

from tvmseg.compiler.folding import band_slots, fold, mirrored_cells, slot_cells, unfold
from tvmseg.compiler.kernels.arithmetic import FixedPoint, Floats
from tvmseg.compiler.kernels.builder import (
    Kernel,
    KernelBuilder,
    dividing,
    overlapped,
    pieces,
    vectorised,
)
from tvmseg.compiler.kernels.peak import peak_exponent
from tvmseg.compiler.kernels.tiles import (
    Tiles,
    accumulator_type,
    choose_tiles,
    multiply,
    pack_tiles,
    tiles_cost,
)
from tvmseg.compiler.machine import Machine, power_of_two_within
from tvmseg.compiler.ops import Contract
import os

MAX_STRIP_VECTORS = 8
INVERSE_ROWS = int(os.environ.get("IR", 32))
"""How many rows of the output the inverse makes at a time."""


@dataclass(frozen=True)
class Band:
    """One band's matrix product, [rows, depth] × [depth, strip]."""

    frequencies: range
    slots: range
    rows: int
    depth: int
    tiles: list[Tiles]


def _steps(op: Contract) -> tuple[int, int]:
    """The steps of a folded line, and how many of them one round of products covers."""
    levels = len(op.bands) - 1
    steps = op.cells >> levels
    return steps, min(steps, INVERSE_ROWS >> levels) if op.inverse else steps


def _bands(op: Contract, machine: Machine) -> list[Band]:
    slots = band_slots(len(op.bands) - 1)
    _, at_a_time = _steps(op)
    bands = []
    for size, end, count, last in zip(
        op.bands, accumulate(op.bands), slots, accumulate(slots), strict=True
    ):
        if size:
            rows, depth = (count * at_a_time, size) if op.inverse else (size, count * at_a_time)
            tiles = choose_tiles(rows, op.strip, machine)
            bands.append(Band(range(end - size, end), range(last - count, last), rows, depth, tiles))
    return bands


def _choose_strip(op: Contract, machine: Machine) -> int:
    lanes = min(machine.lanes, power_of_two_within(op.inner))
    widest = min(op.inner, MAX_STRIP_VECTORS * max(lanes, 4))
    if op.inner == 256 and os.environ.get("SI" if op.inverse else "SF"):
        return int(os.environ["SI" if op.inverse else "SF"])

    def cost(strip: int) -> tuple[float, int]:
        bands = _bands(replace(op, strip=strip), machine)
        per_strip = sum(band.depth * tiles_cost(band.tiles, strip, machine) for band in bands)
        scratch_rows = sum(op.bands) + INVERSE_ROWS if op.inverse else op.cells
        spills = scratch_rows * strip * op.matrix.itemsize > machine.target.l1_kib * 1024
        return pieces(op.inner, strip) * per_strip * (2 if spills else 1), -strip

    return min(range(lanes, widest + 1, lanes), key=cost)


def pack_contract(op: Contract, machine: Machine) -> Contract:
    op = replace(op, strip=_choose_strip(op, machine))
    steps, at_a_time = _steps(op)
    packed = []
    for start in range(0, steps, at_a_time):
        step = min(start, steps - at_a_time) + np.arange(at_a_time)
        cells = [c for band in slot_cells(step, op.cells, len(op.bands) - 1) for c in band]
        for band in _bands(op, machine):
            part = op.matrix[np.ix_(band.frequencies, np.concatenate([cells[s] for s in band.slots]))]
            packed.append(pack_tiles(part.T if op.inverse else part, band.tiles))
    return replace(op, matrix=np.concatenate(packed))


def contract_kernel(op: Contract, machine: Machine) -> Kernel:
    name = ("inverse" if op.inverse else "forward") + ("" if op.threshold is None else "_threshold")
    kernel = KernelBuilder(name, op, op.in_shape, op.matrix)
    with kernel.body() as (data, matrix, out):
        arithmetic = Floats()
        if machine.fixed_point:
            arithmetic = FixedPoint(
                kernel.scratch("peak", (1,), "int32"), op.data_bits, op.matrix_exponent
            )
        writer = _Writer(kernel, op, machine, arithmetic, data, matrix, out)
        (writer.inverse if op.inverse else writer.forward)()
    return kernel.finish()


@dataclass(frozen=True)
class _Writer:
    kernel: KernelBuilder
    op: Contract
    machine: Machine
    arithmetic: Floats
    data: tirx.Buffer
    matrix: tirx.Buffer
    out: tirx.Buffer

    def forward(self) -> None:
        op, kernel, arithmetic = self.op, self.kernel, self.arithmetic
        steps, _ = _steps(op)
        folded = kernel.scratch("folded", (op.cells, op.strip), arithmetic.operand_type)
        with kernel.block("outer", (op.outer,)) as (outer,):
            self._find_peak(outer)
            with kernel.block("strip", (pieces(op.inner, op.strip),)) as (strip,):
                left = overlapped(strip, op.strip, op.inner)
                with kernel.stage("fold", (steps, op.strip), self._elementwise) as (step, column):
                    cells = mirrored_cells(step, op.cells, len(op.bands) - 1)
                    values = [arithmetic.widen(self.data[outer, c, left + column]) for c in cells]
                    for slot, value in enumerate(fold(values, T.Bind)):
                        T.buffer_store(folded, arithmetic.narrow(value), [slot * steps + step, column])
                self._multiply_bands(
                    0,
                    lambda band, k, column: folded[band.slots.start * steps + k, column],
                    lambda band, row, column, total: self._store(
                        total, outer, band.frequencies.start + row, left + column
                    ),
                )

    def inverse(self) -> None:
        op, kernel, arithmetic = self.op, self.kernel, self.arithmetic
        levels, frequencies = len(op.bands) - 1, sum(op.bands)
        steps, at_a_time = _steps(op)
        rounds = pieces(steps, at_a_time)
        dtype = accumulator_type(self.machine)
        used = {slot for band in _bands(op, self.machine) for slot in band.slots}
        spectrum = kernel.scratch("spectrum", (frequencies, op.strip), arithmetic.operand_type)
        sums = kernel.scratch("sums", (at_a_time << levels, op.strip), dtype)
        with kernel.block("outer", (op.outer,)) as (outer,):
            self._find_peak(outer)
            with kernel.block("strip", (pieces(op.inner, op.strip),)) as (strip,):
                left = overlapped(strip, op.strip, op.inner)
                with kernel.stage("load", (frequencies, op.strip), self._elementwise) as (k, column):
                    value = arithmetic.widen(self.data[outer, k, left + column])
                    T.buffer_store(spectrum, arithmetic.narrow(value), [k, column])
                with kernel.block("round", (rounds,)) as (number,):
                    self._multiply_bands(
                        number * (len(op.matrix) // rounds),
                        lambda band, k, column: spectrum[band.frequencies.start + k, column],
                        lambda band, row, column, total: T.buffer_store(
                            sums, total, [band.slots.start * at_a_time + row, column]
                        ),
                    )
                    extents = at_a_time, op.strip
                    with kernel.stage("unfold", extents, self._unfolding) as (step, column):
                        slots = [
                            sums[slot * at_a_time + step, column] if slot in used else tirx.const(0, dtype)
                            for slot in range(1 << levels)
                        ]
                        first = overlapped(number, at_a_time, steps)
                        cells = mirrored_cells(first + step, op.cells, levels)
                        for cell, total in zip(cells, unfold(slots, T.Bind), strict=True):
                            self._store(total, outer, cell, left + column)

    @property
    def _elementwise(self):
        return vectorised(dividing(self.op.strip, self.machine.lanes))

    @property
    def _unfolding(self):
        if self.op.threshold is None:
            return self._elementwise
        return vectorised(dividing(self.op.strip, int(os.environ.get("UL", self.machine.target.vector_bytes))))

    def _find_peak(self, outer: tirx.Expr) -> None:
        if isinstance(self.arithmetic, FixedPoint):
            _, lines, length = self.op.in_shape
            peak_exponent(
                self.kernel,
                self.machine,
                lines,
                length,
                lambda line, position: self.data[outer, line, position],
                self.arithmetic.peak,
            )

    def _multiply_bands(self, start, operand, store) -> None:
        from functools import partial
        for band in _bands(self.op, self.machine):
            multiply(
                self.kernel,
                self.machine,
                band.tiles,
                band.depth,
                self.op.strip,
                lambda packed, start=start: self.matrix[start + packed],
                partial(operand, band),
                partial(store, band),
            )
            start += band.rows * band.depth

    def _store(self, total: tirx.Expr, *index: tirx.Expr) -> None:
        threshold = self.op.threshold
        if threshold is None:
            T.buffer_store(self.out, self.arithmetic.to_float(total), list(index))
        else:
            T.buffer_store(self.out, self.arithmetic.exceeds(total, threshold), list(index))
