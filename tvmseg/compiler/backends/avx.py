"""AVX2 and AVX-512: two multipliers with a latency of four, fed by broadcast loads."""

from functools import partial

from tvm import tirx

from tvmseg.compiler.backends import Backend, Dot, Features
from tvmseg.compiler.statements import cast, instruction, joined, lanes_of, split, vector_type

# By the number of int16 lanes, with the feature that each needs.
WIDTHS = {32: "avx512bw", 16: "avx2", 8: "ssse3"}
PAIR_SUMS = {32: "avx512.pmaddw.d.512", 16: "avx2.pmadd.wd", 8: "sse2.pmadd.wd"}
FRACTIONS = {32: "avx512.pmul.hr.sw.512", 16: "avx2.pmul.hr.sw", 8: "ssse3.pmul.hr.sw.128"}


def _on_halfwords(
    names: dict[int, str], result: str, features: Features, a: tirx.Expr, b: tirx.Expr
) -> tirx.Expr:
    """The widest form of an instruction that the processor has, as often as it takes."""
    lanes = next((n for n, need in WIDTHS.items() if need in features and n <= lanes_of(a)), 8)
    dtype = vector_type(result, lanes if result == "int16" else lanes // 2)
    pairs = zip(split(a, lanes), split(b, lanes), strict=True)
    return joined([instruction(f"x86.{names[lanes]}", dtype, *pair) for pair in pairs])


def _dot(features: Features, vector_bytes: int) -> Dot:
    """vpmaddwd and an add, which LLVM makes one vpdpwssd where there is VNNI. The instructions
    for two 8-bit operands would saturate, or need two digits and so be no faster."""
    pair_sums = partial(_on_halfwords, PAIR_SUMS, "int32", features)
    return Dot(
        lanes=vector_bytes // 4,
        group=2,
        factor_type="int16",
        multiply_add=lambda sums, weights, pair: sums + pair_sums(cast("int16", weights), pair),
    )


def _fraction(features: Features, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr | None:
    fits = value.ty.dtype.bits == 16 and lanes_of(value) >= min(WIDTHS) and "ssse3" in features
    return _on_halfwords(FRACTIONS, "int16", features, value, factor) if fits else None


# Packing 32 cells at once would need three shuffles across AVX2's halves, which are slow.
BACKEND = Backend(
    architectures=("x86_64",),
    has_vector_floats=True,
    multiplies_by_lane=False,
    multiplies_in_flight=8,
    mask_run=16,
    dot=_dot,
    fraction=_fraction,
)
