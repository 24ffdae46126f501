"""Choose the threshold, and score the model, on the labelled cells of the validation split."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.metrics import average_precision_score, precision_recall_curve

from tvmseg.model.compression import Compressed
from tvmseg.model.expansion import Expansion
from tvmseg.model.segmenter import Segmenter

# Scores aim at 0 and 1. Counting them in fine bins needs the same memory for any amount of data.
LOWEST, HIGHEST, BINS = -1.0, 3.0, 2**14
BIN_WIDTH = (HIGHEST - LOWEST) / BINS


@dataclass(frozen=True)
class OperatingPoint:
    threshold: float
    f1: float
    average_precision: float


def best_threshold(segmenter: Segmenter, data: Compressed, rows: np.ndarray) -> OperatingPoint:
    """The threshold of highest F1, pooled over the samples `rows`."""
    counts = _count_scores(segmenter, data, rows)
    truth, bins = np.nonzero(counts)
    weights = counts[truth, bins]
    precision, recall, first_bins = precision_recall_curve(truth, bins, sample_weight=weights)
    f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-12))[:-1]
    best = int(f1.argmax())
    # Any value down to the next lower score does as well, and the middle is the safest.
    lower_edge = first_bins[best - 1] + 1 if best else first_bins[0]
    return OperatingPoint(
        threshold=float(LOWEST + BIN_WIDTH * (lower_edge + first_bins[best]) / 2),
        f1=float(f1[best]),
        average_precision=float(average_precision_score(truth, bins, sample_weight=weights)),
    )


@torch.no_grad()
def _count_scores(segmenter: Segmenter, data: Compressed, rows: np.ndarray) -> np.ndarray:
    """How many negative and positive cells score in each bin: [2, BINS]."""
    expand = Expansion(data.shape, data.frequencies)
    counts = np.zeros(2 * BINS, dtype=np.int64)
    for group in torch.from_numpy(rows).split(expand.batch_limit):
        scores = expand(segmenter.dense(torch.from_numpy(data.inputs)[group])).numpy()
        truth, labelled = data.cells(group.tolist())
        bins = np.clip((scores - LOWEST) / BIN_WIDTH, 0, BINS - 1).astype(np.int32)
        counts += np.bincount((bins + truth * np.int32(BINS))[labelled], minlength=2 * BINS)
    return counts.reshape(2, BINS)
