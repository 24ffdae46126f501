"""Which samples train, validate and test. Neighbouring frames never fall on two sides."""

import hashlib
from dataclasses import dataclass

import numpy as np

from tvmseg.data.samples import Samples
from tvmseg.errors import TvmsegError

SPLITS = "training", "validation", "test"
MIN_SAMPLES = 10
HELD_OUT_SHARE = 0.1
GAP_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Split:
    """One flag a sample in each."""

    training: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    cuts_a_sequence: bool = False

    @property
    def sizes(self) -> tuple[int, int, int]:
        return int(self.training.sum()), int(self.validation.sum()), int(self.test.sum())

    @property
    def fingerprint(self) -> str:
        flags = np.stack([self.training, self.validation, self.test])
        return hashlib.sha256(flags.tobytes()).hexdigest()[:16]


def split_by_sequence(samples: Samples, seed: int) -> Split:
    """Hold out whole sequences, twice as near a tenth of the samples as they allow."""
    if len(samples) < MIN_SAMPLES:
        raise TvmsegError(
            f"too few samples in {samples} to split into training, validation and test: "
            f"{len(samples)}; give at least {MIN_SAMPLES}"
        )
    # Numbered as they appear, so that the split does not depend on where the files lie.
    numbers: dict[str, int] = {}
    sequences = np.array([numbers.setdefault(name, len(numbers)) for name in samples.sequences])
    if len(numbers) < len(SPLITS):
        return _split_in_time(sequences)
    sizes, wanted = np.bincount(sequences).tolist(), HELD_OUT_SHARE * len(samples)
    remaining = np.random.default_rng(seed).permutation(len(sizes)).tolist()
    held_out = []
    for _ in SPLITS[1:]:
        chosen, total = set(), 0
        for number in remaining:
            if abs(total + sizes[number] - wanted) < abs(total - wanted):
                chosen.add(number)
                total += sizes[number]
        # Tiny sequences beside a huge one must not all go to the first.
        if len(chosen) > len(remaining) - 2:
            chosen.discard(max(chosen, key=sizes.__getitem__))
        chosen = chosen or {min(remaining, key=sizes.__getitem__)}
        remaining = [number for number in remaining if number not in chosen]
        held_out.append(np.isin(sequences, list(chosen)))
    test, validation = held_out
    return Split(~(validation | test), validation, test)


def _split_in_time(sequences: np.ndarray) -> Split:
    """The last two stretches are held out, and a gap before each keeps near-duplicates apart."""
    count = len(sequences)
    size, gap = round(HELD_OUT_SHARE * count), max(1, round(GAP_SHARE * count))
    from_end = count - 1 - np.argsort(np.argsort(sequences, kind="stable"))
    validation = (from_end >= size + gap) & (from_end < 2 * size + gap)
    return Split(from_end >= 2 * (size + gap), validation, from_end < size, cuts_a_sequence=True)
