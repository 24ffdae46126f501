"""Which samples train, validate and test. Neighbouring frames never fall on two sides."""

import hashlib
import posixpath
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
    def codes(self) -> np.ndarray:
        """For each sample, its place in SPLITS from 1; or 0."""
        return self.training + 2 * self.validation + 3 * self.test


def split_by_sequence(samples: Samples, seed: int, seen: np.ndarray | None = None) -> Split:
    """Hold out whole sequences, twice as near a tenth of the samples as they allow.

    `seen` flags the samples that a model has trained on already, and so must not be held out.
    """
    if len(samples) < MIN_SAMPLES:
        raise TvmsegError(
            f"too few samples in {samples} to split into training, validation and test: "
            f"{len(samples)}; give at least {MIN_SAMPLES}"
        )
    seen = np.zeros(len(samples), bool) if seen is None else seen
    # Numbered as they appear, so that the split does not depend on where the files lie.
    numbers: dict[str, int] = {}
    sequences = np.array([numbers.setdefault(name, len(numbers)) for name in samples.sequences])
    order = np.random.default_rng(seed).permutation(len(numbers))
    unseen = order[~np.isin(order, sequences[seen])].tolist()
    spared = 0 if seen.any() else 1
    if len(unseen) >= 2 + spared:
        return _split_whole(sequences, unseen, spared)
    split = _split_in_time(sequences)
    if len(numbers) >= len(SPLITS) or (seen & (split.validation | split.test)).any():
        raise TvmsegError(
            f"the model has trained on nearly all sequences of {samples}, so none can be held "
            "out; add at least two new ones"
        )
    return split


def _split_whole(sequences: np.ndarray, remaining: list[int], spared: int) -> Split:
    """At least `spared` of the `remaining` sequences are left for training."""
    sizes, wanted = np.bincount(sequences).tolist(), HELD_OUT_SHARE * len(sequences)
    held_out = []
    for later in (1, 0):
        chosen, total, most = set[int](), 0, len(remaining) - spared - later
        for number in remaining:
            if len(chosen) < most and abs(total + sizes[number] - wanted) < abs(total - wanted):
                chosen.add(number)
                total += sizes[number]
        chosen = chosen or {min(remaining, key=sizes.__getitem__)}
        remaining = [number for number in remaining if number not in chosen]
        held_out.append(np.isin(sequences, list(chosen)))
    test, validation = held_out
    return Split(~(validation | test), validation, test)


def fingerprint_of(samples: Samples) -> str:
    """Of their names and order, wherever their folder is."""
    names = samples.names()
    shared = len(posixpath.commonpath([name.lstrip("/").rpartition("/")[0] for name in names]))
    text = "\n".join(name[shared:].lstrip("/") for name in names)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _split_in_time(sequences: np.ndarray) -> Split:
    """The last two stretches are held out, and a gap before each keeps near-duplicates apart."""
    count = len(sequences)
    size, gap = round(HELD_OUT_SHARE * count), max(1, round(GAP_SHARE * count))
    from_end = count - 1 - np.argsort(np.argsort(sequences, kind="stable"))
    validation = (from_end >= size + gap) & (from_end < 2 * size + gap)
    return Split(from_end >= 2 * (size + gap), validation, from_end < size, cuts_a_sequence=True)
