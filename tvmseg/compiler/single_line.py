"""A folded transform of a single line, such as a 1-D signal, as one dense layer a band.

A contraction keeps its vectors across lines, and there is only one. A dense layer keeps them across
its outputs, and is bound by reading its weights, of which folding leaves a third. The folds are
plain Relax, for the general rules.
"""

import numpy as np
from tvm import relax

from tvmseg.compiler.folding import Band, split_bands
from tvmseg.compiler.ops import Shape, Transform, positions, shape_of
from tvmseg.compiler.rewriting import Graph


def forward_line(graph: Graph, data: relax.Expr, basis: np.ndarray, sizes: Shape) -> relax.Expr:
    """[1, cells] to [1, frequencies]. `basis` is [frequencies, cells]."""
    *odd_bands, even_band = split_bands(sizes, basis.shape[1])
    products = []
    for band in odd_bands:
        near = _columns(data, 0, band.cells)
        far = relax.op.flip(_columns(data, band.last + 1 - band.cells, band.last + 1), 1)
        products.append(_layer(graph, relax.op.subtract(near, far), _part(basis, band)))
        data = graph.builder.emit(relax.op.add(near, far))
    even = _part(basis, even_band)
    if odd_bands and basis.shape[1] % 2:
        even[:, -1] /= 2  # The middle cell is added to itself.
    products.append(_layer(graph, data, even))
    return graph.builder.emit(relax.op.concat(products, 1)) if odd_bands else products[0]


def inverse_line(graph: Graph, data: relax.Expr, basis: np.ndarray, sizes: Shape) -> relax.Expr:
    """[1, frequencies] to [1, cells]."""

    def product(band: Band) -> relax.Expr:
        own = graph.select(data, positions(shape_of(data))[:, band.frequencies])
        return _layer(graph, own, _part(basis, band).T)

    *odd_bands, even_band = split_bands(sizes, basis.shape[1])
    even = product(even_band)
    for band in reversed(odd_bands):
        odd = product(band)
        far = _columns(relax.op.subtract(even, odd), 0, band.last + 1 - band.cells)
        even = graph.builder.emit(
            relax.op.concat([relax.op.add(even, odd), relax.op.flip(far, 1)], 1)
        )
    return even


def _part(basis: np.ndarray, band: Band) -> np.ndarray:
    return basis[band.frequencies, : band.cells]


def _columns(tensor: relax.Expr, start: int, stop: int) -> relax.Expr:
    return relax.op.strided_slice(tensor, [1], [start], [stop])


def _layer(graph: Graph, data: relax.Expr, matrix: np.ndarray) -> relax.Expr:
    data = data if isinstance(data, relax.Var) else graph.builder.emit(data)
    return graph.emit(Transform(data=data, shape=shape_of(data), matrices=(None, matrix)))
