"""Samples from files and folders. A new format is one module, listed in `READERS`."""

import os
from collections.abc import Iterable
from pathlib import Path

from tvmseg.data.readers import npy, npz_arrays, npz_sweep
from tvmseg.data.readers.reader import Reader, Source
from tvmseg.data.readers.sources import find_sources
from tvmseg.data.samples import Samples
from tvmseg.errors import TvmsegError

READERS: tuple[Reader, ...] = (npz_sweep.READER, npz_arrays.READER, npy.READER)


def read_samples(
    paths: Iterable[str | Path] | str | Path, shape: tuple[int, ...] | None = None
) -> Samples:
    """The samples in `paths`, which are files or folders.

    `shape` is the model's, without the batch axis. Every file's header is checked now; its
    values are read and checked when iteration reaches it.
    """
    paths = [paths] if isinstance(paths, str | Path) else list(paths)
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TvmsegError("the data is not a list of paths; save it as docs/data.md shows")
    expected = None if shape is None else tuple(shape)
    sources = find_sources(paths, sorted({reader.suffix for reader in READERS}))
    return Samples.joined(_open(source, expected) for source in sources)


def _open(source: Source, shape: tuple[int, ...] | None) -> Samples:
    readers = [reader for reader in READERS if reader.suffix == source.path.suffix.lower()]
    for reader in readers:
        samples = reader.open(source, shape)
        if samples is not None:
            return samples
    wanted = ", or ".join(reader.holds for reader in readers)
    raise TvmsegError(f"{source.path} holds no samples; give a file with {wanted}")
