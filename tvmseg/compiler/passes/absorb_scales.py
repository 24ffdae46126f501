"""Move constant factors into the matrices, and constant terms to where they cost least.

    Transform((x - mean) / spread, D)  ->  Transform(x, D / spread) - Transform(mean / spread, D)
    (Transform(x, W) + b) * s          ->  Transform(x, W * s) + b * s

A linear map distributes over a sum, and a factor that is a product of one vector for each axis
is a scaling of that axis's matrix. So centring ends up in the first layer's bias.
"""

from dataclasses import replace
from functools import partial, reduce
from math import prod

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.affine import Affine, emit_affine, uniform
from tvmseg.compiler.elementwise import operands_of
from tvmseg.compiler.ops import ZERO, Transform, permutes
from tvmseg.compiler.passes.merge_transforms import can_merge
from tvmseg.compiler.rewriting import Graph, rewrite_pass
from tvmseg.target import Precision

LARGEST_SHIFT: dict[Precision, float] = {"f32": 16, "f16": 4, "int8": 4}
"""In spreads. Multiplied uncentred, values lose this factor in precision."""
WIDEST_FIXED_POINT_RANGE = 4
"""Of the factors in a contraction, whose input and matrix have one scale each."""
ROUNDING = 4 * np.finfo(np.float32).eps
SAFE_SIZES = 1e-12, 1e12
"""Beyond these, a scaled matrix might overflow or vanish where the two steps did not."""


def absorb_scales(precision: Precision) -> tvm.transform.Pass:
    return rewrite_pass("AbsorbScales", partial(_absorb, precision))


def _absorb(precision: Precision, graph: Graph, call: relax.Call) -> relax.Expr | None:
    if transform := Transform.match(call):
        return _into_next(graph, transform, precision)
    return _into_last(graph, Affine.of(graph, call), precision) if operands_of(call) else None


def _into_next(graph: Graph, transform: Transform, precision: Precision) -> relax.Expr | None:
    affine = Affine.of(graph, transform.data)
    if not affine.steps:
        return None
    index, scale, shift = (
        affine.full(values).reshape(transform.shape)
        for values in (affine.index, affine.scale, affine.shift)
    )
    factors = _factors(scale, transform, precision)
    if factors is None or (shift.any() and _is_well_placed(graph, affine, transform)):
        return None
    data = graph.select(affine.source, index)
    if shift.any() and not _keeps_precision(graph, affine, transform, precision):
        data, shift = emit_affine(graph, data, 1.0, shift / scale), np.zeros(())
    matrices = list(transform.matrices)
    for axis, matrix in transform.axes.items():
        matrices[axis] = (matrix * factors.pop(axis).ravel()).astype(np.float32)
    result = graph.emit(replace(transform, data=data, matrices=tuple(matrices)))
    rest = reduce(np.multiply, factors.values(), np.ones(()))
    return emit_affine(graph, result, rest, transform.apply(shift) if shift.any() else 0.0)


def _is_well_placed(graph: Graph, affine: Affine, transform: Transform) -> bool:
    """Whether the shift can stay on the short side of a scatter, or is a layer's bias."""
    if (holes := affine.index == ZERO).any():
        return not affine.full(affine.shift)[holes].any()
    earlier = graph.producer(affine.source, Transform)
    return bool(earlier and earlier.is_dense and not can_merge(earlier, affine.index, transform))


def _keeps_precision(
    graph: Graph, affine: Affine, transform: Transform, precision: Precision
) -> bool:
    """Whether the transform may multiply the uncentred values."""
    # What a transform made is rounded uncentred already, but 8-bit weights would add to that.
    earlier = graph.producer(affine.source, Transform)
    if earlier and (precision == "f32" or can_merge(earlier, affine.index, transform)):
        return True
    if affine.index.min() == ZERO:
        return True  # Known values beside a scatter cancel nothing.
    # Only a factor says what the values' spread is: the one that it brings to about 1.
    is_normalised = uniform(np.abs(affine.scale)) != 1
    return is_normalised and np.abs(affine.shift).max() <= LARGEST_SHIFT[precision]


def _into_last(graph: Graph, affine: Affine, precision: Precision) -> relax.Expr | None:
    transform = graph.producer(affine.source, Transform)
    if not affine.steps or affine.is_shared or not transform:
        return None
    if not permutes(affine.index, prod(transform.out_shape)):
        return None
    scale = np.empty(transform.out_shape)
    scale.flat[affine.index.ravel()] = affine.full(affine.scale).ravel()
    factors = _factors(scale, transform, precision)
    if factors is None:
        return None
    matrices = list(transform.matrices)
    for axis, matrix in transform.axes.items():
        matrices[axis] = (matrix * factors.pop(axis).reshape(-1, 1)).astype(np.float32)
    if any(uniform(factor) != 1 for factor in factors.values()):
        return None
    scaled = graph.emit(replace(transform, matrices=tuple(matrices)))
    return emit_affine(graph, graph.select(scaled, affine.index), 1.0, affine.shift)


def _factors(
    scale: np.ndarray, transform: Transform, precision: Precision
) -> dict[int, np.ndarray] | None:
    """One vector along each axis, whose product is `scale`. The first matrix's has its size."""
    first, sizes = min(transform.axes), np.abs(scale)
    is_layer = transform.is_dense and scale.size == scale.shape[first]
    widest = WIDEST_FIXED_POINT_RANGE if precision == "int8" and not is_layer else SAFE_SIZES[1]
    # A zero is a mask, which is `Prune`'s to find.
    if not sizes.max() < widest * sizes.min():
        return None
    pivot = np.unravel_index(sizes.argmax(), scale.shape)
    size = scale[pivot]
    if not SAFE_SIZES[0] < abs(size) < SAFE_SIZES[1]:
        return None
    factors = {}
    for axis in range(scale.ndim):
        line = tuple(slice(None) if a == axis else slice(p, p + 1) for a, p in enumerate(pivot))
        factors[axis] = scale[line] / (1 if axis == first else size)
    product = reduce(np.multiply, factors.values())
    return factors if np.allclose(product, scale, rtol=ROUNDING, atol=0) else None
