"""A sample, and a lazy collection of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from tvmseg.data.recording import Frame, Part, Recording
from tvmseg.preprocessing import Preprocessing


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a sample came from. The tiles of one map share this."""

    part: Part
    frame: Frame
    recording: Recording
    preprocessing: Preprocessing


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
    origin: Origin | None = None

    @property
    def nbytes(self) -> int:
        """What holding it takes, with the recording that it keeps."""
        fields = (
            *vars(self).values(),
            *(vars(self.origin.recording).values() if self.origin else ()),
        )
        return sum({id(a): a.nbytes for a in fields if isinstance(a, np.ndarray)}.values())

    @property
    def place(self) -> str:
        """What names it in an error."""
        if self.origin is None:
            return f"sample {self.name}"
        part = self.origin.part
        return str(part.path) if len(part.frames) == 1 else f"{self.name} in {part.path}"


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

    def __str__(self) -> str:
        return "the data"

    def names(self) -> list[str]:
        return [sample.name for sample in self]

    def only(self, flags: np.ndarray) -> "Samples":
        """Those whose flag is set."""
        return Samples(tuple(compress(self.sequences, flags)), lambda: compress(self, flags))

    @staticmethod
    def of(samples: Iterable[Sample]) -> "Samples":
        held = tuple(samples)
        return Samples(tuple(sample.sequence for sample in held), lambda: iter(held))
