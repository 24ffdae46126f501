"""Which samples train and which validate. Neighbouring frames never fall on both sides."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tvmseg.errors import TvmsegError

MIN_SAMPLES = 10
VALIDATION_SHARE = 0.1
GAP_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Split:
    """One flag a sample in each."""

    training: np.ndarray
    validation: np.ndarray


def split_by_sequence(sequences: Sequence[str], seed: int) -> Split:
    """Hold out whole sequences, as near a tenth of the samples as they allow."""
    if len(sequences) < MIN_SAMPLES:
        raise TvmsegError(
            f"too few samples to split into training and validation: {len(sequences)}; "
            f"give at least {MIN_SAMPLES}"
        )
    sizes = Counter(sequences)
    if len(sizes) == 1:
        return _split_in_time(len(sequences))
    names, wanted = list(sizes), VALIDATION_SHARE * len(sequences)
    held_out, total = set(), 0
    for index in np.random.default_rng(seed).permutation(len(names)):
        size = sizes[names[index]]
        if abs(total + size - wanted) < abs(total - wanted):
            held_out.add(names[index])
            total += size
    held_out = held_out or {min(names, key=sizes.__getitem__)}
    validation = np.array([name in held_out for name in sequences])
    return Split(~validation, validation)


def _split_in_time(count: int) -> Split:
    """The end of a lone sequence validates, and a gap before it keeps near-duplicates apart."""
    first_validating = count - round(VALIDATION_SHARE * count)
    gap = max(1, round(GAP_SHARE * count))
    position = np.arange(count)
    return Split(position < first_validating - gap, position >= first_validating)
