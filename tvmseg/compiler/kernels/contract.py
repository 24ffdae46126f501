"""A folded transform along one axis, a strip of columns at a time.

Forward, a strip is folded into scratch while it is read once, and each band is one small matrix
product. The inverse goes through the bands backwards, and unfolds each product as it leaves the
registers; the last one is thresholded there, if asked.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from tvm import tirx
from tvm.tirx.script import builder as T

from tvmseg.compiler.folding import Band, folded_order, split_bands
from tvmseg.compiler.kernels.arithmetic import FixedPoint, Floats
from tvmseg.compiler.kernels.bounded import BoundedProduct
from tvmseg.compiler.kernels.builder import (
    Kernel,
    KernelBuilder,
    Schedule,
    dividing,
    overlapped,
    vectorised,
)
from tvmseg.compiler.kernels.peak import peak_exponent
from tvmseg.compiler.kernels.tiles import (
    Operand,
    Product,
    Store,
    accumulator_type,
    multiply,
    plan_product,
)
from tvmseg.compiler.machine import Machine, pieces, power_of_two_within
from tvmseg.compiler.ops import Contract

LINE_CELLS = 16
"""In a cache line."""
MAX_STRIP_VECTORS = 8
MAX_STRIP_BYTES = 128 * 1024
"""Keeps the workspace small where a single vector is already wider than the cache allows."""


def _products(op: Contract, machine: Machine) -> list[tuple[Band, Product]]:
    products: list[tuple[Band, Product]] = []
    for band in split_bands(op.bands, op.cells):
        rows, depth = (len(band.frequencies), band.cells)[:: -1 if op.inverse else 1]
        makes_mask = op.threshold is not None and (not products or not op.inverse)
        run = dividing(op.strip, max(machine.lanes, machine.backend.mask_run * makes_mask))
        products.append((band, plan_product(rows, depth, op.strip, run, machine)))
    return products


def _bounded(op: Contract, machine: Machine) -> BoundedProduct:
    return BoundedProduct(pieces(op.cells, 2), op.bands[0], op.strip, op.tile_rows, machine)


def _choose_strip(op: Contract, machine: Machine) -> int:
    lanes = min(machine.lanes, power_of_two_within(op.inner))
    affordable = max(MAX_STRIP_BYTES // (4 * op.cells), 4 * LINE_CELLS)
    widest = min(op.inner, MAX_STRIP_VECTORS * max(lanes, 4), affordable)

    def cost(strip: int) -> tuple[float, int]:
        products = _products(replace(op, strip=strip), machine)
        per_strip = sum(product.cost(machine) for _, product in products)
        spills = op.cells * strip * op.matrix.itemsize > machine.target.l1_kib * 1024
        # A narrow strip of a large tensor fetches the lines at its edges twice.
        is_large = op.cells * op.inner * 4 > machine.target.l1_kib * 1024 * 8
        traffic = (1.25 if spills else 1) * (1 + LINE_CELLS / 2 / strip if is_large else 1)
        return pieces(op.inner, strip) * per_strip * traffic, -strip

    return min(range(lanes, max(lanes, widest) + 1, lanes), key=cost)


def pack_contract(op: Contract, machine: Machine) -> Contract:
    op = replace(op, strip=_choose_strip(op, machine))
    packed: list[np.ndarray] = []
    for band, product in _products(op, machine):
        part = op.matrix[band.frequencies, : band.cells]
        if not op.inverse:
            part = part[:, folded_order(band.cells, split_bands(op.bands, op.cells)[-1].cells)]
            if 2 * band.cells == op.cells + 1 and len(op.bands) > 1:
                part[:, -1] = part[:, -1] / 2  # The middle cell is added to itself.
        packer = product if packed or not op.tile_rows else _bounded(op, machine)
        packed.append(packer.pack(part.T if op.inverse else part))
    # The first band goes last, since its length depends on whether it is bounded.
    return replace(op, matrix=np.concatenate(packed[::-1]))


def contract_kernel(op: Contract, machine: Machine) -> Kernel:
    name = ("inverse" if op.inverse else "forward") + ("" if op.threshold is None else "_threshold")
    shifts = [] if op.shift is None else [op.shift]
    kernel = KernelBuilder(name, op, op.in_shape, op.matrix, *shifts)
    with kernel.body() as (data, matrix, *shift, out):

        def read(*index: tirx.Expr) -> tirx.Expr:
            if op.shift is None:
                return data[index]
            at = (i if n > 1 else 0 for i, n in zip(index, op.shift.shape, strict=True))
            return data[index] + shift[0][tuple(at)]

        arithmetic = Floats()
        if machine.fixed_point:
            peak = kernel.scratch("peak", (1,), "int32")
            arithmetic = FixedPoint(peak, op.data_bits, op.matrix_exponent)
        writer = _Writer(kernel, op, machine, arithmetic, read, matrix, out)
        (writer.inverse if op.inverse else writer.forward)()
    return kernel.finish()


@dataclass(frozen=True)
class _Writer:
    kernel: KernelBuilder
    op: Contract
    machine: Machine
    arithmetic: Floats
    read: Callable[..., tirx.Expr]
    matrix: tirx.Buffer
    out: tirx.Buffer

    def forward(self) -> None:
        op, kernel, arithmetic = self.op, self.kernel, self.arithmetic
        bands = split_bands(op.bands, op.cells)
        folded = [
            kernel.scratch("folded", (band.cells, op.strip), arithmetic.operand_type)
            for band in bands
        ]

        def fold(level: int, cell: tirx.Expr, row: tirx.Expr) -> tirx.Expr:
            """The value of `cell` after `level` folds. The differences on the way are stored in
            `folded_order`: writing each buffer front to back is faster than mirroring it."""
            if level == 0:
                return T.Bind(arithmetic.widen(self.read(outer, cell, left + column)))
            near = fold(level - 1, cell, 2 * row)
            far = fold(level - 1, bands[level - 1].last - cell, 2 * row + 1)
            T.buffer_store(folded[level - 1], arithmetic.narrow(near - far), [row, column])
            return T.Bind(near + far)

        def operand(level: int, k: tirx.Expr, column: tirx.Expr) -> tirx.Expr:
            return folded[level][k, column]

        def store(band: Band, row: tirx.Expr, column: tirx.Expr, total: tirx.Expr) -> None:
            self._store(total, outer, band.frequencies.start + row, left + column)

        with self._strips() as (outer, left):
            extents = bands[-1].cells, op.strip
            with kernel.stage("fold", extents, self._elementwise) as (cell, column):
                even = fold(len(bands) - 1, cell, cell)
                T.buffer_store(folded[-1], arithmetic.narrow(even), [cell, column])
            for level, band in enumerate(bands):
                self._multiply(level, partial(operand, level), partial(store, band))

    def inverse(self) -> None:
        op, kernel, arithmetic = self.op, self.kernel, self.arithmetic
        bands = split_bands(op.bands, op.cells)
        levels, shape = len(bands) - 1, (sum(op.bands), op.strip)
        spectrum = kernel.scratch("spectrum", shape, arithmetic.operand_type)
        even = [
            kernel.scratch("even", (band.cells, op.strip), accumulator_type(self.machine))
            for band in bands[:-1]
        ]

        def operand(band: Band, k: tirx.Expr, column: tirx.Expr) -> tirx.Expr:
            return spectrum[band.frequencies.start + k, column]

        def store(level: int, cell: tirx.Expr, column: tirx.Expr, total: tirx.Expr) -> None:
            if level:
                T.buffer_store(even[level - 1], total, [cell, column])
            else:
                self._store(total, outer, cell, left + column)

        def unfold(level: int, cell: tirx.Expr, column: tirx.Expr, odd: tirx.Expr) -> None:
            mirror = bands[level].last - cell
            store(level, cell, column, even[level][cell, column] + odd)
            store(level, mirror, column, even[level][cell, column] - odd)

        bounded = _bounded(op, self.machine) if op.tile_rows else None
        if bounded:
            scratch = bounded.scratch(kernel)
            clearing = vectorised(dividing(op.inner, self.machine.target.vector_bytes))
            with kernel.stage("clear", op.out_shape, clearing) as index:
                T.buffer_store(self.out, tirx.const(False, "bool"), index)

        with self._strips() as (outer, left):
            with kernel.stage("load", shape, self._elementwise) as (k, column):
                value = arithmetic.widen(self.read(outer, k, left + column))
                T.buffer_store(spectrum, arithmetic.narrow(value), [k, column])
            for level, band in reversed(list(enumerate(bands))):
                read, finish = (
                    partial(operand, band),
                    partial(store if level == levels else unfold, level),
                )
                if bounded and level == 0 and op.threshold is not None:
                    bounded.write(
                        kernel, scratch, self._factor(0), read, finish, even[0], op.threshold
                    )
                else:
                    self._multiply(level, read, finish)

    @contextmanager
    def _strips(self) -> Iterator[tuple[tirx.Expr, tirx.Expr]]:
        """Loop over the strips; yields the outer index and the strip's first column."""
        op = self.op
        with self.kernel.block("outer", (op.outer,)) as (outer,):
            if isinstance(self.arithmetic, FixedPoint):
                peak_exponent(
                    self.kernel,
                    self.machine,
                    op.in_shape[1],
                    op.inner,
                    partial(self.read, outer),
                    self.arithmetic.peak,
                )
            with self.kernel.block("strip", (pieces(op.inner, op.strip),)) as (strip,):
                yield outer, overlapped(strip, op.strip, op.inner)

    @property
    def _elementwise(self) -> Schedule:
        return vectorised(dividing(self.op.strip, self.machine.lanes))

    def _multiply(self, level: int, operand: Operand, store: Store) -> None:
        _, product = _products(self.op, self.machine)[level]
        multiply(self.kernel, self.machine, product, self._factor(level), operand, store)

    def _factor(self, level: int) -> Callable[[tirx.Expr], tirx.Expr]:
        later = split_bands(self.op.bands, self.op.cells)[level + 1 :]
        start = sum(band.multiplies for band in later)
        return lambda packed: self.matrix[start + packed]

    def _store(self, total: tirx.Expr, *index: tirx.Expr) -> None:
        threshold = self.op.threshold
        if threshold is None:
            T.buffer_store(self.out, self.arithmetic.to_float(total), list(index))
        else:
            T.buffer_store(self.out, self.arithmetic.exceeds(total, threshold), list(index))
