"""The mean squared error of compressed vectors, over the cells that are labelled."""

import numpy as np
import torch
from torch.utils.checkpoint import checkpoint

from tvmseg.model.compression import Compressed
from tvmseg.model.expansion import Expansion


class Loss:
    """A fully labelled sample has the paper's loss: the error of its c coefficients.

    The DCT is orthonormal, so that is also the error summed over all cells, less a constant.
    A partly labelled sample takes the same sum over its labelled cells alone.
    """

    def __init__(self, data: Compressed) -> None:
        self._data = data
        self._targets = torch.from_numpy(data.targets)
        self._expand = Expansion(data.shape, data.frequencies)
        self._partial = torch.zeros(len(data.targets), dtype=torch.bool)
        self._partial[list(data.labelled_bits)] = True

    def __call__(self, predicted: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        partial = self._partial[rows]
        if not partial.any():
            return torch.nn.functional.mse_loss(predicted, self._targets[rows])
        total = (predicted[~partial] - self._targets[rows[~partial]]).square().sum()
        groups = partial.nonzero().flatten().split(self._expand.batch_limit)
        for group in groups:
            arguments = predicted[group], rows[group]
            if len(groups) == 1:
                total = total + self._cell_error(*arguments)
            else:  # Recomputing each group for its gradient keeps only one in memory.
                total = total + checkpoint(self._cell_error, *arguments, use_reentrant=False)
        return total / predicted.numel()

    def _cell_error(self, predicted: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        truth, labelled = (
            torch.from_numpy(flags.astype(np.float32)) for flags in self._data.cells(rows.tolist())
        )
        return ((self._expand(predicted) - truth) * labelled).square().sum()
