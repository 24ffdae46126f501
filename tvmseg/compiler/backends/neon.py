"""NEON, 64-bit and 32-bit."""

from collections.abc import Iterable
from functools import partial

from tvm import tirx

from tvmseg.compiler.backends import Backend, Dot
from tvmseg.compiler.statements import Statements, cast, instruction, joined, lanes_of, view


def _high_halves(vector: tirx.Expr) -> tirx.Expr:
    halves = view(f"int{vector.ty.dtype.bits // 2}", vector)
    return tirx.Shuffle([halves], [*range(1, lanes_of(halves), 2)])


class Neon(Backend):
    architectures = ("aarch64", "armv7")
    multiplies_by_lane = True
    multiplies_in_flight = 8
    mask_run = 16
    widest_strip = 128

    @property
    def dot(self) -> Dot:
        if "dotprod" in self.features:
            return Dot(4, 4, "int8", partial(instruction, f"{self._family}.sdot", "int32x4"))
        # LLVM makes this one widening move and two widening multiply-adds.
        return Dot(8, 1, "int16", lambda sums, a, b: sums + cast("int32", a) * cast("int32", b))

    @property
    def narrows_probabilities(self) -> bool:
        return "rdm" in self.features

    def to_float32(self, weights: tirx.Expr) -> tirx.Expr:
        if "vfp4" in self.features and weights.ty.dtype == "float16x4":
            return instruction("arm.neon.vcvthf2fp", "float32x4", view("int16", weights))
        return super().to_float32(weights)

    def multiply_add(self, total: tirx.Expr, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr:
        """In 32-bit code LLVM would split it in two, and the tiles have no registers for that."""
        if "vfp4" in self.features:
            return instruction("fma", str(total.ty.dtype), value, factor, total)
        return super().multiply_add(total, value, factor)

    def fraction(self, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr:
        if value.ty.dtype != "int16x8":
            return super().fraction(value, factor)
        name = "vqrdmulh" if self._family == "arm.neon" else "sqrdmulh"
        return instruction(f"{self._family}.{name}", "int16x8", value, factor)

    def add_fraction(
        self, total: tirx.Expr, value: tirx.Expr, factor: tirx.Expr, sign: int
    ) -> tirx.Expr:
        if "rdm" not in self.features or value.ty.dtype != "int16x8":
            return super().add_fraction(total, value, factor, sign)
        name = "sqrdmlah" if sign > 0 else "sqrdmlsh"
        return instruction(f"aarch64.neon.{name}", "int16x8", total, value, factor)

    def negative(self, code: Statements, values: Iterable[list[tirx.Expr]]) -> list[tirx.Expr]:
        """One instruction takes the high halves of two vectors."""
        waiting: list[list[tirx.Expr]] = []
        for rows in values:
            while waiting and waiting[-1][0].ty.dtype == rows[0].ty.dtype in ("int32x4", "int16x8"):
                pairs = zip(waiting.pop(), rows, strict=True)
                rows = [code.let(_high_halves(joined(pair))) for pair in pairs]
            waiting.append(rows)
        return super().negative(code, waiting)

    @property
    def _family(self) -> str:
        return "arm.neon" if "v7" in self.features else "aarch64.neon"


BACKEND = Neon
