"""Drop what no result demands, and what is known to be zero.

    Select(Transform(x, 256×256, 256×256))  ->  Select(Transform(x, 24×256, 37×256))
    Transform(Select(x), 256×256, 256×256)  ->  Transform(Select(x), 256×24, 256×37)
    Select(log(abs(x) + weights))           ->  log(abs(Select(x)) + Select(weights))
    Select(x, with ZERO) * weights          ->  Select(x * Select(weights), with ZERO)

A row that nothing demands cannot reach the output, and a column that meets only known zeros adds
nothing. The set of touched frequencies is kept, not its bounding box. Each result is scattered
back into its old shape, and the `Select` after it cancels that.
"""

from math import prod

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.elementwise import operands_of, vanishes
from tvmseg.compiler.indexing import joined_by, unjoined
from tvmseg.compiler.ops import Select, Transform, array_of, positions, shape_of
from tvmseg.compiler.rewriting import Graph, rewrite_pass

FEW = 1 / 8
"""Gathering an element costs about as much as a whole vector of them does in place."""


def prune() -> tvm.transform.Pass:
    return rewrite_pass("Prune", _prune)


def _prune(graph: Graph, call: relax.Call) -> relax.Expr | None:
    if transform := Transform.match(call):
        return _prune_transform(graph, transform)
    if tensors := joined_by(call):
        return _prune_join(graph, call, tensors)
    return _prune_elementwise(graph, call) if operands_of(call) else None


def _prune_transform(graph: Graph, transform: Transform) -> relax.Expr | None:
    may_count = ~graph.known_zeros(transform.data).reshape(transform.shape)
    demanded = graph.demanded().reshape(transform.out_shape)
    inputs, outputs, matrices = [], [], []
    for axis, matrix in enumerate(transform.matrices):
        columns, rows = (_touched(elements, axis) for elements in (may_count, demanded))
        if matrix is None:
            columns = rows = np.intersect1d(columns, rows)
        inputs.append(columns)
        outputs.append(rows)
        matrices.append(None if matrix is None else matrix[np.ix_(rows, columns)])
    shape, out_shape = tuple(map(len, inputs)), tuple(map(len, outputs))
    if (shape, out_shape) == (transform.shape, transform.out_shape) or 0 in shape + out_shape:
        return None
    data = graph.select(transform.data, positions(transform.shape)[np.ix_(*inputs)])
    pruned = Transform(
        data=data, shape=shape, matrices=tuple(matrices), inverse=prod(out_shape) > prod(shape)
    )
    return graph.scatter(graph.emit(pruned), np.ix_(*outputs), transform.out_shape)


def _touched(elements: np.ndarray, axis: int) -> np.ndarray:
    return np.flatnonzero(elements.any(axis=tuple(a for a in range(elements.ndim) if a != axis)))


def _prune_join(graph: Graph, call: relax.Call, tensors: list[relax.Expr]) -> relax.Expr | None:
    """Concatenate only the live elements of each tensor."""
    axis, shape = int(call.attrs.axis), shape_of(call)
    live = graph.demanded() & ~np.concatenate(list(map(graph.known_zeros, tensors)), axis)
    if not 0 < live.mean() <= FEW:
        return None
    parts, places = [], []
    for tensor, block in zip(tensors, unjoined(call, positions(shape)), strict=True):
        if (index := np.flatnonzero(live.ravel()[block])).size:
            parts.append(graph.select(tensor, index))
            places.append(block.ravel()[index])
    joined = graph.builder.emit(relax.op.concat(parts))
    return graph.scatter(joined, np.unravel_index(np.concatenate(places), shape), shape)


def _prune_elementwise(graph: Graph, call: relax.Call) -> relax.Expr | None:
    operands, shape = operands_of(call), shape_of(call)
    live = graph.demanded() & ~vanishes(call, [graph.known_zeros(each) for each in operands])
    if live.all() or not live.any():
        return None
    selects = (graph.producer(each, Select) for each in operands)
    if live.mean() > FEW and not any(select and not select.is_reshape for select in selects):
        return None
    places = np.flatnonzero(live)

    def gathered(arg: relax.Expr) -> relax.Expr:
        if not isinstance(arg.ty, relax.TensorType):
            return arg
        index = np.broadcast_to(positions(shape_of(arg)), shape).ravel()[places]
        if (values := array_of(arg)) is not None:
            return relax.const(values.ravel()[index if values.size > 1 else 0], "float32")
        return graph.select(arg, index)

    result = graph.builder.emit(relax.Call(call.op, list(map(gathered, call.args)), call.attrs))
    return graph.scatter(result, np.unravel_index(places, shape), shape)
