"""NEON, 64-bit and 32-bit."""

from functools import partial

from tvm import tirx

from tvmseg.compiler.backends import Backend, Dot, Features
from tvmseg.compiler.statements import cast, instruction


def _name(features: Features, in_64_bit: str, in_32_bit: str) -> str:
    return f"arm.neon.{in_32_bit}" if "aclass" in features else f"aarch64.neon.{in_64_bit}"


def _dot(features: Features, _vector_bytes: int) -> Dot:
    if "dotprod" in features:
        return Dot(4, 4, "int8", partial(instruction, _name(features, "sdot", "sdot"), "int32x4"))
    # LLVM makes this one widening move and two widening multiply-adds.
    return Dot(8, 1, "int16", lambda sums, a, b: sums + cast("int32", a) * cast("int32", b))


def _fraction(features: Features, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr | None:
    if (dtype := str(value.ty.dtype)) != "int16x8":
        return None
    return instruction(_name(features, "sqrdmulh", "vqrdmulh"), dtype, value, factor)


def _add_fraction(
    features: Features, total: tirx.Expr, value: tirx.Expr, factor: tirx.Expr, sign: int
) -> tirx.Expr | None:
    if (dtype := str(value.ty.dtype)) != "int16x8" or "rdm" not in features:
        return None
    name = "aarch64.neon.sqrdmlah" if sign > 0 else "aarch64.neon.sqrdmlsh"
    return instruction(name, dtype, total, value, factor)


BACKEND = Backend(
    architectures=("aarch64", "armv7"),
    has_vector_floats=True,
    multiplies_by_lane=True,
    multiplies_in_flight=8,
    mask_run=16,
    dot=_dot,
    fraction=_fraction,
    add_fraction=_add_fraction,
)
