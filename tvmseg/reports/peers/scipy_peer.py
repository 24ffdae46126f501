"""The method as a scientist would write it: SciPy's fast DCT, or BLAS on the touched rows."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from scipy import fft

from tvmseg.errors import TvmsegError
from tvmseg.method import Method, Spectrum
from tvmseg.reports.peers.memory import aligned_copy, aligned_zeros
from tvmseg.reports.peers.products import plan_products

Call = Callable[[np.ndarray], np.ndarray]

# Covers a DCT matrix whose angles were computed in float32.
_BASIS_TOLERANCE = 1e-4


def load_plain(method: Method, output_shape: tuple[int, ...], threads: int = 1) -> Call:
    shape, layers = method.forward.shape, _layers(method, ())
    kept, filled = map(_positions_in_full_dct, (method.forward, method.inverse))
    # Every call fills the same cells, so the zeros are written once.
    spectrum = aligned_zeros(method.inverse.shape)
    cells, mask = spectrum.reshape(-1), aligned_zeros(output_shape, bool)
    threshold = np.float32(method.threshold)

    def call(x: np.ndarray) -> np.ndarray:
        cells[filled] = layers(fft.dctn(x.reshape(shape), norm="ortho", workers=threads).take(kept))
        scores = fft.idctn(spectrum, norm="ortho", workers=threads)
        return np.greater(scores.reshape(output_shape), threshold, out=mask)

    return call


def load_hand_pruned(method: Method, output_shape: tuple[int, ...], piece: int = 1) -> Call:
    """A batch's scores are made and compared `piece` samples at a time."""
    mask = aligned_zeros(output_shape, bool)
    batch = mask.size // math.prod(method.inverse.shape)
    rows = (batch,) if batch > 1 else ()
    forward, layers = _blas_transform(method.forward.bases, batch), _layers(method, rows)
    # One flat index is faster than an index along an axis.
    kept, filled = (
        np.add.outer(np.arange(batch).reshape(rows) * math.prod(each.touched), each.positions)
        for each in (method.forward, method.inverse)
    )
    spectra = aligned_zeros((batch, math.prod(method.inverse.touched)))
    cells, threshold = spectra.reshape(-1), np.float32(method.threshold)
    # Pieces of one size share their buffers.
    inverse_of = cache(partial(_blas_transform, [basis.T for basis in method.inverse.bases]))
    parts = [slice(start, start + piece) for start in range(0, batch, piece)]
    pieces = [
        (inverse_of(len(spectra[part])), spectra[part], mask.reshape(batch, -1)[part])
        for part in parts
    ]

    def call(x: np.ndarray) -> np.ndarray:
        cells[filled] = layers(forward(x).take(kept))
        for inverse, spectrum, output in pieces:
            np.greater(inverse(spectrum).reshape(output.shape), threshold, out=output)
        return mask

    return call


def _layers(method: Method, rows: tuple[int, ...]) -> Call:
    steps = [
        (layer, aligned_copy(layer.weight), aligned_zeros(rows + layer.bias.shape))
        for layer in method.layers
    ]
    zero = np.float32(0)

    def apply(x: np.ndarray) -> np.ndarray:
        for layer, weight, output in steps:
            x = x.dot(weight, out=output)
            x += layer.bias
            if layer.relu:
                np.maximum(x, zero, out=x)
        return x

    return apply


def _blas_transform(matrices: Sequence[np.ndarray], samples: int) -> Call:
    steps = [(each, aligned_zeros(each.result_shape)) for each in plan_products(matrices, samples)]

    def transform(x: np.ndarray) -> np.ndarray:
        for product, output in steps:
            x = np.matmul(*product.operands(x.reshape(product.operand_shape)), out=output)
        return x

    return transform


def _positions_in_full_dct(spectrum: Spectrum) -> np.ndarray:
    in_block = np.unravel_index(spectrum.positions, spectrum.touched)
    in_full = [_frequencies(b)[rows] for b, rows in zip(spectrum.bases, in_block, strict=True)]
    return np.ravel_multi_index(in_full, spectrum.shape)


def _frequencies(basis: np.ndarray) -> np.ndarray:
    """Which row of the orthonormal DCT each row is: such a row's own DCT is a single 1."""
    spikes = fft.dct(basis.astype(np.float64), norm="ortho")
    frequencies = spikes.argmax(axis=1)
    spikes[np.arange(len(basis)), frequencies] -= 1
    if np.abs(spikes).max() > _BASIS_TOLERANCE:
        raise TvmsegError("the model's transform is not the orthonormal DCT")
    return frequencies
