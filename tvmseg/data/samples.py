"""A sample, and a lazy collection of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    """Relative, '/'-separated, without a suffix, and unique within one read."""
    sequence: str
    """Samples that share this may be near-duplicates, so a split keeps them together."""
    tensor: np.ndarray
    """float32, until it is encoded for a bundle that takes bytes."""
    truth: np.ndarray | None = None
    """bool, of the tensor's shape."""
    labelled: np.ndarray | None = None
    """bool, of the tensor's shape: the cells that count. None means all."""
    stored_as: str = "float32"
    """The tensor's type in its file, which tells a grid of bytes from one of probabilities."""


@dataclass(frozen=True)
class Samples:
    """Samples that are made one at a time, afresh on each iteration."""

    sequences: tuple[str, ...]
    """Each sample's sequence, so that a split needs no tensor."""
    read: Callable[[], Iterator[Sample]]

    def __len__(self) -> int:
        return len(self.sequences)

    def __iter__(self) -> Iterator[Sample]:
        return self.read()

    @staticmethod
    def of(samples: Iterable[Sample]) -> "Samples":
        held = tuple(samples)
        return Samples(tuple(sample.sequence for sample in held), lambda: iter(held))

    @staticmethod
    def joined(parts: Iterable["Samples"]) -> "Samples":
        held = tuple(parts)
        sequences = tuple(chain.from_iterable(part.sequences for part in held))
        return Samples(sequences, lambda: chain.from_iterable(held))
