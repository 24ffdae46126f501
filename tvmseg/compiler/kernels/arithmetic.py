"""How vectors are multiplied by scalar factors and added: in floats, fractions or dot products."""

from dataclasses import dataclass

import numpy as np
from tvm import tirx

from tvmseg.compiler.backends import ONE, Dot
from tvmseg.compiler.kernels.builder import KernelBuilder, Pointer
from tvmseg.compiler.machine import pieces
from tvmseg.compiler.statements import spread, view


@dataclass(frozen=True)
class Floats:
    code: KernelBuilder
    lanes: int
    dtype: str = "float32"
    """Of the sums."""

    @property
    def factor_size(self) -> int:
        """How many elements of memory one factor takes."""
        return 1

    @property
    def registers(self) -> int:
        """How many one vector of sums takes."""
        vector_bytes = self.code.machine.target.vector_bytes
        return pieces(self.lanes * np.dtype(self.dtype).itemsize, vector_bytes)

    @property
    def zero(self) -> tirx.Expr:
        return spread(tirx.const(0, self.dtype), self.lanes)

    def factors(self, name: str, values: np.ndarray) -> Pointer:
        """A table of constant factors. Unless they are floats, none is above 1 in size."""
        return self.code.constant(name, values.astype(np.float32))

    def factor(self, table: Pointer, start: tirx.Expr | int, number: int = 0) -> tirx.Expr:
        """Factor `start + number`, in every lane. Those with one `start` may share a load."""
        size, machine = self.factor_size, self.code.machine
        factor_bytes = size * np.dtype(table.dtype).itemsize
        whole = table.dtype if size == 1 else f"int{8 * factor_bytes}"
        copies = self.lanes if size == 1 else self.lanes * np.dtype(self.dtype).itemsize // 4
        if machine.backend.multiplies_by_lane and copies > 1:
            loaded = machine.target.vector_bytes // factor_bytes
            first = start + number // loaded * loaded
            several = view(whole, (table + first * size).load(loaded * size))
            repeated = tirx.Shuffle([several], [number % loaded] * copies)
        else:
            repeated = spread(view(whole, (table + (start + number) * size).load(size)), copies)
        return self.code.let(view(table.dtype, repeated))

    def multiply(self, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr:
        return self.code.let(self._product(value, factor))

    def add(self, total: tirx.Expr, value: tirx.Expr, factor: tirx.Expr = None) -> tirx.Expr:
        plain = factor is None
        return self.code.let(total + value if plain else self._fused(total, value, factor, 1))

    def subtract(self, total: tirx.Expr, value: tirx.Expr, factor: tirx.Expr = None) -> tirx.Expr:
        plain = factor is None
        return self.code.let(total - value if plain else self._fused(total, value, factor, -1))

    def _product(self, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr:
        return self.code.machine.backend.to_float32(value) * factor

    def _fused(self, total: tirx.Expr, value: tirx.Expr, factor: tirx.Expr, sign: int) -> tirx.Expr:
        backend = self.code.machine.backend
        return backend.multiply_add(
            total, backend.to_float32(value if sign > 0 else -value), factor
        )


@dataclass(frozen=True)
class Fractions(Floats):
    """int16 or int32 values. Factors have 16 bits, and each product is rounded to a value."""

    @property
    def factor_size(self) -> int:
        """Only a whole word is broadcast as it is loaded."""
        is_doubled = self.dtype == "int16" and not self.code.machine.backend.multiplies_by_lane
        return 1 + is_doubled

    def factors(self, name: str, values: np.ndarray) -> Pointer:
        fractions = np.clip(np.rint(values * ONE), 1 - ONE, ONE - 1).astype(self.dtype)
        fractions <<= 8 * fractions.itemsize - 16
        return self.code.constant(name, np.repeat(fractions, self.factor_size))

    def _product(self, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr:
        return self.code.machine.backend.fraction(value, factor)

    def _fused(self, total: tirx.Expr, value: tirx.Expr, factor: tirx.Expr, sign: int) -> tirx.Expr:
        return self.code.machine.backend.add_fraction(total, value, factor, sign)


@dataclass(frozen=True, kw_only=True)
class Dots(Floats):
    """int32 sums of 8-bit weights, a group of them in each lane."""

    dot: Dot

    @property
    def factor_size(self) -> int:
        return self.dot.group

    def _product(self, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr:
        return self._fused(self.zero, value, factor, 1)

    def _fused(self, total: tirx.Expr, value: tirx.Expr, factor: tirx.Expr, sign: int) -> tirx.Expr:
        return self.dot.multiply_add(total, value, factor)
