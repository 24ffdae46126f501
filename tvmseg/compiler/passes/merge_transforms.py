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

from tvmseg.compiler.ops import Select, Transform, permutes, positions, shape_of
from tvmseg.compiler.rewriting import Graph, rewrite_pass


def merge_transforms() -> tvm.transform.Pass:
    return rewrite_pass("MergeTransforms", _merge)


def can_merge(earlier: Transform, index: np.ndarray, transform: Transform) -> bool:
    """Whether Transform(Select(earlier, index)) is one transform."""
    return _joined(earlier, index, transform) is not None


def _merge(graph: Graph, call: relax.Call) -> relax.Expr | None:
    if transform := Transform.match(call):
        return _hoist_transform(graph, transform)
    if select := Select.match(call):
        return _hoist_permutation(graph, select)
    return None


def _hoist_transform(graph: Graph, transform: Transform) -> relax.Expr | None:
    select = graph.producer(transform.data, Select)
    source = select.data if select else transform.data
    index = select.index if select else positions(transform.shape)
    size = prod(shape_of(source))
    candidates = [Transform(data=source, shape=(size,), matrices=(None,))]
    if (earlier := graph.producer(source, Transform)) and not graph.is_shared(source):
        candidates.insert(0, earlier)
    for earlier in candidates:
        if joined := _joined(earlier, index, transform):
            return graph.select(graph.emit(joined[0]), joined[1])
    return None


def _joined(
    earlier: Transform, index: np.ndarray, transform: Transform
) -> tuple[Transform, np.ndarray] | None:
    """One transform that does both, and the index that lays its result out as the second's."""
    if not permutes(index, prod(earlier.out_shape)):
        return None
    index = index.reshape(transform.shape)
    for axis, matrix in transform.axes.items():
        found = _with_axis(earlier, index, axis)
        if found is None:
            return None
        earlier, place = found
        starts = np.unravel_index(index.take([0], axis), earlier.out_shape)
        matrices = (*earlier.matrices[:place], matrix, *earlier.matrices[place + 1 :])
        earlier = replace(earlier, matrices=matrices)
        along = np.arange(len(matrix)).reshape([-1 if a == axis else 1 for a in range(index.ndim)])
        coordinates = [along if a == place else start for a, start in enumerate(starts)]
        index = np.ravel_multi_index(coordinates, earlier.out_shape)
    return _without_unit_axes(earlier), index


def _with_axis(transform: Transform, index: np.ndarray, axis: int) -> tuple[Transform, int] | None:
    """`transform` viewed so that one of the axes that it leaves alone is the one that `index`
    walks from end to end along its own `axis`; and the number of that axis."""
    length, steps = index.shape[axis], np.diff(index, axis=axis)
    stride = int(steps.flat[0]) if length > 1 else 1
    if stride < 1 or (steps != stride).any() or (index.take(0, axis) // stride % length).any():
        return None
    view = _coarsest(transform)
    for place, matrix in reversed(list(enumerate(view.matrices))):
        inner, misfit = divmod(stride, prod(view.out_shape[place + 1 :]))
        if matrix is None and inner and not misfit and view.shape[place] % (inner * length) == 0:
            parts = view.shape[place] // (inner * length), length, inner
            shape = *view.shape[:place], *parts, *view.shape[place + 1 :]
            matrices = *view.matrices[:place], None, None, None, *view.matrices[place + 1 :]
            return replace(view, shape=shape, matrices=matrices), place + 1
    return None


def _coarsest(transform: Transform) -> Transform:
    """With exactly one axis that is left alone before, between and after the others."""
    shape, matrices = [1], list[np.ndarray | None]([None])
    for length, matrix in zip(transform.shape, transform.matrices, strict=True):
        if matrix is None:
            shape[-1] *= length
        else:
            shape += [length, 1]
            matrices += [matrix, None]
    return replace(transform, shape=tuple(shape), matrices=tuple(matrices))


def _hoist_permutation(graph: Graph, select: Select) -> relax.Expr | None:
    """Reordering the axes costs nothing where there is a `Select` anyway."""
    transform = graph.producer(select.data, Transform)
    if not transform or select.is_reshape or not select.is_permutation:
        return None
    is_free = graph.producer(transform.data, Select) or prod(transform.shape) < select.index.size
    if not is_free or graph.is_shared(select.data):
        return None
    cells = positions(transform.out_shape)
    for order in permutations(range(cells.ndim)) if cells.ndim <= 6 else ():
        if np.array_equal(cells.transpose(order).ravel(), select.index.ravel()):
            index = positions(transform.shape).transpose(order)
            permuted = Transform(
                data=graph.select(transform.data, index),
                shape=index.shape,
                matrices=tuple(transform.matrices[axis] for axis in order),
            )
            return graph.reshape(graph.emit(permuted), select.out_shape)
    return None


def _without_unit_axes(transform: Transform) -> Transform:
    pairs = zip(transform.shape, transform.matrices, strict=True)
    shape, matrices = zip(*((n, m) for n, m in pairs if n > 1 or m is not None), strict=True)
    return replace(transform, shape=shape, matrices=matrices)
