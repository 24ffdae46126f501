"""AVX2 and AVX-512: two multipliers with a latency of four, fed by broadcast loads."""

from tvm import tirx

from tvmseg.compiler.backends import Backend, Dot
from tvmseg.compiler.statements import cast, instruction, joined, lanes_of, split, vector_type

# By the number of int16 lanes, with the feature that each needs.
WIDTHS = {32: "avx512bw", 16: "avx2", 8: "sse2"}
PAIR_SUMS = {32: "avx512.pmaddw.d.512", 16: "avx2.pmadd.wd", 8: "sse2.pmadd.wd"}
FRACTIONS = {32: "avx512.pmul.hr.sw.512", 16: "avx2.pmul.hr.sw", 8: "ssse3.pmul.hr.sw.128"}


class Avx(Backend):
    architectures = ("x86_64",)
    multiplies_in_flight = 8
    # Packing 32 cells at once would need three shuffles across AVX2's halves, which are slow.
    mask_run = 16

    @property
    def dot(self) -> Dot:
        """vpmaddwd and an add, which LLVM makes one vpdpwssd where there is VNNI. The instructions
        for two 8-bit operands would saturate, or need two digits and so be no faster."""

        def multiply_add(sums: tirx.Expr, weights: tirx.Expr, pair: tirx.Expr) -> tirx.Expr:
            return sums + self._on_halfwords(PAIR_SUMS, "int32", cast("int16", weights), pair)

        return Dot(self.vector_bytes // 4, 2, "int16", multiply_add)

    def fraction(self, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr:
        if "ssse3" not in self.features:
            return super().fraction(value, factor)
        return self._on_halfwords(FRACTIONS, "int16", value, factor)

    def _on_halfwords(
        self, names: dict[int, str], result: str, a: tirx.Expr, b: tirx.Expr
    ) -> tirx.Expr:
        """The widest form of an instruction that the processor has, as often as it takes."""
        lanes = max(n for n, need in WIDTHS.items() if need in self.features and n <= lanes_of(a))
        dtype = vector_type(result, lanes if result == "int16" else lanes // 2)
        pairs = zip(split(a, lanes), split(b, lanes), strict=True)
        return joined([instruction(f"x86.{names[lanes]}", dtype, *pair) for pair in pairs])


BACKEND = Avx
