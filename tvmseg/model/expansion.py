"""Compressed vectors back to cells, quickly enough to use inside training."""

import math

import numpy as np
import torch

from tvmseg.model.dct import dct_matrix, multiply_axes

CELLS_AT_ONCE = 2**22


class Expansion:
    """`Segmenter.expand` with only the rows of each DCT that the mask touches."""

    def __init__(self, shape: tuple[int, ...], frequencies: np.ndarray) -> None:
        axes = [np.unique(k, return_inverse=True) for k in np.unravel_index(frequencies, shape)]
        self._bases = [dct_matrix(n)[rows] for n, (rows, _) in zip(shape, axes, strict=True)]
        self._block = tuple(len(rows) for rows, _ in axes)
        positions = np.ravel_multi_index([place for _, place in axes], self._block)
        self._positions = torch.from_numpy(positions)
        self.batch_limit = max(1, CELLS_AT_ONCE // math.prod(shape))
        """How many vectors to expand at once, to bound memory."""

    def __call__(self, vectors: torch.Tensor) -> torch.Tensor:
        block = vectors.new_zeros(len(vectors), math.prod(self._block))
        block = block.index_copy(1, self._positions, vectors)
        return multiply_axes(block.reshape(-1, *self._block), self._bases)
