"""The state of a training between epochs, as plain arrays."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn

from tvmseg.files import whole_file


@dataclass
class Progress:
    epoch: int = 0
    best_epoch: int = 0
    best_loss: float = math.inf
    best_weights: list[torch.Tensor] = field(default_factory=list)


def save(
    path: Path, progress: Progress, dense: nn.Module, optimiser: torch.optim.Optimizer
) -> None:
    arrays = {"progress": np.array([progress.epoch, progress.best_epoch, progress.best_loss])}
    for number, weights in enumerate(dense.parameters()):
        tensors = {"weights": weights, "best": progress.best_weights[number]}
        for name, tensor in (tensors | optimiser.state[weights]).items():
            arrays[f"{number}.{name}"] = tensor.detach().numpy()
    with whole_file(path) as staged:
        np.savez(staged, allow_pickle=False, **arrays)


def restore(path: Path, dense: nn.Module, optimiser: torch.optim.Optimizer) -> Progress:
    with np.load(path) as arrays:
        epoch, best_epoch, best_loss = arrays["progress"].tolist()
        progress = Progress(int(epoch), int(best_epoch), best_loss)
        for number, weights in enumerate(dense.parameters()):
            names = [name for name in arrays if name.startswith(f"{number}.")]
            state = {name.partition(".")[2]: torch.tensor(arrays[name]) for name in names}
            weights.data.copy_(state.pop("weights"))
            progress.best_weights.append(state.pop("best"))
            optimiser.state[weights] = state
    return progress
