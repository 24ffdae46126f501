"""Fit the dense layers to compressed vectors with Adam, and keep the best epoch."""

import math
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import numpy as np
import torch
from torch import nn

from tvmseg.data.split import Split
from tvmseg.errors import TvmsegError
from tvmseg.model import checkpoint
from tvmseg.model.checkpoint import Progress
from tvmseg.model.compressed import Compressed
from tvmseg.model.loss import CrossEntropy, Loss, SquaredError
from tvmseg.model.recipe import Recipe
from tvmseg.model.standardised import Standardised
from tvmseg.progress import note, track

SECONDS_BETWEEN_SAVES = 5
VALIDATED_LATTICES = 4096
"""A large validation split has one lattice of each sample looked at, and a small one more."""
BATCH = 256


@dataclass(frozen=True)
class Fit:
    epochs: int
    best_epoch: int
    """0 if fine-tuning never did better than the model that it started from."""
    validation_loss: float


def fit(
    dense: nn.Sequential,
    data: Compressed,
    split: Split,
    recipe: Recipe,
    seed: int,
    saved: Path,
    *,
    is_trained: bool = False,
) -> Fit:
    """Train `dense` in place. An interrupted run goes on from the file `saved`, to the same end."""
    training, validation = np.flatnonzero(split.training), np.flatnonzero(split.validation)
    network = Standardised(dense)
    loss = SquaredError(data) if recipe.doubt is None else CrossEntropy(data, recipe.doubt)
    if recipe.standardise:
        network.measure(data, training, loss.score_spread)
    optimiser = torch.optim.AdamW(
        dense.parameters(), weight_decay=recipe.weight_decay, fused=True, eps=1e-10
    )
    progress = Progress()

    def validate() -> None:
        if (found := _mean_loss(network, loss, data, validation)) < progress.best_loss:
            progress.best_loss, progress.best_epoch = found, progress.epoch
            progress.best_weights = [weights.detach().clone() for weights in dense.parameters()]

    if saved.is_file():
        progress = checkpoint.restore(saved, dense, optimiser)
        note(f"Resuming the training after epoch {progress.epoch}.")
    elif is_trained:
        network.unfold()
        validate()

    last_save = monotonic()
    for epoch in track(range(progress.epoch, recipe.epochs), "Training"):
        if epoch - progress.best_epoch >= recipe.patience:
            break
        _train_epoch(network, loss, optimiser, data, training, recipe, seed, progress)
        progress.epoch = epoch + 1
        validate()
        if progress.best_weights and monotonic() - last_save > SECONDS_BETWEEN_SAVES:
            checkpoint.save(saved, progress, dense, optimiser)
            last_save = monotonic()
    if not progress.best_weights:
        raise TvmsegError("the validation loss is not finite; bring all samples to a similar scale")
    for weights, best in zip(dense.parameters(), progress.best_weights, strict=True):
        weights.data.copy_(best)
    network.fold()
    return Fit(progress.epoch, progress.best_epoch, progress.best_loss)


def _train_epoch(
    network: Standardised,
    loss: Loss,
    optimiser: torch.optim.Optimizer,
    data: Compressed,
    rows: np.ndarray,
    recipe: Recipe,
    seed: int,
    progress: Progress,
) -> None:
    epoch, price = (
        progress.epoch,
        recipe.thrift * progress.best_loss if progress.best_weights else 0,
    )
    random = np.random.default_rng([seed, epoch])
    torch.default_generator.manual_seed(int(random.integers(2**63)))
    signs = mirror_signs(data) if recipe.mirror else torch.ones(1, 1)
    batches = np.array_split(random.permutation(rows), math.ceil(len(rows) / recipe.batch_size))
    for step, batch in enumerate(batches):
        optimiser.param_groups[0]["lr"] = recipe.rate_at(
            (epoch + step / len(batches)) / recipe.epochs
        )
        # Mirroring the prediction back gives the same loss as mirroring the truth.
        mirror = signs[random.integers(len(signs), size=len(batch))]
        predicted, activity = network(torch.from_numpy(data.inputs[batch]) * mirror, recipe.noise)
        lattice = int(random.integers(len(data.lattices)))
        optimiser.zero_grad()
        gradient = loss.gradient(predicted.detach() * mirror, batch, lattice) * mirror
        ((predicted * gradient).sum() + price * activity).backward()
        optimiser.step()


@torch.no_grad()
def _mean_loss(network: nn.Module, loss: Loss, data: Compressed, rows: np.ndarray) -> float:
    lattices, total = len(data.lattices), 0.0
    looks = min(lattices, math.ceil(VALIDATED_LATTICES / len(rows)))
    for number, batch in enumerate(np.array_split(rows, math.ceil(len(rows) / BATCH))):
        predicted, _ = network(torch.from_numpy(data.inputs[batch]))
        chosen = (number + np.arange(looks) * lattices // looks) % lattices
        total += len(batch) * sum(loss.value(predicted, batch, n) for n in chosen.tolist())
    return total / (len(rows) * looks)


def mirror_signs(data: Compressed) -> torch.Tensor:
    """[2^rank, c]: mirroring an axis negates the coefficients whose frequency on it is odd."""
    mirrored = np.array(list(np.ndindex((2,) * len(data.shape))))
    odd = mirrored @ np.array(np.unravel_index(data.frequencies, data.shape)) % 2
    return torch.from_numpy(1 - 2 * odd).float()
