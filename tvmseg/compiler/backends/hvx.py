"""Hexagon's 128-byte vector extension, integers only."""

from tvm import tirx

from tvmseg.compiler.backends import Backend, Dot, Features
from tvmseg.compiler.statements import element_type, instruction, view

VECTOR_BYTES = 128
# For words, the instruction reads the upper half of each factor.
FRACTIONS = {"int16x64": "vmpyhvsrs", "int32x32": "vmpyowh.rnd"}


def _on_vectors(name: str, *operands: tirx.Expr) -> tirx.Expr:
    """LLVM takes every HVX register for 32 words."""
    words = [view("int32", operand) for operand in operands]
    result = instruction(f"hexagon.V6.{name}.128B", "int32x32", *words)
    return view(element_type(operands[0]), result)


def _dot(_features: Features, _vector_bytes: int) -> Dot:
    return Dot(32, 4, "int8", lambda *operands: _on_vectors("vrmpybv.acc", *operands))


def _fraction(_features: Features, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr | None:
    name = FRACTIONS.get(str(value.ty.dtype))
    return _on_vectors(name, value, factor) if name else None


BACKEND = Backend(
    architectures=("hexagon",),
    has_vector_floats=False,
    multiplies_by_lane=False,
    multiplies_in_flight=2,
    mask_run=VECTOR_BYTES,
    dot=_dot,
    fraction=_fraction,
    needed_features=("+hvxv", "+hvx-length128b"),
)
