"""A store that `tvmseg prepare` wrote."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import groupby
from pathlib import Path

from tvmseg.data.readers.reader import Reader, Source
from tvmseg.data.recording import Frame, Part
from tvmseg.data.store.arrays import sample_arrays
from tvmseg.data.store.header import METADATA, Header, is_store, read_header
from tvmseg.data.store.index import Index, read_index
from tvmseg.data.tensor import Prepared
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import Preprocessing

_passed_over: ContextVar[str | None] = ContextVar("passed_over", default=None)


@contextmanager
def passing_over(store: Path) -> Iterator[None]:
    """A store that is being written is no part of the data folder that holds it."""
    token = _passed_over.set(os.path.realpath(store))
    try:
        yield
    finally:
        _passed_over.reset(token)


def store_layout(folder: Path) -> list[Path] | None:
    if os.path.realpath(folder) == _passed_over.get():
        return []
    return [folder] if is_store(folder) else None


def open_store(source: Source, _: Preprocessing | None) -> Part:
    store = source.path
    header = read_header(store)
    if not header.finished:
        raise TvmsegError(
            f"the store {store} is unfinished; run the same prepare again to finish it"
        )
    index, shape = read_index(store, header), header.preprocessing.shape
    frames = [Frame(*each, shape) for each in zip(index.names, index.sequences, strict=True)]
    # The frames have the names, and a worker gets only its own of those.
    rest = Index([], [], index.stored_as, index.has_truth, index.has_labelled, index.checksums)
    return Part(
        *(store, "prepared", Prepared, frames),
        read=lambda rows: _read(store, header, rest, rows),
        companions=(store / METADATA,),
        prepared_as=header.preprocessing,
        is_simulated=header.simulated is not None,
    )


def _read(store: Path, header: Header, index: Index, rows: Sequence[int]) -> Iterator[Prepared]:
    arrays = sample_arrays(store, header)
    blocks = tensors, truths, labelled = [array.blank_chunk() for array in arrays]
    for chunk, of_chunk in groupby(rows, lambda row: row // header.chunk_rows):
        for array, checksum, block in zip(arrays, index.checksums[chunk], blocks, strict=True):
            array.read(chunk, checksum, block)
        for row in of_chunk:
            at = row % header.chunk_rows
            yield Prepared(
                tensors[at].copy(),
                truths[at].copy() if index.has_truth[row] else None,
                labelled[at].copy() if index.has_labelled[row] else None,
                index.stored_as[row],
            )


READER = Reader((), "the samples that `tvmseg prepare` writes", open_store, store_layout)
