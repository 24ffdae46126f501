"""Hexagon's 128-byte vector extension, integers only."""

from collections.abc import Iterable, Sequence

from tvm import tirx

from tvmseg.compiler.backends import Backend, Dot
from tvmseg.compiler.statements import Statements, element_type, instruction, joined, lanes_of, view

VECTOR_BYTES = 128
FRACTIONS = {"int16x64": "vmpyhvsrs", "int32x32": "vmpyowh.rnd"}


def _on_vectors(name: str, result: str, *operands: tirx.Expr) -> tirx.Expr:
    """LLVM takes every HVX register for 32 words."""
    words = [view("int32", operand) for operand in operands]
    return view(result, instruction(f"hexagon.V6.{name}.128B", "int32x32", *words))


def _high_bytes(vectors: Sequence[tirx.Expr]) -> tirx.Expr:
    if str(vectors[0].ty.dtype) not in FRACTIONS or sum(map(lanes_of, vectors)) != VECTOR_BYTES:
        return joined(vectors)
    if len(vectors) == 4:
        vectors = [_on_vectors("vpackoh", "int16", vectors[n + 1], vectors[n]) for n in (0, 2)]
    return _on_vectors("vpackob", "int8", vectors[1], vectors[0])


class Hvx(Backend):
    architectures = ("hexagon",)
    has_vector_floats = False
    multiplies_in_flight = 2
    mask_run = VECTOR_BYTES
    widest_strip = 128
    needed_features = ("+hvxv", "+hvx-length128b")

    @property
    def dot(self) -> Dot:
        return Dot(32, 4, "int8", lambda *operands: _on_vectors("vrmpybv.acc", "int32", *operands))

    def band_kib(self, l1_kib: int) -> int:
        """Vectors bypass the first-level cache."""
        return 64

    def fraction(self, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr:
        if name := FRACTIONS.get(str(value.ty.dtype)):
            return _on_vectors(name, element_type(value), value, factor)
        return super().fraction(value, factor)

    def negative(self, code: Statements, values: Iterable[list[tirx.Expr]]) -> list[tirx.Expr]:
        """LLVM would join the predicates through memory, so the integers are packed first."""
        return [_high_bytes(row) < 0 for row in zip(*values, strict=True)]


BACKEND = Hvx
