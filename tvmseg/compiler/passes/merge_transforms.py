"""Merge transforms along different axes, cancelling the transposes between them.

    Transform(Select(Transform(x)))  ->  Select(Transform(x, both matrices))
    Select(Transform(Select(x)))     ->  Transform(Select(x))      if the outer one permutes axes

Products along different axes commute with each other and with a change of the axes' order, so
only the order of rounding changes.
"""

from dataclasses import replace
from itertools import permutations
from math import prod

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.ops import Select, Shape, Transform, positions, shape_of
from tvmseg.compiler.rewriting import Graph, rewrite_pass

MAX_PERMUTED_RANK = 6


def merge_transforms() -> tvm.transform.Pass:
    return rewrite_pass("MergeTransforms", _merge)


def _merge(graph: Graph, call: relax.Call) -> relax.Expr | None:
    if transform := Transform.match(call):
        return _hoist_transform(graph, transform)
    if select := Select.match(call):
        return _hoist_permutation(graph, select)
    return None


def _hoist_transform(graph: Graph, transform: Transform) -> relax.Expr | None:
    select = graph.producer(transform.data, Select)
    if len(transform.axes) != 1 or (select and not select.is_permutation):
        return None
    ((axis, matrix),) = transform.axes.items()
    source = select.data if select else transform.data
    index = select.index.reshape(transform.shape) if select else positions(transform.shape)
    shape = shape_of(source)
    source_axis = _source_axis(index, axis, shape)
    if source_axis is None:
        return None

    earlier = graph.producer(source, Transform)
    if earlier is None or source_axis in earlier.axes:
        earlier = Transform(data=source, shape=shape, matrices=(None,) * len(shape))
    matrices = list(earlier.matrices)
    matrices[source_axis] = matrix
    merged = replace(earlier, matrices=tuple(matrices))

    starts = np.unravel_index(index.take([0], axis), shape)
    along = np.arange(len(matrix)).reshape([-1 if a == axis else 1 for a in range(index.ndim)])
    coordinates = [along if a == source_axis else start for a, start in enumerate(starts)]
    return graph.select(graph.emit(merged), np.ravel_multi_index(coordinates, merged.out_shape))


def _source_axis(index: np.ndarray, axis: int, shape: Shape) -> int | None:
    """The axis of `shape` that `index` walks from end to end along its own `axis`."""
    length = index.shape[axis]
    for candidate in reversed(range(len(shape))):
        stride = prod(shape[candidate + 1 :])
        if (
            shape[candidate] == length
            and (np.diff(index, axis=axis) == stride).all()
            and not (index.take(0, axis) // stride % length).any()
        ):
            return candidate
    return None


def _hoist_permutation(graph: Graph, select: Select) -> relax.Expr:
    if inner := graph.producer(select.data, Select):
        composed = graph.select(select.data, select.index)
        inner = graph.producer(composed, Select)
        return composed if inner is None else _hoist_permutation(graph, inner)
    transform = graph.producer(select.data, Transform)
    scatter = transform and graph.producer(transform.data, Select)
    if transform and scatter and len(transform.shape) <= MAX_PERMUTED_RANK:
        cells = positions(transform.out_shape)
        for order in permutations(range(cells.ndim)) if select.is_permutation else ():
            if np.array_equal(cells.transpose(order).ravel(), select.index.ravel()):
                index = scatter.index.reshape(transform.shape).transpose(order)
                permuted = Transform(
                    data=graph.select(scatter.data, index),
                    shape=index.shape,
                    matrices=tuple(transform.matrices[axis] for axis in order),
                )
                return graph.reshape(graph.emit(permuted), select.out_shape)
    return graph.select(select.data, select.index)
