"""The paper's network."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from tvmseg.errors import TvmsegError
from tvmseg.model.dct import DCT
from tvmseg.model.limits import check_network, check_spectrum


class Segmenter(nn.Module):
    """DCT, keep c frequencies, dense layers, scatter into zeros, inverse DCT, threshold.

    `frequencies` are the kept flat indices into the spectrum. Inputs are [N, *shape].
    """

    frequencies: torch.Tensor
    threshold: torch.Tensor

    def __init__(
        self, shape: Sequence[int], frequencies: ArrayLike, layers: int = 2, threshold: float = 0.5
    ) -> None:
        super().__init__()
        self.shape = tuple(int(length) for length in shape)
        self.cells = math.prod(self.shape)
        kept = np.asarray(frequencies)
        c = kept.size
        check_network(c, layers)
        check_spectrum(self.shape, c)
        is_list = kept.ndim == 1 and kept.dtype.kind in "iu" and len(np.unique(kept)) == c
        if not is_list or kept.min() < 0 or kept.max() >= self.cells:
            raise TvmsegError(
                f"the frequencies are not flat indices into shape {self.shape}; "
                f"give distinct whole numbers from 0 to {self.cells - 1}"
            )
        self.register_buffer("frequencies", torch.from_numpy(kept.astype(np.int64)))
        self.register_buffer("threshold", torch.tensor(threshold, dtype=torch.float32))
        self.dct = DCT(self.shape)
        self.dense = nn.Sequential(nn.Linear(c, c))
        for _ in range(layers - 1):
            self.dense.extend([nn.ReLU(), nn.Linear(c, c)])
        self.inverse_dct = DCT(self.shape, inverse=True)

    def compress(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.dct(tensor).reshape(-1, self.cells).index_select(1, self.frequencies)

    def expand(self, vectors: torch.Tensor) -> torch.Tensor:
        # A constant batch size while tracing keeps shape arithmetic out of the exported graph.
        batch = int(vectors.shape[0])
        zeros = torch.zeros(batch, self.cells, dtype=vectors.dtype, device=vectors.device)
        spectrum = zeros.scatter(1, torch.stack([self.frequencies] * batch), vectors)
        return self.inverse_dct(spectrum.reshape(-1, *self.shape))

    def scores(self, tensor: torch.Tensor) -> torch.Tensor:
        """The tensor before the threshold."""
        return self.expand(self.dense(self.compress(tensor)))

    def forward(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.scores(tensor) > self.threshold
