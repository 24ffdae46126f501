"""Scaling that makes training independent of the data's units, and is gone from the export."""

import math

import numpy as np
import torch
from torch import nn

from tvmseg.model.compressed import Compressed

INPUT_SPREAD = 2.5
"""The standard deviation that a coefficient of average spread is given."""
ROWS_MEASURED = 8192
NO_SPREAD = 1e-20


class Standardised(nn.Module):
    """Dense layers that see centred, scaled inputs and predict outputs of unit scale."""

    def __init__(self, dense: nn.Sequential) -> None:
        """Until `measure`, it changes nothing."""
        super().__init__()
        self.dense = dense
        self.centre, self.input_scale = torch.zeros(self._first.in_features), torch.ones(())
        self.output_scale = 1.0

    def measure(self, data: Compressed, rows: np.ndarray, score_spread: float) -> None:
        inputs = torch.from_numpy(data.inputs[rows[:: 1 + len(rows) // ROWS_MEASURED]]).double()
        self.centre = inputs.mean(dim=0).float()
        spread = inputs.std(dim=0)
        average = spread.mean()
        # Halfway to equal spreads: fully equal ones would drown low frequencies in noise.
        scale = (spread.clamp(min=average / 1000) * average).sqrt() / INPUT_SPREAD
        self.input_scale = scale.where(scale > NO_SPREAD, 1.0).float()
        self.output_scale = score_spread * math.sqrt(math.prod(data.shape) / len(self.centre))

    def forward(self, inputs: torch.Tensor, noise: float = 0) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs, and the mean of the hidden units. `noise` is relative to the inputs."""
        values, activity = (inputs - self.centre) / self.input_scale, torch.zeros(())
        if noise:
            values += noise * INPUT_SPREAD * torch.randn_like(values)
        for layer in self.dense:
            values = layer(values)
            if isinstance(layer, nn.ReLU):
                activity = activity + values.mean()
        return values * self.output_scale, activity

    @torch.no_grad()
    def fold(self) -> None:
        """Move the scaling into the weights, so that `dense` alone computes the same."""
        self._first.weight.div_(self.input_scale)
        self._first.bias.sub_(self._centre_term())
        for weights in self.dense[-1].parameters():
            weights.mul_(self.output_scale)

    @torch.no_grad()
    def unfold(self) -> None:
        """The reverse, so that this computes what `dense` alone did."""
        self._first.bias.add_(self._centre_term())
        self._first.weight.mul_(self.input_scale)
        for weights in self.dense[-1].parameters():
            weights.div_(self.output_scale)

    @property
    def _first(self) -> nn.Linear:
        first = self.dense[0]
        assert isinstance(first, nn.Linear)
        return first

    def _centre_term(self) -> torch.Tensor:
        return (self._first.weight.double() @ self.centre.double()).float()
