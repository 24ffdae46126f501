"""Scores a model, and the baseline that ignores its input, on the labelled cells of a split."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.metrics import average_precision_score, precision_recall_curve
from torch import nn

from tvmseg.model.compressed import Compressed
from tvmseg.model.expansion import Expansion

# Scores aim at 0 and 1. Counting them in fine bins needs the same memory for any amount of data.
LOWEST, HIGHEST, BINS = -4.0, 4.0, 2**17
BIN_WIDTH = (HIGHEST - LOWEST) / BINS
BATCH = 256


@dataclass(frozen=True)
class Tally:
    counts: np.ndarray
    """How many negative and positive cells score in each bin: [2, BINS]."""

    def average_precision(self) -> float | None:
        """None if no cell is positive."""
        truth, bins, weights = self._weighted()
        return (
            float(average_precision_score(truth, bins, sample_weight=weights))
            if truth.any()
            else None
        )

    def best_threshold(self) -> tuple[float, float]:
        """The threshold of highest F1, and that F1."""
        truth, bins, weights = self._weighted()
        precision, recall, first_bins = precision_recall_curve(truth, bins, sample_weight=weights)
        f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-12))[:-1]
        best = int(f1.argmax())
        # Any value down to the next lower score does as well, and the middle is the safest.
        lower_edge = first_bins[best - 1] + 1 if best else first_bins[0]
        return float(LOWEST + BIN_WIDTH * (lower_edge + first_bins[best]) / 2), float(f1[best])

    def _weighted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        truth, bins = np.nonzero(self.counts)
        return truth, bins, self.counts[truth, bins]


@torch.no_grad()
def tally_model(dense: nn.Module, data: Compressed, flags: np.ndarray) -> Tally:
    expand = Expansion(data.lattices, data.frequencies)

    def scores(rows: np.ndarray) -> Iterator[torch.Tensor]:
        predicted = dense(torch.from_numpy(data.inputs[rows]))
        return (expand(predicted, lattice) for lattice in range(len(data.lattices)))

    return _tally(scores, data, flags)


def tally_mean_mask(data: Compressed, training: np.ndarray, flags: np.ndarray) -> Tally:
    """Each cell scores the share of the training samples in which it is positive."""
    positives, seen = np.zeros((2, len(data.lattices), data.lattices.cells))
    for rows in _batches(training):
        for lattice in range(len(data.lattices)):
            truth, counted = data.cells(rows, lattice)
            positives[lattice] += truth.sum(axis=0, dtype=np.uint16)
            seen[lattice] += len(rows) if counted is None else counted.sum(axis=0, dtype=np.uint16)
    shares = torch.from_numpy(positives / np.maximum(seen, 1)).float()
    # Spread over the bins, since a rare class's shares are all small.
    return _tally(lambda rows: (HIGHEST * row.repeat(len(rows), 1) for row in shares), data, flags)


def _tally(
    scores: Callable[[np.ndarray], Iterator[torch.Tensor]], data: Compressed, flags: np.ndarray
) -> Tally:
    counts = torch.zeros(2 * BINS, dtype=torch.int64)
    for rows in _batches(flags):
        for lattice, values in enumerate(scores(rows)):
            truth, counted = data.cells(rows, lattice)
            bins = values.sub_(LOWEST).div_(BIN_WIDTH).nan_to_num_().clamp_(0, BINS - 1).int()
            bins.add_(torch.from_numpy(truth), alpha=BINS)
            bins = bins.ravel() if counted is None else bins[torch.from_numpy(counted).bool()]
            counts += torch.bincount(bins, minlength=2 * BINS)
    return Tally(counts.reshape(2, BINS).numpy())


def _batches(flags: np.ndarray) -> list[np.ndarray]:
    return np.array_split(np.flatnonzero(flags), math.ceil(flags.sum() / BATCH))
