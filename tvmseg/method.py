"""The frequency-domain method as plain arrays, however its graph was spelled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Spectrum:
    """A separable transform, cut down to the frequencies that a mask touches."""

    bases: tuple[np.ndarray, ...]
    """For each axis, float32 [touched frequencies, axis length]."""
    positions: np.ndarray
    """For each coefficient, its flat index in the block of touched frequencies."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(basis.shape[1] for basis in self.bases)

    @property
    def touched(self) -> tuple[int, ...]:
        return tuple(basis.shape[0] for basis in self.bases)

    def coefficients(self, tensor: np.ndarray) -> np.ndarray:
        return _multiply_axes(tensor.reshape(self.shape), self.bases).take(self.positions)

    def transposed(self, coefficients: np.ndarray) -> np.ndarray:
        """The transpose of `coefficients`, which carries a gradient back to the tensor."""
        block = np.zeros(self.touched, coefficients.dtype)
        np.add.at(block.reshape(-1), self.positions, coefficients)
        return _multiply_axes(block, tuple(basis.T for basis in self.bases))

    def reconstruct(self, tensor: np.ndarray) -> np.ndarray:
        """What is left of `tensor` once only the kept coefficients are."""
        block = _multiply_axes(tensor.reshape(self.shape), self.bases)
        kept = np.zeros_like(block)
        kept.flat[self.positions] = block.flat[self.positions]
        return _multiply_axes(kept, self._inverses).reshape(tensor.shape)

    @cached_property
    def _inverses(self) -> tuple[np.ndarray, ...]:
        return tuple(map(np.linalg.pinv, self.bases))


def _multiply_axes(tensor: np.ndarray, matrices: tuple[np.ndarray, ...]) -> np.ndarray:
    for matrix in matrices:
        tensor = np.tensordot(tensor, matrix, axes=(0, 1))
    return tensor


@dataclass(frozen=True)
class Layer:
    weight: np.ndarray
    """float32 [inputs, outputs]."""
    bias: np.ndarray
    relu: bool


@dataclass(frozen=True)
class Method:
    """mask = expand(layers(compress(x))) > threshold, on a tensor without its unit axes."""

    forward: Spectrum
    layers: tuple[Layer, ...]
    inverse: Spectrum
    threshold: float
