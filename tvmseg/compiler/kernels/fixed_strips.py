"""The strips of a contraction in fixed point: scaled by their own size, or known to be from 0 to 1."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import reduce
from math import ceil, log2

from tvm import tirx

from tvmseg.compiler.kernels.builder import dividing
from tvmseg.compiler.kernels.peak import across_lanes, lane_peaks
from tvmseg.compiler.kernels.scaling import BIAS, MANTISSA_BITS, NOT_FINITE_EXPONENT, WIDE_BITS, Scale, exponent_of, leading_zeros, magnitude_bits
from tvmseg.compiler.kernels.strips import Rows, Strip
from tvmseg.compiler.ops import Contract
from tvmseg.compiler.statements import Index, cast, instruction, joined, lanes_of, spread, view

MARGIN = 64
"""In 16 bits, one part in this many of the range is left for the rounding on the way."""
BYTE_BITS = 8
SUM_BITS = 20
UNIT_BITS = 12
"""Of an input from 0 to 1. The sum of an orbit's eight then fits 16 bits."""
LEAST_UNIT_BITS = 10
"""Inputs that all have fewer are too small for such a fixed scale."""
TWO = 1 << 30
"""The bits of 2.0."""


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


def unit_scale(op: Contract) -> int:
    """What a `UnitStrip` multiplies its inputs by."""
    if op.full:
        return 1 << (UNIT_BITS - op.full.bit_length())
    # Even, so that 0.5 stays exact; and no power of two, so that no input gives -2 below.
    return (1 << UNIT_BITS) - 2


@dataclass
class UnitStrip(Strip):
    """In 16 bits, at a fixed scale. That suits bytes; of floats it only finds out afterwards."""

    factor_exponent: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._seen = self.code.variable(spread(tirx.const(TWO, "int32"), self.do.lanes // 2))

    def read(self, row: Index, column: Index) -> tirx.Expr:
        code, lanes, scale = self.code, self.do.lanes, unit_scale(self.op)
        if self.op.full:
            return code.let(self._numbers(row, column, lanes) * tirx.const(scale, "int16"))
        # Added to 2, a number is rounded into the low bits. If it is out of range, or not finite,
        # it sets a higher bit.
        half = lanes // 2
        two, step = (spread(tirx.const(n, "float32"), half) for n in (2, scale * 2.0 ** (1 - MANTISSA_BITS)))
        floats = (self._numbers(row, column + lane, half) for lane in (0, half))
        low, high = (code.let(view("int32", instruction("fma", str(two.ty.dtype), f, step, two))) for f in floats)
        code.assign(self._seen, self._seen | (low | high))
        # The two vectors' lanes alternate, which takes no shuffle.
        words = [view("int16", low), view("int16", code.let(high << 16))]
        return code.let(tirx.Shuffle(words, [lane + lane % 2 * lanes for lane in range(lanes)]))

    def trying(self) -> AbstractContextManager[None]:
        return nullcontext() if self.op.full else self.code.when(self._bits_seen() >> UNIT_BITS < 1)

    def failed(self) -> tirx.Expr:
        """Whether the floats were out of range or too small, so that the results mean nothing."""
        seen = self._bits_seen()
        return tirx.any(seen >> UNIT_BITS > 0, seen >> (LEAST_UNIT_BITS - 1) < 1)

    def _bits_seen(self) -> tirx.Expr:
        return view("uint32", across_lanes(self.code, self._seen, tirx.bitwise_or) ^ TWO)

    def _to_floats(self, totals: tirx.Expr, column: Index) -> tirx.Expr:
        if not self.op.full:
            words = self.code.let(view("int32", totals))
            totals = joined([(words << 16) >> 16, words >> 16])
        exponent = spread(tirx.const(BIAS - 1, "int32"), lanes_of(totals))
        return Scale(self.code, exponent, 0, self.factor_exponent).to_floats(totals)
