"""A worker's share of a store: some chunks to read, prepare and write."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from tvmseg.data.dataset import Dataset, Entry, read_entries
from tvmseg.data.recording import Part
from tvmseg.data.store.arrays import sample_arrays
from tvmseg.data.store.header import Header
from tvmseg.data.store.index import Index
from tvmseg.data.store.journal import Journal
from tvmseg.files import writing

PIECES_A_WORKER = 2
"""Of one large file. More would even out the workers, but each piece may read from its start."""


@dataclass(frozen=True, eq=False)
class Task:
    store: Path
    staging: Path
    header: Header
    fingerprints: dict[int, str]
    """By chunk, ascending."""
    entries: Sequence[Entry]

    def __call__(self, is_wanted: Callable[[], bool] = lambda: True) -> None:
        arrays = sample_arrays(self.store, self.header)
        blocks = [array.blank_chunk() for array in arrays]
        samples = read_entries(self.entries, self.header.preprocessing)
        for chunk, fingerprint in self.fingerprints.items():
            rows, index = self.header.rows_of(chunk), Index()
            count = rows.stop - rows.start
            for row, sample in zip(range(count), islice(samples, count), strict=True):
                index.add(sample)
                fields = sample.tensor, sample.truth, sample.labelled
                for block, values in zip(blocks, fields, strict=True):
                    block[row] = 0 if values is None else values
            if not is_wanted():
                return
            with writing(self.store):
                index.checksums.append([])
                for array, block in zip(arrays, blocks, strict=True):
                    block[count:] = 0
                    index.checksums[0].append(array.write(chunk, block, self.staging))
                Journal(self.store).record(chunk, fingerprint, index, self.staging)
        next(samples, None)  # A reader may have checks left for the end of its file.

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets no frames but those of its own entries."""
        entries: list[Entry] = []
        for part, of_part in groupby(self.entries, lambda entry: entry.part):
            own = list(of_part)
            slim = _with_frames(part, [entry.frame for entry in own])
            entries += (Entry(slim, entry.frame, entry.tile) for entry in own)
        return vars(self) | {"entries": entries}


def chunk_fingerprints(dataset: Dataset, header: Header) -> list[str]:
    return [
        replace(dataset, entries=dataset.entries[header.rows_of(chunk)]).fingerprint()
        for chunk in range(header.chunks)
    ]


def shares(
    dataset: Dataset, header: Header, chunks: Sequence[int], workers: int
) -> Iterator[list[int]]:
    """The chunks that begin in one file stay together, as far as that leaves no worker idle."""
    longest = math.ceil(len(chunks) / (PIECES_A_WORKER * workers))
    for _, of_part in groupby(chunks, lambda n: dataset.entries[header.rows_of(n).start].part):
        while share := list(islice(of_part, longest)):
            yield share


def _with_frames(part: Part, numbers: Sequence[int]) -> Part:
    frames: Any = {number: part.frames[number] for number in numbers}
    return replace(part, frames=frames)
