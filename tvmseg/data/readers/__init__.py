"""Samples from files and folders. A new format is one module, listed in `MODULES`."""

import os
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path

from tvmseg.data.dataset import Dataset
from tvmseg.data.readers.reader import Reader, Source
from tvmseg.data.readers.sources import find_sources
from tvmseg.data.recording import Part
from tvmseg.data.wishes import Wishes, preprocessing_for
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import Preprocessing

# Where two could take a file or a folder, the first has it.
MODULES = (
    *("zarr_store", "waymo", "kitti", "argoverse", "ros_bag", "ros_map", "pairs"),
    *("npz_sweep", "npz_arrays", "npy"),
)
READERS: tuple[Reader, ...] = tuple(import_module(f"{__name__}.{name}").READER for name in MODULES)
NAMED_PATHS = 3


def read_samples(
    paths: Iterable[str | Path] | str | Path,
    shape: Sequence[int] | Preprocessing | Wishes | None = None,
) -> Dataset:
    """The samples in `paths`, which are files or folders.

    `shape` is the model's, without the batch axis, or its whole preprocessing. Without a model,
    the samples are those that a new one would be trained on. Every file's header is checked now;
    its values are read and checked when iteration reaches it.
    """
    paths = [paths] if isinstance(paths, str | Path) else list(paths)
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TvmsegError("the data is not a list of paths; save it as docs/data.md shows")
    wanted = Preprocessing.assumed(tuple(shape)) if isinstance(shape, Sequence) else shape
    known = wanted if isinstance(wanted, Preprocessing) else None
    parts = [_open(source, readers, known) for source, readers in find_sources(paths, READERS)]
    if not isinstance(wanted, Preprocessing):
        wanted = preprocessing_for(parts, wanted or Wishes())
    others = [f"{len(paths) - NAMED_PATHS} more"] * (len(paths) > NAMED_PATHS)
    return Dataset.of_parts(parts, wanted, ", ".join([*map(str, paths[:NAMED_PATHS]), *others]))


def _open(source: Source, readers: Sequence[Reader], known: Preprocessing | None) -> Part:
    for reader in readers:
        part = reader.open(source, known)
        if part is not None and part.frames:
            return part
    wanted = ", or ".join(reader.holds for reader in readers)
    raise TvmsegError(f"{source.path} holds no samples; give a file with {wanted}")
