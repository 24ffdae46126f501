"""How a kernel gets from float32 tensors to what it multiplies, and back.

Tensors between kernels are always float32. In fixed point a kernel scales its input by a power
of two taken from the input's own peak. The conversions use only integer instructions, which are
all that HVX has.
"""

from dataclasses import dataclass
from math import frexp

from tvm import tirx
from tvm.tirx.script import builder as T

from tvmseg.compiler.kernels.peak import MANTISSA_BITS, NOT_FINITE_EXPONENT

BIAS = 127
IMPLIED_ONE = 1 << MANTISSA_BITS
WIDE_BITS = MANTISSA_BITS + 1
QUIET_NAN = 0x7FC00000
INFINITY = NOT_FINITE_EXPONENT << MANTISSA_BITS
INT32_MAX = 2**31 - 1
# Scaling stops at peaks of 2**-95. Zero has an implied one like any other float here, and this
# floor is what shifts it out.
LOWEST_PEAK_EXPONENT = 32


class Floats:
    """float32 throughout."""

    operand_type = "float32"

    def widen(self, value: tirx.Expr) -> tirx.Expr:
        """From a tensor's element to a value that can be folded."""
        return value

    def narrow(self, value: tirx.Expr) -> tirx.Expr:
        """From a sum of widened values to an operand of the multiplies."""
        return value

    def to_float(self, total: tirx.Expr) -> tirx.Expr:
        return total

    def exceeds(self, total: tirx.Expr, threshold: float) -> tirx.Expr:
        return total > tirx.const(threshold, "float32")


@dataclass(frozen=True)
class FixedPoint(Floats):
    """int16 operands of at most 2**data_bits each, and int32 sums."""

    peak: tirx.Buffer
    """Holds the biased exponent of the input's peak."""
    data_bits: int
    weight_exponent: int = 0

    operand_type = "int16"

    def widen(self, value: tirx.Expr) -> tirx.Expr:
        bits = T.Bind(T.reinterpret("int32", value))
        below_peak = self._peak_exponent - ((bits >> MANTISSA_BITS) & 0xFF)
        magnitude = T.Bind(((bits & (IMPLIED_ONE - 1)) | IMPLIED_ONE) >> T.min(below_peak, 31))
        return T.Select(bits < 0, -magnitude, magnitude)

    def narrow(self, value: tirx.Expr) -> tirx.Expr:
        dropped = WIDE_BITS - self.data_bits
        return T.cast((value + (1 << (dropped - 1))) >> dropped, "int16")

    def to_float(self, total: tirx.Expr) -> tirx.Expr:
        total = T.Bind(total)
        magnitude = T.Bind(T.max(total, -total))
        zeros = T.Bind(_leading_zeros(magnitude | 1))
        exponent = T.Bind(self._unit_exponent + (31 + BIAS) - zeros)
        mantissa = ((magnitude << zeros) >> (31 - MANTISSA_BITS)) & (IMPLIED_ONE - 1)
        bits = T.Select(
            exponent < NOT_FINITE_EXPONENT, (exponent << MANTISSA_BITS) | mantissa, INFINITY
        )
        bits = T.Select(T.min(exponent, magnitude) > 0, bits, 0) | (total & ~INT32_MAX)
        return T.reinterpret("float32", bits | self._nan_if_not_finite)

    def exceeds(self, total: tirx.Expr, threshold: float) -> tirx.Expr:
        fraction, exponent = frexp(threshold)
        whole = int(fraction * 2**31)
        shift = self._unit_exponent + 31 - exponent
        out_of_reach = INT32_MAX * ((whole > 0) - (whole < 0))
        in_units = tirx.const(whole, "int32") >> T.max(T.min(shift, 31), 0)
        return total > T.Select(shift < 0, out_of_reach, in_units)

    @property
    def unit(self) -> tirx.Expr:
        """What one unit of a sum stands for, as a float32; NaN if the input was not finite."""
        bits = (self._unit_exponent + BIAS) << MANTISSA_BITS
        return T.reinterpret("float32", bits | self._nan_if_not_finite)

    @property
    def _peak_exponent(self) -> tirx.Expr:
        return T.max(self.peak[0], LOWEST_PEAK_EXPONENT)

    @property
    def _unit_exponent(self) -> tirx.Expr:
        return self._peak_exponent + (1 - BIAS - self.data_bits + self.weight_exponent)

    @property
    def _nan_if_not_finite(self) -> tirx.Expr:
        return T.Select(self.peak[0] == NOT_FINITE_EXPONENT, QUIET_NAN, 0)


def _leading_zeros(value: tirx.Expr) -> tirx.Expr:
    """Of a positive int32. TVM does not vectorise its own `clz`."""
    for shift in (1, 2, 4, 8, 16):
        value = T.Bind(value | (value >> shift))
    return 32 - T.popcount(value)
