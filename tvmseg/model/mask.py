"""The paper's truncation mask: the frequencies of largest mean normalised magnitude."""

import numpy as np


class MagnitudeTally:
    """Sums normalised magnitudes, one spectrum at a time."""

    def __init__(self, cells: int) -> None:
        self._total = np.zeros(cells, dtype=np.float64)

    def add(self, spectrum: np.ndarray) -> None:
        magnitudes = np.abs(spectrum.ravel(), dtype=np.float64)
        if (norm := magnitudes.sum()) > 0:  # A tensor of zeros prefers no frequency.
            magnitudes *= 1 / norm
            self._total += magnitudes

    def ranking(self) -> np.ndarray:
        """Every flat index, the strongest first; a tie goes to the lower index.

        The constant term always leads: normalised inputs lack it, but no truth does.
        """
        return np.r_[0, 1 + np.argsort(-self._total[1:], kind="stable")]


def square_ranking(shape: tuple[int, ...]) -> np.ndarray:
    """Every flat index, in an order whose first n^rank are the cube of the n lowest frequencies."""
    indices = np.indices(shape).reshape(len(shape), -1)
    return np.lexsort((indices.sum(axis=0), indices.max(axis=0)))
