"""How a contraction reads one strip of its input, and writes that strip of its output."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from math import ceil, log2

from tvm import tirx

from tvmseg.compiler.kernels.arithmetic import Floats
from tvmseg.compiler.kernels.builder import Pointer, dividing
from tvmseg.compiler.kernels.peak import lane_peaks, peak
from tvmseg.compiler.kernels.scaling import (
    BIAS,
    NOT_FINITE_EXPONENT,
    QUIET_NAN,
    WIDE_BITS,
    Scale,
    choose,
    exponent_of,
    leading_zeros,
    magnitude_bits,
)
from tvmseg.compiler.ops import Contract
from tvmseg.compiler.statements import Index, cast, joined, lanes_of, packed_bits, spread, view
from tvmseg.encodings import UNKNOWN

MARGIN = 64
"""In 16 bits, one part in this many of the range is left for the rounding on the way."""
BYTE_BITS = 8
SUM_BITS = 20
Rows = Callable[[Index, Index], tirx.Expr]
"""Gives the vector at a row and a column."""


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
        wanted = 1 if op.threshold is None else self.code.machine.backend.mask_run
        self.run = dividing(op.strip, max(self.do.lanes, wanted))
        """How many columns are written at once."""

    def source(self, row: Index, column: Index) -> Pointer:
        _, rows, columns = self.op.in_shape
        return self.code.data + (self.outer * rows + row) * columns + self.left + column

    def read(self, row: Index, column: Index) -> tirx.Expr:
        return self.code.let(cast("float32", self._numbers(row, column, self.do.lanes)))

    def rows(self) -> Rows:
        """Like `read`, for an input that is read more than once."""
        return self.read

    def write(self, row: Index, column: Index, vectors: list[tirx.Expr]) -> None:
        """A run of results."""
        op, (_, rows, columns) = self.op, self.op.out_shape
        start = self.left + column
        place = self.code.out + (self.outer * rows + row) * columns
        if op.threshold is None:
            (place + start).store(self._to_floats(joined(vectors), column))
            return
        limits = [self._limits(column + lane) for lane in range(0, self.run, self.do.lanes)]
        flags = self.code.machine.backend.exceed(vectors, limits)
        if op.packs:
            (place + start // 8).store(packed_bits(flags))
        else:
            (place + start).store(flags)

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

    def _numbers(self, row: Index, column: Index, lanes: int) -> tirx.Expr:
        """Floats or, from bytes, int32s that are `full` times too large."""
        op, values = self.op, self.source(row, column).load(lanes)
        if op.full:
            values = self.code.let(cast("int32", values))
            known = op.unknown is None
            return values if known else choose(values < 0, int(UNKNOWN * op.full), values)
        if self._shift is None or op.shift is None:
            return values
        offset: Index = 0
        for at, length in zip((self.outer, row, self.left + column), op.shift.shape, strict=True):
            offset = offset * length + (at if length > 1 else 0)
        shift = (self._shift + offset).load(lanes if op.shift.shape[2] > 1 else 1)
        return self.code.let(values + spread(shift, lanes))

    def _to_floats(self, totals: tirx.Expr, column: Index) -> tirx.Expr:
        return totals

    def _limits(self, column: Index) -> tirx.Expr:
        return spread(tirx.const(self.op.threshold, "float32"), self.do.lanes)


@dataclass
class FixedStrip(Strip):
    """Each column is scaled so that the sum of its magnitudes fits a value. No factor on the way
    exceeds 1, so nothing can saturate or wrap."""

    factor_exponent: int

    def __post_init__(self) -> None:
        super().__post_init__()
        op, code, rows = self.op, self.code, self.op.in_shape[1]
        # 32 bits can spare those that it takes to bound the sum by the peak.
        self._bits = 15 if op.bits == 16 else min(WIDE_BITS, 31 - ceil(log2(rows + 2)))
        self._exponents = code.scratch("exponents", op.strip, "int32")
        lanes = self.do.lanes
        with code.steps(op.strip, lanes) as column:
            (self._exponents + column).store(self._measure(rows, column, lanes))
        if op.threshold is not None:
            threshold, dtype = op.threshold, self.do.dtype
            self._thresholds = code.scratch("limits", op.strip, dtype)
            with code.steps(op.strip, lanes) as column:
                (self._thresholds + column).store(self._scale(column, lanes).limit(threshold, dtype))

    def read(self, row: Index, column: Index) -> tirx.Expr:
        numbers = self._numbers(row, column, self.do.lanes)
        if self.op.full:
            return self.code.let(numbers << (self._bits - BYTE_BITS))
        integers = self._scale(column, self.do.lanes).to_integers(numbers)
        return self.code.let(cast(self.do.dtype, integers))

    def rows(self) -> Rows:
        """Converted just once, since most are read twice."""
        code, width, lanes = self.code, self.op.strip, self.do.lanes
        converted = code.scratch("converted", self.op.in_shape[1] * width, self.do.dtype)
        size = lanes * dividing(width // lanes, 2)
        with code.steps(width, size) as left, code.loop(self.op.in_shape[1]) as row:
            columns = [left + lane for lane in range(0, size, lanes)]
            for column, vector in [(column, self.read(row, column)) for column in columns]:
                (converted + row * width + column).store(vector)
        return lambda row, column: (converted + row * width + column).load(lanes)

    def _measure(self, rows: int, column: Index, lanes: int) -> tirx.Expr:
        code = self.code
        if self.op.full:
            return spread(tirx.const(BIAS - 1 + BYTE_BITS, "int32"), lanes)

        def magnitudes(row: Index) -> tirx.Expr:
            return magnitude_bits(self._numbers(row, column, lanes))

        if self.op.bits == 16 and code.machine.backend.has_vector_floats:
            total = self._sum(rows, lambda row: view("float32", magnitudes(row)))
            return exponent_of(magnitude_bits(total * tirx.const(1 + 1 / MARGIN, "float32")))
        exponent = code.let(exponent_of(lane_peaks(code, rows, magnitudes)))
        if self.op.bits == 32:
            return exponent
        aligned = Scale(code, exponent, SUM_BITS)
        total = self._sum(rows, lambda row: aligned.to_integers(view("float32", magnitudes(row))))
        above = tirx.max((32 - SUM_BITS) - leading_zeros(total + total // MARGIN + rows), 0)
        return tirx.min(exponent + above, NOT_FINITE_EXPONENT)

    def _sum(self, rows: int, term: Callable[[Index], tirx.Expr]) -> tirx.Expr:
        code, (rounds, rest) = self.code, divmod(rows - 1, 4)
        total = code.variable(reduce(tirx.Add, map(term, range(rest + 1))))
        with code.loop(rounds) as n:
            a, b, c, d = (code.let(term(rest + 1 + 4 * n + k)) for k in range(4))
            code.assign(total, total + code.let(code.let(a + b) + code.let(c + d)))
        return total

    def _scale(self, column: Index, lanes: int) -> Scale:
        exponents = self.code.let((self._exponents + column).load(lanes))
        return Scale(self.code, exponents, self._bits, self.factor_exponent)

    def _to_floats(self, totals: tirx.Expr, column: Index) -> tirx.Expr:
        return self._scale(column, lanes_of(totals)).to_floats(totals)

    def _limits(self, column: Index) -> tirx.Expr:
        return (self._thresholds + column).load(self.do.lanes)
