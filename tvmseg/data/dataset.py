"""The samples that a list of files makes under one preprocessing."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tvmseg.data.recording import Part
from tvmseg.data.samples import Origin, Sample, Samples
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import Preprocessing


class Entry(NamedTuple):
    """Where to find one sample."""

    part: Part
    frame: int
    tile: int


@dataclass(frozen=True)
class Dataset(Samples):
    """Unlike plain `Samples`, it reads any of its samples without those before them."""

    entries: Sequence[Entry]
    preprocessing: Preprocessing
    description: str

    @staticmethod
    def of_parts(
        parts: Sequence[Part], preprocessing: Preprocessing, description: str
    ) -> "Dataset":
        entries = chain.from_iterable(_entries_of(part, preprocessing) for part in parts)
        return Dataset._of_entries(list(entries), preprocessing, description)

    @staticmethod
    def _of_entries(
        entries: Sequence[Entry], preprocessing: Preprocessing, description: str
    ) -> "Dataset":
        sequences = tuple(entry.part.frames[entry.frame].sequence for entry in entries)
        return Dataset(
            sequences,
            lambda: read_entries(entries, preprocessing),
            *(entries, preprocessing, description),
        )

    def __str__(self) -> str:
        return self.description

    def names(self) -> list[str]:
        return [entry.part.frames[entry.frame].name for entry in self.entries]

    def only(self, flags: np.ndarray) -> "Dataset":
        entries = [self.entries[row] for row in np.flatnonzero(flags).tolist()]
        return Dataset._of_entries(entries, self.preprocessing, self.description)

    def fingerprint(self) -> str:
        """It changes with the samples, as far as their files' sizes and times show."""
        digest = hashlib.sha256(repr(self.preprocessing).encode())
        for part, entries in groupby(self.entries, attrgetter("part")):
            files = [path for path in (part.path, *part.companions) if path.is_absolute()]
            states = [(path.stat().st_size, path.stat().st_mtime_ns) for path in files]
            frames = [(part.frames[entry.frame], entry.tile) for entry in entries]
            digest.update(ascii((part.path, states, frames)).encode())
        return digest.hexdigest()


def preprocessing_in(samples: Samples) -> Preprocessing | None:
    """None if they are of a caller's own making."""
    if isinstance(samples, Dataset):
        return samples.preprocessing
    first = next(iter(samples), None)
    own = first.origin.preprocessing if first and first.origin else None
    return own if first and own and own.shape == first.tensor.shape else None


def check_suit(samples: Samples, wanted: Preprocessing) -> Samples:
    """For samples that a caller made or read, rather than paths."""
    if own := preprocessing_in(samples):
        if not own.suits(wanted):
            raise TvmsegError(f"the samples are {own}, but the model takes {wanted}; give paths")
    elif samples and (found := next(iter(samples)).tensor.shape) != wanted.shape:
        raise TvmsegError(
            f"the samples have shape {found}; give the model's, which is {wanted.shape}"
        )
    return samples


def read_entries(entries: Sequence[Entry], preprocessing: Preprocessing) -> Iterator[Sample]:
    for part, of_part in groupby(entries, attrgetter("part")):
        by_frame = groupby(of_part, attrgetter("frame"))
        tiles = {number: {entry.tile for entry in of_frame} for number, of_frame in by_frame}
        for number, recording in zip(tiles, part.read(list(tiles)), strict=True):
            origin = Origin(part, part.frames[number], recording, preprocessing)
            with _naming(part):
                for tile, sample in enumerate(recording.samples(origin.frame, preprocessing)):
                    if tile in tiles[number]:
                        yield replace(sample, origin=origin)


def _entries_of(part: Part, preprocessing: Preprocessing) -> Iterator[Entry]:
    if part.prepared_as and not part.prepared_as.suits(preprocessing):
        raise TvmsegError(
            f"{part.path} holds samples of {part.prepared_as}, not of {preprocessing}; "
            "prepare the data again as the model takes it"
        )
    with _naming(part):
        for number, frame in enumerate(part.frames):
            for tile in range(part.recording.count(frame, preprocessing)):
                yield Entry(part, number, tile)


@contextmanager
def _naming(part: Part) -> Iterator[None]:
    """A recording does not know its file."""
    try:
        yield
    except TvmsegError as error:
        raise TvmsegError(f"{part.path}: {error}") from error
