"""Sort each axis's frequencies into bands by their mirror symmetry (see `folding.py`).

    Transform(x, 24×256)  ->  Select(Transform(x, 24×256, bands of 12, 6, 3 and 3))

The symmetry is measured in the constant, to within the rounding of a float32, so a basis that
lacks it is left alone. The mask beside the transform absorbs the new order for free.
"""

from dataclasses import replace
from math import prod

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.folding import MOST_ROUNDING, rounding_of
from tvmseg.compiler.ops import Select, Transform, positions
from tvmseg.compiler.rewriting import Graph, rewrite_pass

# A fourth level would save 1% of the multiplies and need 16 live vectors.
MAX_LEVELS = 3
SMALL_LAYER = 4096
"""Below this many multiplies, the folds would cost a dense layer more than they save."""

Bands = dict[int, list[np.ndarray]]


def fold_symmetry() -> tvm.transform.Pass:
    return rewrite_pass("FoldSymmetry", _fold)


def _fold(graph: Graph, call: relax.Call) -> relax.Expr | None:
    transform = Transform.match(call)
    if transform is None or (transform.is_dense and transform.multiplies < SMALL_LAYER):
        return None
    directions = _directions(graph, transform)
    for inverse in directions:
        bases = {axis: m.T if inverse else m for axis, m in transform.axes.items()}
        bands = {axis: _bands(basis) for axis, basis in bases.items()}
        if any(len(rows) > 1 for rows in bands.values()):
            return _in_bands(graph, replace(transform, inverse=inverse), bands)
    return graph.emit(replace(transform, inverse=directions[0]))


def _directions(graph: Graph, transform: Transform) -> list[bool]:
    """Whether it may be an inverse, the likelier answer first. Frequencies are the shorter side."""
    inputs, outputs = prod(transform.shape), prod(transform.out_shape)
    if inputs != outputs:
        return [outputs > inputs]
    selects = map(Select.match, graph.readers())
    is_gathered = any(select and not select.is_reshape for select in selects)
    inverse = len(transform.axes) > 1 and not is_gathered
    return [inverse, not inverse]


def _in_bands(graph: Graph, transform: Transform, bands: Bands) -> relax.Expr:
    shape = transform.shape if transform.inverse else transform.out_shape
    orders = [np.concatenate(bands.get(axis, [np.arange(n)])) for axis, n in enumerate(shape)]
    sorted_transform = replace(
        transform,
        matrices=tuple(
            None if matrix is None else matrix.take(order, axis=int(transform.inverse))
            for matrix, order in zip(transform.matrices, orders, strict=True)
        ),
        bands=tuple(tuple(map(len, bands.get(axis, ()))) for axis in range(len(shape))),
    )
    if transform.inverse:
        spectrum = graph.select(transform.data, positions(shape)[np.ix_(*orders)])
        return graph.emit(replace(sorted_transform, data=spectrum))
    return graph.scatter(graph.emit(sorted_transform), np.ix_(*orders), shape)


def _bands(basis: np.ndarray) -> list[np.ndarray]:
    """The rows that are odd at each level, then those that are even at all of them."""
    first = np.abs(basis[0])
    if np.abs(first - first[::-1]).max() > MOST_ROUNDING * first.max():
        return [np.arange(len(basis))]  # The quick way out, for a large dense layer.
    tolerance = rounding_of(basis)
    bands: list[np.ndarray] = []
    rest, cells = np.arange(len(basis)), basis.shape[1]
    for _ in range(int(np.clip(np.log2(cells & -cells), 1, MAX_LEVELS))):
        rows = basis[rest, :cells]
        even = (np.abs(rows - rows[:, ::-1]) <= tolerance[rest]).all(axis=1)
        odd = (np.abs(rows + rows[:, ::-1]) <= tolerance[rest]).all(axis=1)
        if not (even | odd).all() or even.all() or not even.any():
            break
        bands.append(rest[~even])
        rest, cells = rest[even], cells // 2
    return [*bands, rest]
