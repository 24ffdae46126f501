"""Small questions about a Relax function."""

from collections.abc import Iterator

import tvm
from tvm import relax


def bindings(function: relax.Function) -> Iterator[relax.VarBinding]:
    for block in function.body.blocks:
        yield from block.bindings


def has_static_shape(tensor: relax.Expr) -> bool:
    return isinstance(tensor.ty.shape, relax.ShapeExpr) and all(
        isinstance(length, tvm.tirx.IntImm) and length.value > 0 for length in tensor.ty.shape
    )


def is_static(call: relax.Expr) -> bool:
    """Whether it is a call whose tensors all have fixed sizes."""
    if not isinstance(call, relax.Call):
        return False
    return all(
        has_static_shape(e) for e in (call, *call.args) if isinstance(e.ty, relax.TensorType)
    )
