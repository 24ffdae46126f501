"""Scaling that makes training independent of the data's units, and is gone from the export."""

import numpy as np
import torch
from torch import nn

from tvmseg.model.compression import Compressed

INPUT_SPREAD = 2.5
"""The standard deviation that a coefficient of average spread is given."""
ROWS_MEASURED = 20_000
NO_SPREAD = 1e-20


class Standardised(nn.Module):
    """Dense layers that see centred, scaled inputs and predict targets of unit scale."""

    def __init__(self, dense: nn.Sequential, data: Compressed, rows: np.ndarray) -> None:
        super().__init__()
        self.dense = dense
        inputs = torch.from_numpy(data.inputs[rows[:: 1 + len(rows) // ROWS_MEASURED]]).double()
        self.centre = inputs.mean(dim=0).float()
        spread = inputs.std(dim=0)
        average = spread.mean()
        # Halfway to equal spreads: fully equal ones would drown low frequencies in noise.
        scale = (spread.clamp(min=average / 1000) * average).sqrt() / INPUT_SPREAD
        self.input_scale = scale.where(scale > NO_SPREAD, 1.0).float()
        energies = np.vecdot(data.targets, data.targets)[rows]
        self.target_scale = float(np.sqrt(energies.mean(dtype=np.float64) / len(self.centre)))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.dense((inputs - self.centre) / self.input_scale) * self.target_scale

    @torch.no_grad()
    def fold(self) -> None:
        """Move the scaling into the weights, so that `dense` alone computes the same."""
        first, last = self.dense[0], self.dense[-1]
        assert isinstance(first, nn.Linear) and isinstance(last, nn.Linear)
        first.weight.div_(self.input_scale)
        first.bias.sub_((first.weight.double() @ self.centre.double()).float())
        last.weight.mul_(self.target_scale)
        last.bias.mul_(self.target_scale)
