"""From float32 to fixed point and back, by powers of two that come from the data itself.

Tensors between kernels are always float32. Where vectors have no floats, as on HVX, the
conversions are made of integer instructions.
"""

from dataclasses import dataclass
from math import frexp

import numpy as np
from tvm import tirx

from tvmseg.compiler.kernels.builder import KernelBuilder
from tvmseg.compiler.statements import cast, instruction, lanes_of, spread, view

MANTISSA_BITS = 23
WIDE_BITS = MANTISSA_BITS + 1
BIAS = 127
NOT_FINITE_EXPONENT = 255
IMPLIED_ONE = 1 << MANTISSA_BITS
QUIET_NAN = 0x7FC00000
INFINITY = NOT_FINITE_EXPONENT << MANTISSA_BITS
INT32_MAX = 2**31 - 1
ROUNDER = 1.5 * IMPLIED_ONE
"""Added to a float, it leaves the nearest integer in the low bits."""
# Scaling stops at peaks of 2**-95. Zero has an implied one like any other float here, and this
# floor is what shifts it out.
LOWEST_EXPONENT = 32


def magnitude_bits(floats: tirx.Expr) -> tirx.Expr:
    """They order as the magnitudes do, with infinity and NaN on top."""
    return view("int32", floats) & INT32_MAX


def exponent_of(magnitudes: tirx.Expr) -> tirx.Expr:
    return tirx.max(magnitudes >> MANTISSA_BITS, LOWEST_EXPONENT)


def leading_zeros(value: tirx.Expr) -> tirx.Expr:
    return instruction("ctlz", str(value.ty.dtype), value, tirx.const(False, "bool"))


def choose(condition: tirx.Expr, if_true: tirx.Expr | int, if_false: tirx.Expr | int) -> tirx.Expr:
    """Between int32s."""
    options = (tirx.const(o, "int32") if isinstance(o, int) else o for o in (if_true, if_false))
    return tirx.Select(condition, *(spread(option, lanes_of(condition)) for option in options))


@dataclass(frozen=True)
class Scale:
    code: KernelBuilder
    exponent: tirx.Expr
    """In each lane, the biased exponent of a float that no input exceeds in size."""
    bits: int
    """The inputs become integers of at most 2**bits."""
    factor_exponent: int = 0
    """The factors that they are multiplied by have been divided by 2**factor_exponent."""

    def to_integers(self, floats: tirx.Expr) -> tirx.Expr:
        let = self.code.let
        if self._has_floats:
            factor = view("float32", (2 * BIAS - 1 + self.bits - self.exponent) << MANTISSA_BITS)
            rounder = spread(tirx.const(ROUNDER, "float32"), lanes_of(floats))
            return view("int32", let(floats * factor + rounder)) - view("int32", rounder)
        bits, rounds = let(view("int32", floats)), self.bits < 16
        dropped = let(self.exponent + (WIDE_BITS - self.bits - rounds))
        dropped = tirx.min(dropped - ((bits >> MANTISSA_BITS) & 0xFF), 31)
        magnitude = ((bits & (IMPLIED_ONE - 1)) | IMPLIED_ONE) >> dropped
        magnitude = let((magnitude + 1) >> 1 if rounds else magnitude)
        return choose(bits < 0, -magnitude, magnitude)

    def to_floats(self, total: tirx.Expr) -> tirx.Expr:
        """NaN where the input was not finite."""
        let = self.code.let
        if self._has_floats:
            return cast("float32", total) * self.unit
        total = let(cast("int32", total))
        magnitude = let(tirx.max(total, -total))
        zeros = let(leading_zeros(magnitude | 1))
        exponent = let(self._unit_exponent + (31 + BIAS) - zeros)
        mantissa = ((magnitude << zeros) >> (31 - MANTISSA_BITS)) & (IMPLIED_ONE - 1)
        bits = (exponent << MANTISSA_BITS) | mantissa
        bits = choose(exponent < NOT_FINITE_EXPONENT, bits, INFINITY)
        bits = choose(tirx.min(exponent, magnitude) > 0, bits, 0) | (total & ~INT32_MAX)
        return view("float32", bits | self._nan_if_not_finite)

    def limit(self, threshold: float, dtype: str) -> tirx.Expr:
        """`threshold` in units, for totals that stay within half the range of `dtype`."""
        fraction, exponent = frexp(threshold)
        whole, lanes = int(fraction * 2**31), lanes_of(self.exponent)
        shift = self.code.let(self._unit_exponent + (31 - exponent))
        out_of_reach = INT32_MAX * ((whole > 0) - (whole < 0))
        in_units = spread(tirx.const(whole, "int32"), lanes) >> tirx.max(tirx.min(shift, 31), 0)
        limit, most = choose(shift < 0, out_of_reach, in_units), 1 << (np.iinfo(dtype).bits - 2)
        return cast(dtype, tirx.max(tirx.min(limit, most), -most))

    @property
    def unit(self) -> tirx.Expr:
        """What one unit of a total stands for, as a float32; NaN if the input was not finite."""
        exponent = tirx.max(tirx.min(self._unit_exponent + BIAS, NOT_FINITE_EXPONENT), 0)
        return view("float32", (exponent << MANTISSA_BITS) | self._nan_if_not_finite)

    @property
    def _has_floats(self) -> bool:
        return self.code.machine.backend.has_vector_floats

    @property
    def _unit_exponent(self) -> tirx.Expr:
        return self.exponent + (1 - BIAS - self.bits + self.factor_exponent)

    @property
    def _nan_if_not_finite(self) -> tirx.Expr:
        return choose(self.exponent >= NOT_FINITE_EXPONENT, QUIET_NAN, 0)
