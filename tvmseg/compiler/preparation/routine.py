"""Writes a kernel whose sizes are known only when it is called."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
from tvm import s_tir, tirx

from tvmseg.compiler.kernels.builder import Pointer
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.statements import Index, Statements, cast, joined, lanes_of, spread, view

ANY_LENGTH = 2**31 - 1
MOST_LANES = 8
"""Gathers and scatters go lane by lane, so wider vectors gain nothing."""
Places: TypeAlias = Callable[[tirx.Expr], tuple[tirx.Expr, tirx.Expr]]
"""From a position in a list of places to the x and y of a vector of them."""


class Routine(Statements):
    def __init__(self, machine: Machine) -> None:
        super().__init__("int32")
        self.lanes = min(machine.float_lanes, MOST_LANES)
        self._arguments: list[tirx.Buffer] = []

    def argument(self, name: str, dtype: str) -> Pointer:
        self._arguments.append(tirx.decl_buffer((self.index(ANY_LENGTH),), dtype, name))
        return Pointer(self, self._arguments[-1])

    def table(self, size: int, dtype: str = "float32") -> Pointer:
        """Memory in the workspace."""
        return Pointer(self, self.allocate(size, dtype))

    def fill(self, table: Pointer, size: Index, value: float) -> None:
        """`size` is a whole number of vectors."""
        with self.vectors(size) as start:
            (table + start).store(spread(tirx.const(value, table.dtype), self.lanes))

    @contextmanager
    def vectors(self, size: Index) -> Iterator[tirx.Expr]:
        with self.loop(size // self.lanes) as number:
            yield number * self.lanes

    def look_up(self, table: Pointer, places: Pointer, size: int) -> Pointer:
        """The values at `size` places. From memory to memory is sooner than through lanes."""
        values = self.table(size)
        with self.vectors(size) as start:
            for lane in range(self.lanes):
                (values + start + lane).store((table + (places + start + lane).load()).load())
        return values

    def finish(self) -> tirx.PrimFunc:
        body = s_tir.SBlockRealize([], True, s_tir.SBlock([], [], [], "root", self.body()))
        return tirx.PrimFunc(self._arguments, body).with_attr("s_tir", True)


def floats(values: Sequence[float] | np.ndarray) -> tirx.Expr:
    return joined([tirx.const(float(value), "float32") for value in values])


def like(vector: tirx.Expr, value: float | tirx.Expr) -> tirx.Expr:
    """`value` in each of the vector's lanes."""
    if not isinstance(value, tirx.Expr):
        value = tirx.const(value, "float32" if isinstance(value, float) else "int32")
    return spread(value, lanes_of(vector))


def choose(flags: tirx.Expr, yes: float | tirx.Expr, no: float | tirx.Expr) -> tirx.Expr:
    return tirx.Select(flags, like(flags, yes), like(flags, no))


def clamp(value: tirx.Expr, low: float | tirx.Expr, high: float | tirx.Expr) -> tirx.Expr:
    return tirx.min(tirx.max(value, like(value, low)), like(value, high))


def magnitude_bits(value: tirx.Expr) -> tirx.Expr:
    """Integers in the order of the floats' magnitudes, with NaN above infinity."""
    return view("int32", value) & 0x7FFFFFFF


def bits_of(value: float) -> int:
    return int(np.float32(value).view(np.int32))


def each_lane(vector: tirx.Expr) -> list[tirx.Expr]:
    lanes = lanes_of(vector)
    return [tirx.Shuffle([vector], [lane]) for lane in range(lanes)] if lanes > 1 else [vector]


def inverse_root(code: Statements, square: tirx.Expr) -> tirx.Expr:
    """By Newton's method, since ARMv7's vectors and Hexagon have no root or division."""
    guess = code.let(view("float32", 0x5F3759DF - (view("int32", square) >> 1)))
    half = code.let(square * 0.5)
    for _ in range(3):
        guess = code.let(guess * (1.5 - code.let(half * guess) * guess))
    return guess


def whole(value: tirx.Expr) -> tirx.Expr:
    """Rounded towards zero."""
    return cast("int32", value)
