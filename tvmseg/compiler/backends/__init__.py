"""What each instruction set offers the kernels: one file each, named as in the target files."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeVar

import numpy as np
import tvm
from tvm import tirx

from tvmseg.compiler.statements import (
    Statements,
    cast,
    element_type,
    instruction,
    joined,
    lanes_of,
    view,
)
from tvmseg.errors import TvmsegError

T = TypeVar("T")
ONE = 1 << 15
"""As a fraction."""


@dataclass(frozen=True)
class Dot:
    """The instruction that multiplies 8-bit weights: each int32 lane gains `group` products."""

    lanes: int
    group: int
    factor_type: str
    """int16; or int8, and then each input is multiplied as two digits."""
    multiply_add: Callable[[tirx.Expr, tirx.Expr, tirx.Expr], tirx.Expr]
    """From the sums, the weights, and one group of factors repeated in every lane."""
    widens_first: bool = False
    """Whether rows are sooner interleaved as int16, and then only within each 16 bytes."""

    @property
    def digits(self) -> int:
        return 2 if self.factor_type == "int8" else 1

    def interleave(self, rows: list[T], shuffle: Callable[[T, T, list[int]], T]) -> list[T]:
        """From a vector of each of a group's rows to as many operands."""
        if len(rows) == 1:
            return rows
        half, size = len(rows) // 2, self.lanes * self.group
        piece = 8 if self.widens_first else size
        places = np.arange(2 * size).reshape(2, size // piece, 2, -1, half)
        orders = places.transpose(2, 1, 3, 0, 4).reshape(2, -1).tolist()
        pairs = zip(
            *(self.interleave(part, shuffle) for part in (rows[:half], rows[half:])), strict=True
        )
        return [shuffle(a, b, order) for a, b in pairs for order in orders]


@dataclass
class Backend(ABC):
    """The methods say what each operation means. An instruction set overrides those for which
    LLVM would not find its instructions."""

    tvm_target: Callable[[], tvm.target.Target]
    vector_bytes: int

    architectures: ClassVar[tuple[str, ...]]
    has_vector_floats: ClassVar[bool] = True
    multiplies_by_lane: ClassVar[bool] = False
    """Whether a multiply takes its factor from any lane, so that one load brings several."""
    multiplies_in_flight: ClassVar[int]
    """How many independent accumulators keep the multipliers busy."""
    mask_run: ClassVar[int]
    """How many cells of a mask are best packed into bytes and stored at once."""
    widest_strip: ClassVar[int]
    """Wide strips of a transform are read fastest, and narrow ones take the fewest instructions."""
    widest_short_strip: ClassVar[int] = 128
    """Of a forward transform with so few rows that the processor prefetches them all."""
    gathers_flags: ClassVar[bool] = False
    """Whether one instruction turns a vector of comparisons into bits."""
    needed_features: ClassVar[tuple[str, ...]] = ()
    """How the names start of the LLVM features without which the intrinsics cannot compile."""

    @cached_property
    def features(self) -> frozenset[str]:
        """As LLVM names them, with those that the processor's name implies."""
        return frozenset(tvm.target.codegen.llvm_get_cpu_features(self.tvm_target()))

    @property
    @abstractmethod
    def dot(self) -> Dot: ...

    @property
    def narrows_probabilities(self) -> bool:
        """Whether floats from 0 to 1 are transformed sooner in 16 bits, conversion included."""
        return False

    def band_kib(self, l1_kib: int) -> int:
        """The room for a block of a transform."""
        return l1_kib // 2 or 1

    def to_float32(self, weights: tirx.Expr) -> tirx.Expr:
        return cast("float32", weights)

    def multiply_add(self, total: tirx.Expr, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr:
        """In float32."""
        return instruction("fmuladd", str(total.ty.dtype), value, factor, total)

    def fraction(self, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr:
        """value × factor / ONE, rounded. In int32, the factor is the upper half of its lane."""
        if element_type(value) == "int16":
            return cast("int16", (cast("int32", value) * cast("int32", factor) + ONE // 2) >> 15)
        high, low, factor = value >> 16, value & 0xFFFF, factor >> 16
        return high * factor * 2 + ((low * factor + ONE // 2) >> 15)

    def add_fraction(
        self, total: tirx.Expr, value: tirx.Expr, factor: tirx.Expr, sign: int
    ) -> tirx.Expr:
        product = self.fraction(value, factor)
        return total + product if sign > 0 else total - product

    def low_halves(self, a: tirx.Expr, b: tirx.Expr) -> tirx.Expr:
        """Of two vectors of words, alternately, which is cheaper than one after the other."""
        lanes = 2 * lanes_of(a)
        halves = [view("int16", a), view("int16", b)]
        return tirx.Shuffle(halves, [n + n % 2 * (lanes - 1) for n in range(lanes)])

    def negative(self, code: Statements, values: Iterable[list[tirx.Expr]]) -> list[tirx.Expr]:
        """For each row of integers, one vector of booleans. `values` computes all the rows' first
        vectors, then their second, so that each may be narrowed before the next needs registers."""
        return [joined(row) < 0 for row in zip(*values, strict=True)]


def load_backend(instruction_set: str) -> type[Backend]:
    known = [module.name for module in pkgutil.iter_modules(__path__)]
    if instruction_set not in known:
        raise TvmsegError(
            f"unknown instruction_set {instruction_set!r} in the target file; "
            f"choose one of {', '.join(known)}"
        )
    backend: type[Backend] = importlib.import_module(f"{__name__}.{instruction_set}").BACKEND
    return backend
