"""AVX2 and AVX-512: two multipliers with a latency of four, fed by broadcast loads."""

from collections.abc import Iterable
from itertools import chain

from tvm import tirx

from tvmseg.compiler.backends import Backend, Dot
from tvmseg.compiler.statements import (
    Statements,
    cast,
    instruction,
    joined,
    lanes_of,
    split,
    vector_type,
    view,
)

# By the number of int16 lanes, with the feature that each needs.
WIDTHS = {32: "avx512bw", 16: "avx2", 8: "sse2"}
PAIR_SUMS = {32: "avx512.pmaddw.d.512", 16: "avx2.pmadd.wd", 8: "sse2.pmadd.wd"}
FRACTIONS = {32: "avx512.pmul.hr.sw.512", 16: "avx2.pmul.hr.sw", 8: "ssse3.pmul.hr.sw.128"}
# Where packing leaves each four cells of two rows.
PACKED_ORDERS = {"int16x16": [0, 1, 4, 5, 2, 3, 6, 7], "int32x8": [0, 4, 2, 6, 1, 5, 3, 7]}


def _pack(a: tirx.Expr, b: tirx.Expr) -> tirx.Expr:
    name, dtype = ("packssdw", "int16x16") if lanes_of(a) == 8 else ("packsswb", "int8x32")
    return instruction(f"x86.avx2.{name}", dtype, a, b)


class Avx(Backend):
    architectures = ("x86_64",)
    multiplies_in_flight = 8
    widest_strip = 512
    widest_short_strip = 64
    gathers_flags = True
    mask_run = 16

    @property
    def dot(self) -> Dot:
        """vpmaddwd and an add, which LLVM makes one vpdpwssd where there is VNNI. The instructions
        for two 8-bit operands would saturate, or need two digits and so be no faster."""

        def multiply_add(sums: tirx.Expr, weights: tirx.Expr, pair: tirx.Expr) -> tirx.Expr:
            return sums + self._on_halfwords(PAIR_SUMS, "int32", cast("int16", weights), pair)

        return Dot(self.vector_bytes // 4, 2, "int16", multiply_add, widens_first=True)

    @property
    def narrows_probabilities(self) -> bool:
        return True

    def fraction(self, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr:
        if "ssse3" not in self.features:
            return super().fraction(value, factor)
        return self._on_halfwords(FRACTIONS, "int16", value, factor)

    def low_halves(self, a: tirx.Expr, b: tirx.Expr) -> tirx.Expr:
        """A shift and a blend, where LLVM would take three shuffles."""
        lanes = 2 * lanes_of(a)
        halves = [view("int16", a), view("int16", b << 16)]
        return tirx.Shuffle(halves, [n + n % 2 * lanes for n in range(lanes)])

    def negative(self, code: Statements, values: Iterable[list[tirx.Expr]]) -> list[tirx.Expr]:
        """AVX2 packs two rows into one register, which takes a third fewer instructions."""
        values = iter(values)
        rows = next(values)
        dtype = str(rows[0].ty.dtype)
        if "avx2" not in self.features or dtype not in PACKED_ORDERS or len(rows) % 2:
            return super().negative(code, chain([rows], values))
        narrowed = [
            [code.let(_pack(*pair)) for pair in zip(each[::2], each[1::2], strict=True)]
            for each in chain([rows], values)
        ]
        results = []
        for both in zip(*narrowed, strict=True):
            packed = both[0] if dtype == "int16x16" else _pack(both[0], both[-1])
            ordered = code.let(tirx.Shuffle([view("int32", packed)], PACKED_ORDERS[dtype]))
            flags = code.let(cast("int8", view("int8", ordered) < 0))
            for half in split(flags, self.mask_run):
                results.append(split(half, len(both) * lanes_of(rows[0]))[0] > 0)
        return results

    def _on_halfwords(
        self, names: dict[int, str], result: str, a: tirx.Expr, b: tirx.Expr
    ) -> tirx.Expr:
        """The widest form of an instruction that the processor has, as often as it takes."""
        lanes = max(n for n, need in WIDTHS.items() if need in self.features and n <= lanes_of(a))
        dtype = vector_type(result, lanes if result == "int16" else lanes // 2)
        pairs = zip(split(a, lanes), split(b, lanes), strict=True)
        return joined([instruction(f"x86.{names[lanes]}", dtype, *pair) for pair in pairs])


BACKEND = Avx
