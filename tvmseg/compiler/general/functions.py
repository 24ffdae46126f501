"""`exp` and its relatives in float32, as arithmetic that runs in every lane at once.

They need no division, rounding instruction or denormal, which ARMv7's NEON lacks. TVM's own fast
versions do, and they also turn infinity or NaN into numbers.

Each polynomial is listed from its constant term up. It is a minimax fit on the stated range,
weighted for the relative error of the function that uses it.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from tvm import tirx

from tvmseg.compiler.statements import (
    Statements,
    element_type,
    lanes_of,
    spread,
    vector_type,
)

# (exp(r) - 1 - r) / r², for |r| up to log(2) / 2.
EXP = 0.49999997, 0.16666546, 0.041667435, 0.008366253, 0.0013870626
# (log(1 + f) - f) / f², for 1 + f from √½ to √2.
LOG = (
    *(-0.4999999, 0.33333948, -0.25001785, 0.19962157),
    *(-0.1657003, 0.14916763, -0.14309868, 0.087405376),
)
# log(erfc(a)) / a, for a from 0 to 4.
ERF = (
    *(-1.1283792, -0.63661516, -0.10282924, 0.01937993),
    *(-0.00030921286, -0.0011614645, 0.00034351958, -3.482074e-05),
)
# 1 / d within 1%, for d from 1 to 2.
RECIPROCAL = 2.1212006, -1.4545298, 0.32322726

FRACTION_BITS, BIAS = 23, 127
SIGN = -(1 << 31)
# So few bits that its product with any exponent is exact.
LOG_2_HEAD = round(math.log(2) * 2**12) / 2**12
LOG_2_TAIL = math.log(2) - LOG_2_HEAD
# A sum this large has no bits for a fraction, and its low bits are the rounded addend plus BIAS.
ROUNDER = 1.5 * 2**FRACTION_BITS + BIAS


def expand(code: Statements, name: str, args: Sequence[tirx.Expr]) -> tirx.Expr | None:
    """The named function of `args`, which are already computed; None if it is not here."""
    if not args or element_type(args[0]) != "float32":
        return None
    functions = _Functions(code, lanes_of(args[0]))
    known: dict[str, Callable[[tirx.Expr], tirx.Expr]] = {
        "exp": functions.exp,
        "sigmoid": functions.sigmoid,
        "tanh": functions.tanh,
        "erf": functions.erf,
        "log": functions.log,
    }
    return known[name](args[0]) if name in known else None


def _bits_of(number: float) -> int:
    return int(np.float32(number).view(np.int32))


class _Functions:
    def __init__(self, code: Statements, lanes: int) -> None:
        self.let, self.lanes = code.let, lanes

    def exp(self, x: tirx.Expr) -> tirx.Expr:
        # Beyond these the result is zero or infinite.
        shifted, rest = self._reduced(self._clamped(self._clamped(x, -104), 89))
        # In two factors, 2ⁿ reaches both the denormals and the largest floats.
        both = self.let(self._bits(shifted) - (_bits_of(ROUNDER) - 2 * BIAS))
        half = self.let(both >> 1)
        return self.let((rest + 1) * self._scale(half)) * self._scale(both - half)

    def sigmoid(self, x: tirx.Expr) -> tirx.Expr:
        scale, rest = self._decay(self._negative(x))
        small = self.let(rest * scale + scale)
        return tirx.Select(x < 0, small, self._constant(1)) * self._reciprocal(small + 1)

    def tanh(self, x: tirx.Expr) -> tirx.Expr:
        fall = self._expm1(self._negative(x) * 2)
        return self._with_sign(fall * self._reciprocal(fall + 2), x)

    def erf(self, x: tirx.Expr) -> tirx.Expr:
        size = self._clamped(self._float(self._bits(x) & ~SIGN), 4)
        return self._with_sign(self._expm1(size * self._polynomial(ERF, size)), x)

    def log(self, x: tirx.Expr) -> tirx.Expr:
        raw = self.let(self._bits(x))
        # A denormal is its bits, read as an integer, times 2⁻¹⁴⁹.
        whole = self._bits(raw.astype(x.ty.dtype)) - ((BIAS + FRACTION_BITS - 1) << FRACTION_BITS)
        start = _bits_of(math.sqrt(0.5))
        above = self.let(tirx.Select(raw < 1 << FRACTION_BITS, whole, raw) - start)
        n = self.let((above >> FRACTION_BITS).astype(x.ty.dtype))
        f = self.let(self._float((above & (1 << FRACTION_BITS) - 1) + start) - 1)
        small = self.let(f * f * self._polynomial(LOG, f) + n * LOG_2_TAIL)
        result = tirx.Select(raw < _bits_of(math.inf), n * LOG_2_HEAD + self.let(small + f), x)
        zero = tirx.EQ(raw & ~SIGN, spread(tirx.const(0, "int32"), self.lanes))
        outside = tirx.Select(zero, self._constant(-math.inf), self._constant(math.nan))
        return tirx.Select(raw > 0, result, outside)

    def _reduced(self, x: tirx.Expr) -> tuple[tirx.Expr, tirx.Expr]:
        """ROUNDER + n and e, where exp(x) = 2ⁿ (1 + e)."""
        shifted = self.let(x * (1 / math.log(2)) + ROUNDER)
        n = self.let(shifted - ROUNDER)
        r = self.let(n * -LOG_2_TAIL + self.let(n * -LOG_2_HEAD + x))
        return shifted, self.let(r * r * self._polynomial(EXP, r) + r)

    def _decay(self, x: tirx.Expr) -> tuple[tirx.Expr, tirx.Expr]:
        """2ⁿ and e as above, for x up to zero. At -88 the exponent's bits, and so 2ⁿ, are zero."""
        shifted, rest = self._reduced(self._clamped(x, -88))
        return self._scale(self._bits(shifted)), rest

    def _expm1(self, x: tirx.Expr) -> tirx.Expr:
        """exp(x) - 1 for x up to zero, with all its digits near zero."""
        scale, rest = self._decay(x)
        return self.let(rest * scale + self.let(scale - 1))

    def _reciprocal(self, d: tirx.Expr) -> tirx.Expr:
        """For d from 1 to 2. Each of Newton's steps squares the error."""
        d = self.let(d)
        guess = self._polynomial(RECIPROCAL, d)
        for _ in range(2):
            guess = self.let(guess * self.let(1 - d * guess) + guess)
        return guess

    def _polynomial(self, coefficients: Sequence[float], x: tirx.Expr) -> tirx.Expr:
        total = self._constant(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = self.let(total * x + coefficient)
        return total

    def _clamped(self, x: tirx.Expr, limit: float) -> tirx.Expr:
        """No further from zero than `limit`, on its side. Unlike a maximum, this keeps NaN."""
        x = self.let(x)
        # LLVM would make Hexagon's scalar maximum of it all the same, were both numbers equal.
        end = self._constant(limit if self.lanes > 1 else limit * (1 + 2**-20))
        return self.let(tirx.Select(x < limit if limit < 0 else x > limit, end, x))

    def _negative(self, x: tirx.Expr) -> tirx.Expr:
        return self._float(self._bits(x) | SIGN)

    def _with_sign(self, size: tirx.Expr, sign: tirx.Expr) -> tirx.Expr:
        return self._float(self._bits(size) & ~SIGN | self._bits(sign) & SIGN)

    def _scale(self, biased_exponent: tirx.Expr) -> tirx.Expr:
        return self.let(self._float(biased_exponent << FRACTION_BITS))

    def _constant(self, number: float) -> tirx.Expr:
        return spread(tirx.const(number, "float32"), self.lanes)

    def _bits(self, x: tirx.Expr) -> tirx.Expr:
        return tirx.reinterpret(vector_type("int32", self.lanes), x)

    def _float(self, bits: tirx.Expr) -> tirx.Expr:
        return tirx.reinterpret(vector_type("float32", self.lanes), bits)
