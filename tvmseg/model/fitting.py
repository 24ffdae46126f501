"""Fit the dense layers to compressed vectors with Adam, and keep the best epoch."""

import copy
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from tvmseg.data.split import Split
from tvmseg.errors import TvmsegError
from tvmseg.model.compression import Compressed
from tvmseg.model.loss import Loss
from tvmseg.model.recipe import Recipe
from tvmseg.model.standardised import Standardised
from tvmseg.progress import track


@dataclass(frozen=True)
class Fit:
    epochs: int
    best_epoch: int
    validation_loss: float


def fit(dense: nn.Sequential, data: Compressed, split: Split, recipe: Recipe) -> Fit:
    """Train `dense` in place, drawing on PyTorch's global random generator."""
    training, validation = np.flatnonzero(split.training), np.flatnonzero(split.validation)
    network, loss = Standardised(dense, data, training), Loss(data)
    inputs = torch.from_numpy(data.inputs)
    signs = mirror_signs(data) if recipe.mirror else torch.ones(1, inputs.shape[1])
    # A small data set needs small batches to make enough steps in an epoch.
    batch_size = min(recipe.batch_size, max(8, len(training) // 16))
    steps = recipe.max_epochs * math.ceil(len(training) / batch_size)
    optimiser = torch.optim.AdamW(
        dense.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, recipe.learning_rate, steps, pct_start=0.05, cycle_momentum=False
    )

    best_loss, best_epoch, best_weights = math.inf, 0, None
    for epoch in track(range(1, recipe.max_epochs + 1), "Training"):
        for rows in torch.from_numpy(training)[torch.randperm(len(training))].split(batch_size):
            # Mirroring the prediction back gives the same loss as mirroring the truth.
            mirror = signs[torch.randint(len(signs), (len(rows),))]
            error = loss(network(inputs[rows] * mirror) * mirror, rows)
            optimiser.zero_grad()
            (error / network.target_scale**2).backward()
            optimiser.step()
            schedule.step()
        with torch.no_grad():
            batches = torch.from_numpy(validation).split(recipe.batch_size)
            total = sum(len(rows) * loss(network(inputs[rows]), rows).item() for rows in batches)
        if total / len(validation) < best_loss:
            best_loss, best_epoch = total / len(validation), epoch
            best_weights = copy.deepcopy(dense.state_dict())
        elif epoch - best_epoch >= recipe.patience:
            break
    if best_weights is None:
        raise TvmsegError("the validation loss is not finite; bring all samples to a similar scale")
    dense.load_state_dict(best_weights)
    network.fold()
    return Fit(epoch, best_epoch, best_loss)


def mirror_signs(data: Compressed) -> torch.Tensor:
    """[2^rank, c]: mirroring an axis negates the coefficients whose frequency on it is odd."""
    mirrored = np.array(list(np.ndindex((2,) * len(data.shape))))
    odd = mirrored @ np.array(np.unravel_index(data.frequencies, data.shape)) % 2
    return torch.from_numpy(1 - 2 * odd).float()
