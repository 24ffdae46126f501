"""How far a model's results are from the reference's, and how far they may be."""

from dataclasses import dataclass, replace

import numpy as np

from tvmseg.reports.reference import Expectation
from tvmseg.target import Precision

# As shares of the largest reference score. Rounding to 8 bits has rare peaks, which need room;
# a wrong weight moves every score, and so the tighter limit on the mean still catches it.
CELL_TOLERANCES: dict[Precision, float] = {"f32": 1e-4, "f16": 5e-3, "int8": 5e-2}
RMS_TOLERANCES: dict[Precision, float] = {"f32": 1e-4, "f16": 1e-3, "int8": 1e-2}


@dataclass(frozen=True)
class Difference:
    inputs: int = 0
    cells: int = 0
    flipped_cells: int | None = None
    """None for an output of floats, which has errors and no flips."""
    largest_score: float = 0.0
    score_error: float = 0.0
    rms_error: float = 0.0
    """Over the cells of the worst input."""
    flip_distance: float = 0.0
    """How far from the threshold the reference score of a flipped cell is, at most."""

    def __add__(self, other: "Difference") -> "Difference":
        flips = [each.flipped_cells for each in (self, other) if each.flipped_cells is not None]
        return Difference(
            self.inputs + other.inputs,
            self.cells + other.cells,
            sum(flips) if flips else None,
            max(self.largest_score, other.largest_score),
            max(self.score_error, other.score_error),
            max(self.rms_error, other.rms_error),
            max(self.flip_distance, other.flip_distance),
        )

    @property
    def flipped_share(self) -> float | None:
        return None if self.flipped_cells is None else self.flipped_cells / self.cells

    def tolerances(self, precision: Precision) -> tuple[float, float]:
        """For a single cell, and for the root mean square."""
        scale = self.largest_score
        return CELL_TOLERANCES[precision] * scale, RMS_TOLERANCES[precision] * scale

    def is_within(self, precision: Precision) -> bool:
        cell, rms = self.tolerances(precision)
        return max(self.score_error, self.flip_distance) <= cell and self.rms_error <= rms


def compare(
    expectation: Expectation, outputs: np.ndarray, scores: np.ndarray | None = None
) -> Difference:
    """Compare one output on a stack of inputs, and its scores if any, with the reference's."""
    expected, sides = expectation.values.ravel(), expectation.sides
    difference = Difference(len(expectation.values), expected.size)
    if sides is None and expected.dtype.kind == "f":
        difference = replace(difference, largest_score=_largest(expected))
        return _with_errors(difference, expected, outputs.ravel())
    flipped = outputs.ravel() != expected
    difference = replace(difference, flipped_cells=int(flipped.sum()))
    if sides is None:
        # Whole numbers with no score behind them have to be equal.
        return replace(difference, flip_distance=float(flipped.any()))
    distance = _worst(np.abs(sides[0, flipped] - sides[1, flipped]))
    difference = replace(difference, largest_score=_largest(sides), flip_distance=distance)
    return difference if scores is None else _with_errors(difference, sides[0], scores.ravel())


def _with_errors(difference: Difference, expected: np.ndarray, actual: np.ndarray) -> Difference:
    differs = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    errors = np.zeros(expected.size)
    errors[differs] = np.abs(actual[differs].astype(np.float64) - expected[differs])
    rms = np.sqrt(np.mean(errors.reshape(difference.inputs, -1) ** 2, axis=1))
    return replace(difference, score_error=_worst(errors), rms_error=_worst(rms))


def _largest(values: np.ndarray) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _worst(errors: np.ndarray) -> float:
    return float(np.nan_to_num(errors, nan=np.inf).max(initial=0))
