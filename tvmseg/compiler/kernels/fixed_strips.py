"""Strips in fixed point: scaled by their own size, or taken to be from 0 to 1."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from math import ceil, log2

import numpy as np
from tvm import tirx

from tvmseg.compiler.kernels.builder import dividing
from tvmseg.compiler.kernels.reductions import across_lanes, lane_peaks, lane_sums
from tvmseg.compiler.kernels.scaling import (
    BIAS,
    IMPLIED_ONE,
    NOT_FINITE_EXPONENT,
    WIDE_BITS,
    Scale,
    exponent_of,
    leading_zeros,
    magnitude_bits,
)
from tvmseg.compiler.kernels.strips import Rows, Strip
from tvmseg.compiler.ops import Contract
from tvmseg.compiler.statements import Index, cast, joined, lanes_of, spread, view

MARGIN = 64
"""In 16 bits, one part in this many of the range is left for the rounding on the way."""
BYTE_BITS = 8
SUM_BITS = 20
UNIT_BITS = 11
"""Of an input from 0 to 1. The sum of an orbit's eight then fits 16 bits."""
LEAST_UNIT_PEAK = 0.25
"""Smaller inputs would use too few of those bits."""


@dataclass
class FixedStrip(Strip):
    """Each column is scaled so that the sum of its magnitudes fits half the range of a value. No
    factor on the way exceeds 1, so nothing can saturate or wrap. The results are made negated: once
    the threshold is added, in the other half of the range, their signs are the mask."""

    factor_exponent: int

    def __post_init__(self) -> None:
        super().__post_init__()
        op, code, rows = self.op, self.code, self.op.in_shape[1]
        # 32 bits can spare those that it takes to bound the sum by the peak.
        self._bits = 14 if op.bits == 16 else min(WIDE_BITS, 30 - ceil(log2(rows + 2)))
        self._exponents = code.scratch("exponents", op.strip, "int32")
        lanes = self.do.lanes
        # Without floats, the measuring of two vectors of words would spill.
        measured = lanes if self.registers == 1 else min(lanes, code.machine.word_lanes)
        with self.columns.steps(measured) as column:
            (self._exponents + column).store(self._measure(rows, column, measured))
        if op.threshold is not None:
            threshold, dtype = op.threshold, self.do.dtype
            self._thresholds = code.scratch("limits", op.strip, dtype)
            with self.columns.steps(lanes) as column:
                (self._thresholds + column).store(
                    self._scale(column, lanes).limit(threshold, dtype)
                )

    @property
    def registers(self) -> int:
        return 1 if self.code.machine.backend.has_vector_floats else 2

    @property
    def writes_briefly(self) -> bool:
        is_short_mask = self.op.threshold is not None and self.op.bits == 16
        return is_short_mask or self.code.machine.backend.has_vector_floats

    def read(self, row: Index, column: Index) -> tirx.Expr:
        numbers = self._numbers(row, column, self.do.lanes)
        if self.op.full:
            return self.code.let(numbers << (self._bits - BYTE_BITS))
        integers = self._scale(column, self.do.lanes).to_integers(numbers)
        return self.code.let(cast(self.do.dtype, integers))

    def common(self, totals: tirx.Expr, column: Index) -> tirx.Expr:
        if self.op.threshold is None:
            return totals
        return self.code.let(totals + (self._thresholds + column).load(self.do.lanes))

    def rows(self) -> Rows:
        """Converted just once, since most are read twice."""
        code, width, lanes = self.code, self.op.strip, self.do.lanes
        converted = code.scratch("converted", self.op.in_shape[1] * width, self.do.dtype)
        size = lanes * dividing(self.columns.width // lanes, 2 // self.registers)
        with self.columns.steps(size) as left, code.loop(self.op.in_shape[1]) as row:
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
            total = lane_sums(code, rows, lambda row: view("float32", magnitudes(row)))
            return exponent_of(magnitude_bits(total * tirx.const(1 + 1 / MARGIN, "float32")))
        exponent = code.let(exponent_of(lane_peaks(code, rows, magnitudes)))
        if self.op.bits == 32:
            return exponent
        aligned = Scale(code, exponent, SUM_BITS)
        total = lane_sums(
            code, rows, lambda row: aligned.to_integers(view("float32", magnitudes(row)))
        )
        above = tirx.max((32 - SUM_BITS) - leading_zeros(total + total // MARGIN + rows), 0)
        return tirx.min(exponent + above, NOT_FINITE_EXPONENT)

    def _scale(self, column: Index, lanes: int) -> Scale:
        exponents = self.code.let((self._exponents + column).load(lanes))
        return Scale(self.code, exponents, self._bits, self.factor_exponent)

    def _to_floats(self, totals: tirx.Expr, column: Index) -> tirx.Expr:
        return self._scale(column, lanes_of(totals)).to_floats(-totals)

    def _margin(self, totals: tirx.Expr, column: Index) -> tirx.Expr:
        return totals if self.op.inverse else self.common(totals, column)


def unit_scale(op: Contract) -> int:
    """What a `UnitStrip` multiplies its inputs by."""
    return 1 << (UNIT_BITS + 1 - op.full.bit_length() if op.full else UNIT_BITS)


@dataclass
class UnitStrip(Strip):
    """In 16 bits, at a fixed scale. That suits bytes; of floats it only finds out afterwards."""

    factor_exponent: int

    def __post_init__(self) -> None:
        super().__post_init__()
        # As unsigned bits, all that is negative or not finite is above 1.
        self._peaks = self.code.variable(spread(tirx.const(0, "uint32"), self.do.lanes // 2))

    @property
    def registers(self) -> int:
        return 1 if self.op.full else 2

    def read(self, row: Index, column: Index) -> tirx.Expr:
        code, lanes, scale = self.code, self.do.lanes, unit_scale(self.op)
        if self.op.full:
            return code.let(self._numbers(row, column, lanes) * tirx.const(scale, "int16"))
        floats = [code.let(self._numbers(row, column + n, lanes // 2)) for n in (0, lanes // 2)]
        larger = code.let(tirx.max(*(view("uint32", each) for each in floats)))
        code.assign(self._peaks, tirx.max(self._peaks, larger))
        rounder = tirx.const(IMPLIED_ONE / scale, "float32")
        rounded = [code.let(view("int32", each + rounder)) for each in floats]
        return code.let(code.machine.backend.low_halves(*rounded))

    def trying(self) -> AbstractContextManager[None]:
        return nullcontext() if self.op.full else self.code.when(self._peak() <= _bits_of(1))

    def failed(self) -> tirx.Expr:
        """Whether the floats were out of range or too small, so that the results mean nothing."""
        peak = self._peak()
        return tirx.any(peak > _bits_of(1), peak < _bits_of(LEAST_UNIT_PEAK))

    def _peak(self) -> tirx.Expr:
        return across_lanes(self.code, self._peaks, tirx.max)

    def _to_floats(self, totals: tirx.Expr, column: Index) -> tirx.Expr:
        if not self.op.full:
            words = self.code.let(view("int32", totals))
            totals = joined([(words << 16) >> 16, words >> 16])
        exponent = spread(tirx.const(BIAS - 1, "int32"), lanes_of(totals))
        return Scale(self.code, exponent, 0, self.factor_exponent).to_floats(totals)


def _bits_of(number: float) -> tirx.Expr:
    return tirx.const(int(np.float32(number).view(np.uint32)), "uint32")
