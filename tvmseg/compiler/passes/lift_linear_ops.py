"""Rewrite data movement as `Select`, and products with a constant matrix as `Transform`.

    take(reshape(permute_dims(x)), const)  ->  Select(x, index)
    scatter(zeros, const, x)               ->  Select(x, index with ZERO)
    matmul(x, const), matmul(const, x)     ->  Transform(x, one matrix)

The index comes from running the movement on the elements' own positions, so it is exact however
the movement was spelled, and a chain of movements becomes one.
"""

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.indexing import GATHERS, SCATTERS, gathered, scattered_to
from tvmseg.compiler.ops import (
    ZERO,
    Transform,
    array_of,
    dtype_of,
    operator_name,
    positions,
    shape_of,
)
from tvmseg.compiler.rewriting import Graph, rewrite_pass


def lift_linear_ops() -> tvm.transform.Pass:
    return rewrite_pass("LiftLinearOps", _lift)


def _lift(graph: Graph, call: relax.Call) -> relax.Expr | None:
    name = operator_name(call)
    if name in GATHERS:
        index = gathered(call, positions(shape_of(call.args[0])))
        is_float = dtype_of(call) == "float32"
        return graph.select(call.args[0], index) if is_float and index is not None else None
    if name in SCATTERS:
        return _lift_scatter(graph, call)
    if name == "relax.matmul" and dtype_of(call) == "float32":
        return _lift_matmul(graph, *call.args)
    return None


def _lift_matmul(graph: Graph, left: relax.Expr, right: relax.Expr) -> relax.Expr | None:
    for data, constant, axis in ((left, right, -1), (right, left, -2)):
        matrix, shape = array_of(constant), shape_of(data)
        # Pruning takes 0 × weight for 0, which holds for finite weights alone.
        if (
            matrix is None
            or matrix.ndim != 2
            or len(shape) < -axis
            or not np.isfinite(matrix).all()
        ):
            continue
        matrices: list[np.ndarray | None] = [None] * len(shape)
        matrices[axis] = matrix.T if axis == -1 else matrix
        return graph.emit(Transform(data=data, shape=shape, matrices=tuple(matrices)))
    return None


def _lift_scatter(graph: Graph, call: relax.Call) -> relax.Expr | None:
    base, _, updates = call.args
    places = scattered_to(call, positions(shape_of(base)))
    if places is None or dtype_of(call) != "float32" or not _is_zero(graph, base):
        return None
    if places.shape != shape_of(updates):
        return None
    distinct = len(np.unique(places)) == places.size
    # Adding to zeros is a plain scatter too, unless a place is added to twice.
    if call.attrs.reduction != "update" and not (call.attrs.reduction == "add" and distinct):
        return None
    index = np.full(shape_of(base), ZERO, dtype=np.int32)
    index.flat[places.ravel()] = positions(shape_of(updates)).ravel()
    return graph.select(updates, index)


def _is_zero(graph: Graph, tensor: relax.Expr) -> bool:
    definition = graph.definition(tensor)
    name = operator_name(definition)
    if name in ("relax.broadcast_to", "relax.full"):
        return _is_zero(graph, definition.args[0 if name == "relax.broadcast_to" else 1])
    values = array_of(definition)
    return name in ("relax.zeros", "relax.zeros_like") or (values is not None and not values.any())
