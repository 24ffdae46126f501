"""Hexagon's 128-byte vector extension, integers only."""

from tvm import tirx

from tvmseg.compiler.backends import Backend, Dot
from tvmseg.compiler.statements import cast, element_type, instruction, lanes_of, view

VECTOR_BYTES = 128
FRACTIONS = {"int16x64": "vmpyhvsrs", "int32x32": "vmpyowh.rnd"}


def _on_vectors(name: str, result: str, *operands: tirx.Expr) -> tirx.Expr:
    """LLVM takes every HVX register for 32 words."""
    words = [view("int32", operand) for operand in operands]
    return view(result, instruction(f"hexagon.V6.{name}.128B", "int32x32", *words))


class Hvx(Backend):
    architectures = ("hexagon",)
    has_vector_floats = False
    multiplies_in_flight = 2
    mask_run = VECTOR_BYTES
    needed_features = ("+hvxv", "+hvx-length128b")

    @property
    def dot(self) -> Dot:
        return Dot(32, 4, "int8", lambda *operands: _on_vectors("vrmpybv.acc", "int32", *operands))

    def fraction(self, value: tirx.Expr, factor: tirx.Expr) -> tirx.Expr:
        if name := FRACTIONS.get(str(value.ty.dtype)):
            return _on_vectors(name, element_type(value), value, factor)
        return super().fraction(value, factor)

    def exceed(self, values: list[tirx.Expr], limits: list[tirx.Expr]) -> tirx.Expr:
        """LLVM would join the predicates through memory, so they are packed as integers."""
        if str(values[0].ty.dtype) not in FRACTIONS or sum(map(lanes_of, values)) != VECTOR_BYTES:
            return super().exceed(values, limits)
        flags = [cast(element_type(v), v > limit) for v, limit in zip(values, limits, strict=True)]
        while len(flags) > 1:
            name, result = ("vpackeb", "int8") if len(flags) == 2 else ("vpackeh", "int16")
            pairs = zip(flags[1::2], flags[::2], strict=True)
            flags = [_on_vectors(name, result, high, low) for high, low in pairs]
        return flags[0] > 0


BACKEND = Hvx
