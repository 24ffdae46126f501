"""Average precision over any number of samples, in constant memory."""

import numpy as np

from tvmseg.data import Sample

# Scores are counted by their leading bits. Those that agree to one part in 8,000 then tie, which
# moves average precision by about 0.0001 at most.
DROPPED_BITS = 10


class ScoreCounts:
    def __init__(self) -> None:
        self._counts = np.zeros((2, 1 << (32 - DROPPED_BITS)), np.int64)

    def add(self, sample: Sample, scores: np.ndarray) -> None:
        truth, labelled = labelled_cells(sample, scores)
        np.add.at(self._counts, (truth, labelled.astype("f4").view("u4") >> DROPPED_BITS), 1)

    def average_precision(self) -> float | None:
        """None if no cell is positive, or a score is not finite."""
        truths, bins = np.nonzero(self._counts)
        scores = (bins.astype(np.uint32) << DROPPED_BITS).view(np.float32)
        if not truths.any() or not np.isfinite(scores).all():
            return None
        from sklearn.metrics import average_precision_score  # Takes a second to import.

        weights = self._counts[truths, bins]
        return float(average_precision_score(truths, scores, sample_weight=weights))


def labelled_cells(sample: Sample, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the cells that count: the truth as 0 and 1, and `values`."""
    assert sample.truth is not None
    cells = slice(None) if sample.labelled is None else sample.labelled.ravel()
    return sample.truth.ravel()[cells].astype(np.intp), values.ravel()[cells]
