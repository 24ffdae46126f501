"""How far a model's results are from the reference's, and how far they may be."""

from dataclasses import dataclass, replace

import numpy as np

from tvmseg.reports.reference import ReferenceModel
from tvmseg.target import Precision

TOLERANCES: dict[Precision, float] = {"f32": 1e-4, "int8": 2e-2}
"""The largest error in a score, as a share of the largest reference score."""


@dataclass(frozen=True)
class Difference:
    inputs: int = 0
    cells: int = 0
    largest_score: float = 0.0
    score_error: float = 0.0
    flipped_cells: int = 0
    flip_distance: float = 0.0
    """How far from the threshold the reference score of a flipped cell is, at most."""

    def __add__(self, other: "Difference") -> "Difference":
        return Difference(
            self.inputs + other.inputs,
            self.cells + other.cells,
            max(self.largest_score, other.largest_score),
            max(self.score_error, other.score_error),
            self.flipped_cells + other.flipped_cells,
            max(self.flip_distance, other.flip_distance),
        )

    def tolerance(self, precision: Precision) -> float:
        return TOLERANCES[precision] * self.largest_score

    def is_within(self, precision: Precision) -> bool:
        return max(self.score_error, self.flip_distance) <= self.tolerance(precision)


def compare(
    reference: ReferenceModel, inputs: np.ndarray, outputs: np.ndarray, scores: np.ndarray | None
) -> Difference:
    """Compare a batch's outputs, and its scores if there are any, with the reference's."""
    expected = reference(inputs)
    outputs = outputs.reshape(expected.shape)
    difference = Difference(len(inputs), expected.size)
    if reference.threshold is not None:
        expected_scores = reference.scores(inputs)
        distances = np.abs(expected_scores - reference.threshold)[outputs != expected]
        return replace(
            _with_errors(difference, expected_scores, scores),
            flipped_cells=distances.size,
            flip_distance=float(np.nan_to_num(distances, nan=np.inf).max(initial=0)),
        )
    if expected.dtype.kind == "f":
        return _with_errors(difference, expected, outputs)
    # Whole numbers with no score behind them have to be equal.
    flipped = int(np.count_nonzero(outputs != expected))
    return replace(difference, flipped_cells=flipped, flip_distance=float(flipped > 0))


def _with_errors(
    difference: Difference, expected: np.ndarray, actual: np.ndarray | None
) -> Difference:
    magnitudes = np.abs(expected[np.isfinite(expected)])
    difference = replace(difference, largest_score=float(magnitudes.max(initial=0)))
    if actual is None:
        return difference
    differs = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    errors = np.abs(actual[differs].astype(np.float64) - expected[differs])
    return replace(difference, score_error=float(np.nan_to_num(errors, nan=np.inf).max(initial=0)))
