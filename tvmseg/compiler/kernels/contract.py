"""A folded transform along one axis, a strip of columns at a time.

Forward, a strip is folded into scratch while it is read once, and each band is one small matrix
product. The inverse goes through the bands backwards, and unfolds each product as it leaves the
registers; the last one is thresholded there, if asked.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from tvm import tirx
from tvm.tirx.script import builder as T

from tvmseg.compiler.folding import Band, folded_order, split_bands
from tvmseg.compiler.kernels.arithmetic import FixedPoint, Floats
from tvmseg.compiler.kernels.builder import (
    Kernel,
    KernelBuilder,
    Schedule,
    dividing,
    overlapped,
    pieces,
    vectorised,
)
from tvmseg.compiler.kernels.peak import peak_exponent
from tvmseg.compiler.kernels.tiles import Product, accumulator_type, multiply, plan_product
from tvmseg.compiler.machine import Machine, power_of_two_within
from tvmseg.compiler.ops import Contract
import os

MAX_STRIP_VECTORS = 8


def _products(op: Contract, machine: Machine) -> list[tuple[Band, Product]]:
    products = []
    for band in split_bands(op.bands, op.cells):
        rows, depth = (len(band.frequencies), band.cells)[:: -1 if op.inverse else 1]
        # A mask is best stored as whole vectors of bytes.
        makes_mask = op.threshold is not None and (not products or not op.inverse)
        run = dividing(op.strip, int(os.environ.get("UL",machine.target.vector_bytes)) if makes_mask else machine.lanes)
        products.append((band, plan_product(rows, depth, op.strip, run, machine)))
    return products


def _choose_strip(op: Contract, machine: Machine) -> int:
    lanes = min(machine.lanes, power_of_two_within(op.inner))
    widest = min(op.inner, MAX_STRIP_VECTORS * max(lanes, 4))
    if op.inner == 256 and os.environ.get("SI" if op.inverse else "SF"):
        return int(os.environ["SI" if op.inverse else "SF"])

    def cost(strip: int) -> tuple[float, int]:
        products = _products(replace(op, strip=strip), machine)
        per_strip = sum(product.cost(machine) for _, product in products)
        spills = op.cells * strip * op.matrix.itemsize > machine.target.l1_kib * 1024
        return pieces(op.inner, strip) * per_strip * (1.25 if spills else 1), -strip

    return min(range(lanes, widest + 1, lanes), key=cost)


def pack_contract(op: Contract, machine: Machine) -> Contract:
    op = replace(op, strip=_choose_strip(op, machine))
    packed = []
    for band, product in _products(op, machine):
        part = op.matrix[band.frequencies, : band.cells]
        if not op.inverse:
            part = part[:, folded_order(band.cells, op.cells >> (len(op.bands) - 1))]
        packed.append(product.pack(part.T if op.inverse else part))
    return replace(op, matrix=np.concatenate(packed))


def contract_kernel(op: Contract, machine: Machine) -> Kernel:
    name = ("inverse" if op.inverse else "forward") + ("" if op.threshold is None else "_threshold")
    kernel = KernelBuilder(name, op, op.in_shape, op.matrix)
    with kernel.body() as (data, matrix, out):
        arithmetic = Floats()
        if machine.fixed_point:
            peak = kernel.scratch("peak", (1,), "int32")
            arithmetic = FixedPoint(peak, op.data_bits, op.matrix_exponent)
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
        bands = split_bands(op.bands, op.cells)
        folded = [
            kernel.scratch("folded", (band.cells, op.strip), arithmetic.operand_type)
            for band in bands
        ]

        def fold(level: int, cell: tirx.Expr, row, read: tirx.Expr) -> tirx.Expr:
            """The value at `cell` after folding `level` times; stores the differences on the way."""
            if level == 0:
                return T.Bind(arithmetic.widen(read(cell)))
            left = fold(level - 1, cell, 2 * row, read)
            right = fold(level - 1, 2 * bands[level - 1].cells - 1 - cell, 2 * row + 1, read)
            T.buffer_store(folded[level - 1], arithmetic.narrow(left - right), [row, column])
            return T.Bind(left + right)

        def upcoming(level, tiles, row, k, column):
            cell = sum(band.cells for band in bands[:level]) + k
            ahead = left + op.strip + column + 15
            return [self.data[outer, cell, T.min(ahead + n, op.inner - 1)] for n in range(0, tiles.columns, 16)]

        with self._strips() as (outer, left):
            with kernel.stage("fold", (bands[-1].cells, op.strip), self._elementwise) as (cell, column):
                even = fold(len(bands) - 1, cell, cell, lambda cell: self.data[outer, cell, left + column])
                T.buffer_store(folded[-1], arithmetic.narrow(even), [cell, column])
            for level, band in enumerate(bands):
                self._multiply(
                    level,
                    lambda k, column, level=level: folded[level][k, column],
                    lambda row, column, total, band=band: self._store(
                        total, outer, band.frequencies.start + row, left + column
                    ),
                    partial(upcoming, level) if os.environ.get("PF","1")=="1" and op.inner > 64 else None,
                )

    def inverse(self) -> None:
        op, kernel, arithmetic = self.op, self.kernel, self.arithmetic
        bands = split_bands(op.bands, op.cells)
        levels, shape = len(bands) - 1, (sum(op.bands), op.strip)
        spectrum = kernel.scratch("spectrum", shape, arithmetic.operand_type)
        even = [
            kernel.scratch("even", (band.cells, op.strip), accumulator_type(self.machine))
            for band in bands[:-1]
        ]

        def store(level: int, cell: tirx.Expr, column: tirx.Expr, total: tirx.Expr) -> None:
            if level:
                T.buffer_store(even[level - 1], total, [cell, column])
            else:
                self._store(total, outer, cell, left + column)

        def unfold(level: int, cell: tirx.Expr, column: tirx.Expr, odd: tirx.Expr) -> None:
            store(level, cell, column, even[level][cell, column] + odd)
            store(level, 2 * bands[level].cells - 1 - cell, column, even[level][cell, column] - odd)

        def upcoming(tiles, row, k, column):
            cell = row + T.min(k, tiles.rows - 1)
            at = T.min(left + column + 64, op.inner - 1)
            return [self.out[outer, cell, at], self.out[outer, op.cells - 1 - cell, at]]

        with self._strips() as (outer, left):
            with kernel.stage("load", shape, self._elementwise) as (k, column):
                value = arithmetic.widen(self.data[outer, k, left + column])
                T.buffer_store(spectrum, arithmetic.narrow(value), [k, column])
            for level, band in reversed(list(enumerate(bands))):
                self._multiply(
                    level,
                    lambda k, column, band=band: spectrum[band.frequencies.start + k, column],
                    partial(store if level == levels else unfold, level),
                    upcoming if level == 0 and os.environ.get("PO") and op.inner > 64 else None,
                )

    @contextmanager
    def _strips(self) -> Iterator[tuple[tirx.Expr, tirx.Expr]]:
        """Loop over the strips; yields the outer index and the strip's first column."""
        op = self.op
        with self.kernel.block("outer", (op.outer,)) as (outer,):
            if isinstance(self.arithmetic, FixedPoint):
                peak_exponent(
                    self.kernel,
                    self.machine,
                    *op.in_shape[1:],
                    lambda line, position: self.data[outer, line, position],
                    self.arithmetic.peak,
                )
            with self.kernel.block("strip", (pieces(op.inner, op.strip),)) as (strip,):
                yield outer, overlapped(strip, op.strip, op.inner)

    @property
    def _elementwise(self) -> Schedule:
        return vectorised(dividing(self.op.strip, self.machine.lanes))

    def _multiply(self, level, operand, store, upcoming=None) -> None:
        products = _products(self.op, self.machine)
        start = sum(band.multiplies for band, _ in products[:level])
        factor = lambda packed: self.matrix[start + packed]
        multiply(self.kernel, self.machine, products[level][1], factor, operand, store, upcoming)

    def _store(self, total: tirx.Expr, *index: tirx.Expr) -> None:
        threshold = self.op.threshold
        if threshold is None:
            T.buffer_store(self.out, self.arithmetic.to_float(total), list(index))
        else:
            T.buffer_store(self.out, self.arithmetic.exceeds(total, threshold), list(index))
