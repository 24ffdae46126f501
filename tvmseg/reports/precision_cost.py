"""What a bundle's precision does to its main mask, against the float32 source model's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tvmseg.data import Sample
from tvmseg.reports.reference import Expectation
from tvmseg.reports.score_counts import ScoreCounts


@dataclass(frozen=True)
class PrecisionCost:
    flipped_share: float
    overlap: float
    """Intersection over union of the two masks; 1 if both are empty."""
    source_average_precision: float | None
    bundle_average_precision: float | None
    average_precision_change: float | None
    """These three are over the samples that have labels, and None without a positive one."""


class CostTally:
    def __init__(self) -> None:
        self._cells = self._both = self._either = 0
        self._source, self._bundle = ScoreCounts(), ScoreCounts()

    def add(
        self,
        samples: Sequence[Sample],
        expected: Expectation,
        masks: np.ndarray,
        scores: np.ndarray | None,
    ) -> None:
        if expected.sides is None and expected.values.dtype != bool:
            return
        right, ours = expected.values.ravel() != 0, masks.ravel() != 0
        self._cells += right.size
        self._both += int(np.count_nonzero(right & ours))
        self._either += int(np.count_nonzero(right | ours))
        if scores is None or expected.sides is None:
            return
        rows = (each.reshape(len(samples), -1) for each in (expected.sides[0], scores))
        for sample, source, bundle in zip(samples, *rows, strict=True):
            if sample.truth is not None and sample.truth.size == bundle.size:
                self._source.add(sample, source)
                self._bundle.add(sample, bundle)

    def cost(self) -> PrecisionCost | None:
        """None if the output is no mask."""
        if not self._cells:
            return None
        source, bundle = self._source.average_precision(), self._bundle.average_precision()
        return PrecisionCost(
            flipped_share=(self._either - self._both) / self._cells,
            overlap=self._both / self._either if self._either else 1.0,
            source_average_precision=source,
            bundle_average_precision=bundle,
            average_precision_change=None if source is None or bundle is None else bundle - source,
        )
