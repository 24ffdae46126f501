"""The paper's truncation mask: the frequencies of largest mean normalised magnitude."""

import numpy as np


class MagnitudeTally:
    """Sums normalised magnitudes, one spectrum at a time."""

    def __init__(self, cells: int) -> None:
        self._total = np.zeros(cells, dtype=np.float64)

    def add(self, spectrum: np.ndarray) -> None:
        magnitudes = np.abs(spectrum.ravel(), dtype=np.float64)
        if (norm := magnitudes.sum()) > 0:  # A tensor of zeros prefers no frequency.
            magnitudes /= norm
            self._total += magnitudes

    def strongest(self, count: int) -> np.ndarray:
        """Flat indices in ascending order; a tie goes to the lower index."""
        return np.sort(np.argsort(-self._total, kind="stable")[:count])
