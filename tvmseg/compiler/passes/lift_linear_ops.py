"""Rewrite data movement as `Select`, and products with a constant matrix as `Transform`.

    take(reshape(permute_dims(x)), const)  ->  Select(x, index)
    scatter(zeros, const, x)               ->  Select(x, index with ZERO)
    concat(x, const)                       ->  Select(x, index with ZERO) + const
    matmul(x, const), matmul(const, x)     ->  Transform(x, one matrix), or Select if it only picks

The index comes from running the movement on the elements' own positions, so it is exact however
the movement was spelled, and a chain of movements becomes one.
"""

from math import prod

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.affine import emit_affine
from tvmseg.compiler.functions import has_static_shape
from tvmseg.compiler.indexing import MOVEMENTS, SCATTERS, moved, moved_tensors
from tvmseg.compiler.ops import (
    ZERO,
    Select,
    Transform,
    array_of,
    dtype_of,
    operator_name,
    positions,
    shape_of,
)
from tvmseg.compiler.rewriting import Graph, rewrite_pass

REPEATING = "relax.broadcast_to", "relax.tile"
"""An operator that reads these fuses them for free."""


def lift_linear_ops() -> tvm.transform.Pass:
    return rewrite_pass("LiftLinearOps", _lift)


def _lift(graph: Graph, call: relax.Call) -> relax.Expr | None:
    name = operator_name(call)
    if name in MOVEMENTS:
        return _lift_movement(graph, call)
    if name == "relax.split":
        return _lift_split(graph, call)
    if name == "relax.matmul" and dtype_of(call) == "float32":
        return _lift_matmul(graph, call)
    return None


def _lift_movement(graph: Graph, call: relax.Call) -> relax.Expr | None:
    name, tensors = operator_name(call), moved_tensors(call)
    if not all(map(has_static_shape, tensors)):
        return None
    # Each operand as an index into its source, which several of them may share.
    views = {
        number: graph.producer(each, Select) or Select(data=each, index=positions(shape_of(each)))
        for number, each in enumerate(tensors)
        if array_of(each) is None
    }
    parts = []
    for source in dict.fromkeys(view.data for view in views.values()):
        arrays = [np.full(shape_of(each), ZERO, np.int32) for each in tensors]
        for number, view in views.items():
            arrays[number] = view.index if view.data.same_as(source) else arrays[number]
        # This also checks the indices of the calls that are then left alone.
        if (index := moved(call, arrays)) is None:
            return None
        parts.append((source, index))
    repeats = name in REPEATING and prod(shape_of(call)) > prod(shape_of(tensors[0]))
    joins = len(parts) > 1 and name not in SCATTERS
    if not parts or repeats or joins or dtype_of(call) != "float32":
        return None
    total = graph.select(*parts[0])
    for part in parts[1:]:
        total = graph.builder.emit(relax.op.add(total, graph.select(*part)))
    constants = [
        np.zeros(shape_of(each), np.float32) if (values := array_of(each)) is None else values
        for each in tensors
    ]
    fill = moved(call, constants) if len(views) < len(tensors) else None
    return total if fill is None else emit_affine(graph, total, 1.0, fill)


def _lift_split(graph: Graph, call: relax.Call) -> relax.Expr | None:
    data, axis = call.args[0], int(call.attrs.axis)
    if dtype_of(data) != "float32" or not isinstance(call.ty, relax.TupleType):
        return None
    ends = np.cumsum([int(part.shape[axis]) for part in call.ty.fields])
    if ends[-1] != shape_of(data)[axis] or not np.diff(ends, prepend=0).all():
        return None
    parts = np.split(positions(shape_of(data)), ends[:-1], axis)
    return relax.Tuple([graph.select(data, part) for part in parts])


def _lift_matmul(graph: Graph, call: relax.Call) -> relax.Expr | None:
    left, right = call.args
    for data, constant, axis in ((left, right, -1), (right, left, -2)):
        matrix, shape = array_of(constant), shape_of(data)
        # Pruning takes 0 × weight for 0, which holds for finite weights alone.
        if matrix is None or not np.isfinite(matrix).all():
            continue
        if matrix.ndim == 1:
            matrix = matrix[:, None] if axis == -1 else matrix[None]
        # A stack of one matrix, as from broadcasting it over the batch, is that matrix.
        stack = matrix.reshape(-1, *matrix.shape[-2:])
        matrix, axis = stack[0].T if axis == -1 else stack[0], max(axis, -len(shape))
        size = prod(shape) // shape[axis] * len(matrix)
        if size == prod(shape_of(call)) and (len(stack) == 1 or (stack == stack[0]).all()):
            return graph.reshape(_product(graph, data, axis % len(shape), matrix), shape_of(call))
    return None


def _product(graph: Graph, data: relax.Expr, axis: int, matrix: np.ndarray) -> relax.Expr:
    shape = shape_of(data)
    if np.count_nonzero(matrix, axis=1).max() > 1:
        matrices = tuple(matrix if a == axis else None for a in range(len(shape)))
        return graph.emit(Transform(data=data, shape=shape, matrices=matrices))
    picked = (matrix != 0).argmax(axis=1)
    factors = matrix[np.arange(len(matrix)), picked].reshape(-1, *[1] * (len(shape) - 1 - axis))
    index = np.where(factors == 0, ZERO, positions(shape).take(picked, axis))
    return emit_affine(graph, graph.select(data, index), np.where(factors == 0, 1, factors), 0.0)
