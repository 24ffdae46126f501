"""The orthonormal DCT as fixed matrices, which export as plain MatMul."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from scipy import fft
from torch import nn


def dct_matrix(length: int) -> torch.Tensor:
    """The DCT-II as [frequency, position], computed in float64 and rounded once."""
    return torch.from_numpy(fft.dct(np.eye(length), axis=0, norm="ortho").astype(np.float32))


def multiply_axes(tensor: torch.Tensor, matrices: Iterable[torch.Tensor]) -> torch.Tensor:
    """Multiply each axis after the batch by its own [before, after] matrix."""
    rotation = (0, *range(2, tensor.ndim), 1)
    for matrix in matrices:
        # Each axis in turn moves to the end, so after the last they are in order again.
        tensor = (tensor.permute(rotation) if tensor.ndim > 2 else tensor) @ matrix
    return tensor


class DCT(nn.Module):
    """`scipy.fft.dctn(norm="ortho")`, or its inverse, on a batch [N, *shape] of any rank."""

    def __init__(self, shape: Sequence[int], *, inverse: bool = False) -> None:
        super().__init__()
        for axis, length in enumerate(shape):
            matrix = dct_matrix(length) if inverse else dct_matrix(length).T
            self.register_buffer(f"axis{axis}", matrix.contiguous(), persistent=False)

    def forward(self, tensor: torch.Tensor) -> torch.Tensor:
        return multiply_axes(tensor, self.buffers())
