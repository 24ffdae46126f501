"""What training minimises: a mean over the labelled cells, whose scores aim at 0 and 1."""

import math
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch.nn import functional

from tvmseg.model.compressed import ROWS_AT_ONCE, Compressed
from tvmseg.model.expansion import Expansion


class Loss(ABC):
    """`lattice` says on which cells to estimate it."""

    score_spread: float
    """About how far a cell's score should be from the mean."""

    def __init__(self, data: Compressed) -> None:
        self._data, self._expand = data, Expansion(data.lattices, data.frequencies)
        self._per_cell = len(data.lattices) / math.prod(data.shape)

    def value(self, predicted: torch.Tensor, rows: np.ndarray, lattice: int) -> float:
        truth, counted = self._cells(rows, lattice)
        errors = self._errors(self._expand(predicted, lattice), truth)
        total = errors.sum() if counted is None else errors.mul_(counted).sum()
        return total.item() * self._per_cell / len(rows)

    def gradient(self, predicted: torch.Tensor, rows: np.ndarray, lattice: int) -> torch.Tensor:
        """Of `value`. Autograd would take three times as long over it."""
        truth, counted = self._cells(rows, lattice)
        slopes = self._slopes(self._expand(predicted, lattice), truth)
        slopes = slopes if counted is None else slopes.mul_(counted)
        return self._expand.transposed(slopes, lattice) * (self._per_cell / len(rows))

    @abstractmethod
    def _errors(self, scores: torch.Tensor, truth: torch.Tensor) -> torch.Tensor: ...

    @abstractmethod
    def _slopes(self, scores: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        """Both may overwrite their arguments."""

    def _cells(self, rows: np.ndarray, lattice: int) -> tuple[torch.Tensor, torch.Tensor | None]:
        truth, counted = self._data.cells(rows, lattice)
        weights = None if counted is None else torch.from_numpy(counted).float()
        return torch.from_numpy(truth).float(), weights


class CrossEntropy(Loss):
    """Through the fixed inverse DCT, against labels that are doubted a little.

    Without the doubt, empty cells would be driven far below zero. With it they settle at 0, as
    under the paper's loss. The compiled code can then skip empty columns, and 8 bits suffice.
    """

    score_spread = 0.6

    def __init__(self, data: Compressed, doubt: float) -> None:
        super().__init__(data)
        self.doubt = doubt

    @property
    def gain(self) -> float:
        """From a score less 0.5 to log-odds, so that the doubted labels score 0 and 1."""
        return 2 * math.log((1 - self.doubt) / self.doubt)

    def _errors(self, scores: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        least = -sum(share * math.log(share) for share in (self.doubt, 1 - self.doubt))
        log_odds, targets = self._compared(scores, truth)
        errors = functional.binary_cross_entropy_with_logits(log_odds, targets, reduction="none")
        return errors.sub_(least)

    def _slopes(self, scores: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        log_odds, targets = self._compared(scores, truth)
        return log_odds.sigmoid_().sub_(targets).mul_(self.gain)

    def _compared(self, scores: torch.Tensor, truth: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return scores.sub_(0.5).mul_(self.gain), truth.mul_(1 - 2 * self.doubt).add_(self.doubt)


class SquaredError(Loss):
    """The paper's, between compressed vectors.

    The DCT is orthonormal, so that is also the error over all cells, less a constant. Partly
    labelled samples take it in that form, over their labelled cells alone.
    """

    score_spread = 0.25

    def __init__(self, data: Compressed) -> None:
        super().__init__(data)
        self._is_partial = bool(data.label_rows.any())
        self._targets = torch.zeros(
            0 if self._is_partial else len(data.inputs), len(data.frequencies)
        )
        for start in range(0, len(self._targets), ROWS_AT_ONCE // 8):
            rows = np.arange(start, min(start + ROWS_AT_ONCE // 8, len(self._targets)))
            parts = (
                self._expand.transposed(self._cells(rows, lattice)[0], lattice)
                for lattice in range(len(data.lattices))
            )
            self._targets[rows] = sum(parts, torch.zeros(()))

    def value(self, predicted: torch.Tensor, rows: np.ndarray, lattice: int) -> float:
        if self._is_partial:
            return super().value(predicted, rows, lattice)
        total = (predicted - self._targets[rows]).square().sum().item()
        return total / (len(rows) * math.prod(self._data.shape))

    def gradient(self, predicted: torch.Tensor, rows: np.ndarray, lattice: int) -> torch.Tensor:
        if self._is_partial:
            return super().gradient(predicted, rows, lattice)
        return (predicted - self._targets[rows]) * (2 / (len(rows) * math.prod(self._data.shape)))

    def _errors(self, scores: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        return (scores - truth).square_()

    def _slopes(self, scores: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        return scores.sub_(truth).mul_(2)
