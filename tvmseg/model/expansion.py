"""Between compressed vectors and cells, quickly enough to use inside training."""

import math

import numpy as np
import torch

from tvmseg.model.dct import dct_matrix
from tvmseg.model.lattice import Lattices


class Expansion:
    """`Segmenter.expand` on one lattice, with only the rows of each DCT that the mask touches."""

    def __init__(self, lattices: Lattices, frequencies: np.ndarray) -> None:
        shape, self._lattices = lattices.shape, lattices
        axes = [np.unique(k, return_inverse=True) for k in np.unravel_index(frequencies, shape)]
        self._bases = [dct_matrix(n)[rows] for n, (rows, _) in zip(shape, axes, strict=True)]
        self._block = tuple(len(rows) for rows, _ in axes)
        positions = np.ravel_multi_index([place for _, place in axes], self._block)
        self._positions = torch.from_numpy(positions)

    def __call__(self, vectors: torch.Tensor, lattice: int) -> torch.Tensor:
        """[N, c] to [N, a lattice's cells]."""
        block = vectors.new_zeros(len(vectors), math.prod(self._block))
        block[:, self._positions] = vectors
        return _multiply(block, [basis.T for basis in self._on(lattice)])

    def transposed(self, cells: torch.Tensor, lattice: int) -> torch.Tensor:
        """Summed over all lattices, this is the forward transform."""
        return _multiply(cells, self._on(lattice)).index_select(1, self._positions)

    def _on(self, lattice: int) -> list[torch.Tensor]:
        places = self._lattices.positions(lattice)
        return [basis[:, at] for basis, at in zip(self._bases, places, strict=True)]


def _multiply(flat: torch.Tensor, matrices: list[torch.Tensor]) -> torch.Tensor:
    """Each axis by its own [after, before] matrix, with no axis moved in memory."""
    count, (*leading, last) = len(flat), matrices
    flat, inner = flat.reshape(-1, last.shape[1]) @ last.T, len(last)
    for matrix in reversed(leading):
        flat = matrix @ flat.reshape(-1, matrix.shape[1], inner)
        inner *= len(matrix)
    return flat.reshape(count, -1)
