"""The operators between the caller's encodings and the graph's own tensors."""

from dataclasses import dataclass
from typing import Self

from tvm import relax

from tvmseg.compiler.ops import Op, Shape, shape_of
from tvmseg.encodings import ByteGrid, packed_shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Decode(Op):
    """A byte from 0 to `full` becomes byte / full, `unknown` becomes 0.5, and any other NaN."""

    full: int
    unknown: int | None = None

    @classmethod
    def of(cls, data: relax.Expr, grid: ByteGrid) -> Self:
        return cls(data=data, full=grid.full, unknown=grid.unknown)

    @property
    def out_shape(self) -> Shape:
        return shape_of(self.data)


@dataclass(frozen=True, eq=False, kw_only=True)
class PackBits(Op):
    """Booleans to bits along the last axis, as `packed_shape` describes."""

    @property
    def out_shape(self) -> Shape:
        return packed_shape(shape_of(self.data))

    @property
    def out_dtype(self) -> str:
        return "uint8"

    @property
    def fills_bytes(self) -> bool:
        """Whether no line has spare bits, so that all can be packed as one."""
        return (1, *shape_of(self.data))[-1] % 8 == 0
