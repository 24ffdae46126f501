"""The method as a scientist would write it: SciPy's fast DCT, or BLAS on the touched rows."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import fft

from tvmseg.errors import TvmsegError
from tvmseg.method import Method, Spectrum
from tvmseg.reports.peers.memory import aligned_copy, aligned_zeros
from tvmseg.reports.peers.products import plan_products

Call = Callable[[np.ndarray], np.ndarray]

# Covers a DCT matrix whose angles were computed in float32.
_BASIS_TOLERANCE = 1e-4


def load_plain(method: Method, output_shape: tuple[int, ...]) -> Call:
    shape = method.forward.shape
    return _segmenter(
        method,
        output_shape,
        forward=lambda x: fft.dctn(x.reshape(shape), norm="ortho", workers=1),
        kept=_positions_in_full_dct(method.forward),
        spectrum_shape=method.inverse.shape,
        filled=_positions_in_full_dct(method.inverse),
        inverse=lambda spectrum: fft.idctn(spectrum, norm="ortho", workers=1),
    )


def load_hand_pruned(method: Method, output_shape: tuple[int, ...]) -> Call:
    return _segmenter(
        method,
        output_shape,
        forward=_blas_transform(method.forward.bases),
        kept=method.forward.positions,
        spectrum_shape=method.inverse.touched,
        filled=method.inverse.positions,
        inverse=_blas_transform([basis.T for basis in method.inverse.bases]),
    )


def _segmenter(
    method: Method,
    output_shape: tuple[int, ...],
    *,
    forward: Call,
    kept: np.ndarray,
    spectrum_shape: tuple[int, ...],
    filled: np.ndarray,
    inverse: Call,
) -> Call:
    """Join two transforms by the dense layers. `kept` and `filled` index their flat spectra."""
    layers = [
        (layer, aligned_copy(layer.weight), aligned_zeros(layer.bias.shape))
        for layer in method.layers
    ]
    # Every call fills the same cells, so the zeros are written once.
    spectrum = aligned_zeros(spectrum_shape)
    cells = spectrum.reshape(-1)
    mask = aligned_zeros(output_shape, bool)
    zero, threshold = np.float32(0), np.float32(method.threshold)

    def call(x: np.ndarray) -> np.ndarray:
        vector = forward(x).take(kept)
        for layer, weight, output in layers:
            vector = vector.dot(weight, out=output)
            vector += layer.bias
            if layer.relu:
                np.maximum(vector, zero, out=vector)
        cells[filled] = vector
        return np.greater(inverse(spectrum).reshape(output_shape), threshold, out=mask)

    return call


def _blas_transform(matrices: Sequence[np.ndarray]) -> Call:
    steps = [(product, aligned_zeros(product.result_shape)) for product in plan_products(matrices)]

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
