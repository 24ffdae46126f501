"""How a contraction reads one strip of its input, and writes that strip of its output."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
from tvm import tirx

from tvmseg.compiler.kernels.arithmetic import Floats
from tvmseg.compiler.kernels.builder import LINE_BYTES, Pointer, dividing
from tvmseg.compiler.kernels.columns import Columns, ReachingColumns
from tvmseg.compiler.kernels.reductions import peak
from tvmseg.compiler.kernels.scaling import (
    QUIET_NAN,
    choose,
)
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.ops import Contract
from tvmseg.compiler.statements import Index, cast, packed_bits, spread, view
from tvmseg.encodings import UNKNOWN

Rows = Callable[[Index, Index], tirx.Expr]
"""Gives the vector at a row and a column."""


def run_of(op: Contract, lanes: int, machine: Machine) -> int:
    """How many columns are best written at once. Four vectors of words fill one of bytes."""
    return lanes if op.threshold is None else max(lanes, min(machine.backend.mask_run, 4 * lanes))


@dataclass
class Strip:
    """In floats. Columns count from the strip's left edge."""

    op: Contract
    do: Floats
    outer: tirx.Expr
    left: tirx.Expr

    def __post_init__(self) -> None:
        self.code, op = self.do.code, self.op
        self._shift = None if op.shift is None else self.code.constant("shift", op.shift)
        self.run = dividing(op.strip, run_of(op, self.do.lanes, self.code.machine))
        """How many columns are written at once."""
        self.columns = Columns(self.code, op.strip)
        if op.skips:
            self.columns = ReachingColumns(self.code, op, self.run, self.do.lanes, self._numbers)

    @property
    def registers(self) -> int:
        """How many the cells of one vector take, as they are read or written."""
        return 1

    @property
    def writes_briefly(self) -> bool:
        """Whether the writing of all an orbit's rows can be unrolled without many spills."""
        return True

    def read(self, row: Index, column: Index) -> tirx.Expr:
        return self.code.let(cast("float32", self._numbers(row, column, self.do.lanes)))

    def prefetch(self, row: Index, column: Index, count: int) -> None:
        for n in range(0, count, LINE_BYTES // np.dtype(self.code.data.dtype).itemsize):
            self._cell(row, self.columns.place(column) + n).prefetch()

    def rows(self) -> Rows:
        """Like `read`, for an input that is read more than once."""
        return self.read

    def run_from(self, column: Index) -> list[Index]:
        """The columns at which a run's vectors start."""
        return [column + lane for lane in range(0, self.run, self.do.lanes)]

    def write(self, rows: list[Index], column: Index, values: Iterable[list[tirx.Expr]]) -> None:
        """A run of each of `rows`. `values` gives their vectors, a column at a time."""
        op, code = self.op, self.code
        if op.threshold is None:
            (vectors,) = values
            results = [self._to_floats(vector, column) for vector in vectors]
        else:
            margins = (
                [self._margin(vector, column) for vector in vectors]
                for vectors, column in zip(values, self.run_from(column), strict=True)
            )
            results = code.machine.backend.negative(code, margins)
        self._store(rows, self.columns.place(column), results)

    def write_row(self, row: Index, column: Index, vectors: list[tirx.Expr]) -> None:
        self.write([row], column, ([vector] for vector in vectors))

    def write_others(self, rows: list[Index]) -> None:
        """The runs of a mask that were skipped."""
        for place in self.columns.others():
            self._store(rows, place, [spread(tirx.const(False, "bool"), self.run)] * len(rows))

    def common(self, totals: tirx.Expr, column: Index) -> tirx.Expr:
        """In an inverse: the term that all the cells of an orbit have, on its way to them."""
        return totals

    def trying(self) -> AbstractContextManager[None]:
        """Around the work on one block of orbits."""
        return nullcontext()

    def check_bytes(self) -> None:
        """Make the strip's first result NaN if its share of the input has an invalid byte."""
        op, code, (_, rows, columns) = self.op, self.code, self.op.in_shape
        if op.unknown is None:
            return
        share = code.data + (self.outer * columns + self.left) * rows

        def above_unknown(position: Index, lanes: int) -> tirx.Expr:
            return view("uint8", (share + position).load(lanes) - tirx.const(op.unknown, "int8"))

        largest = peak(code, rows * op.strip, code.machine.target.vector_bytes, above_unknown)
        first = code.out + self.outer * op.out_shape[1] * columns + self.left
        is_invalid = cast("int32", largest) > op.full - op.unknown
        first.store(view("float32", choose(is_invalid, QUIET_NAN, view("int32", first.load()))))

    def _store(self, rows: list[Index], place: Index, results: list[tirx.Expr]) -> None:
        (_, height, width), packs = self.op.out_shape, self.op.packs
        start = self.code.out + (self.left + place) // (8 if packs else 1)
        for row, result in zip(rows, results, strict=True):
            (start + (self.outer * height + row) * width).store(
                packed_bits(result) if packs else result
            )

    def _cell(self, row: Index, place: Index) -> Pointer:
        _, rows, columns = self.op.in_shape
        return self.code.data + (self.outer * rows + row) * columns + self.left + place

    def _numbers(self, row: Index, column: Index, lanes: int) -> tirx.Expr:
        """Floats or, from bytes, integers that are `full` times too large."""
        op, column = self.op, self.columns.place(column)
        values = self._cell(row, column).load(lanes)
        if op.full:
            dtype = "int16" if self.do.dtype == "int16" else "int32"
            values = self.code.let(cast(dtype, values))
            unknown = spread(tirx.const(int(UNKNOWN * op.full), dtype), lanes)
            return values if op.unknown is None else tirx.Select(values < 0, unknown, values)
        if self._shift is None or op.shift is None:
            return values
        offset: Index = 0
        for at, length in zip((self.outer, row, self.left + column), op.shift.shape, strict=True):
            offset = offset * length + (at if length > 1 else 0)
        shift = (self._shift + offset).load(lanes if op.shift.shape[2] > 1 else 1)
        return self.code.let(values + spread(shift, lanes))

    def _to_floats(self, totals: tirx.Expr, column: Index) -> tirx.Expr:
        return totals

    def _margin(self, totals: tirx.Expr, column: Index) -> tirx.Expr:
        """Integers that are negative where the results exceed the threshold."""
        return -cast("int32", totals > tirx.const(self.op.threshold, "float32"))
