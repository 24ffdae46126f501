"""Samples from files and folders. A new format is one module, listed in `MODULES`."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from tvmseg.data.dataset import Dataset
from tvmseg.data.readers.reader import Reader, Source, reading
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
    sources = find_sources(paths, READERS)
    parts = [_open(source, readers, known) for source, readers in sources]
    if len(parts) > 1:
        _check_stores_are_named(parts, paths)
        parts = [_apart(part, source) for part, (source, _) in zip(parts, sources, strict=True)]
    if not isinstance(wanted, Preprocessing):
        wanted = preprocessing_for(parts, wanted or Wishes())
    others = [f"{len(paths) - NAMED_PATHS} more"] * (len(paths) > NAMED_PATHS)
    return Dataset.of_parts(parts, wanted, ", ".join([*map(str, paths[:NAMED_PATHS]), *others]))


def _check_stores_are_named(parts: Sequence[Part], paths: Iterable[str | Path]) -> None:
    """One that lies among other data is likely a copy of that, and would leak across the splits."""
    stores = [part.path for part in parts if part.kind == "prepared"]
    if 0 < len(stores) < len(parts):
        named = {Path(path).resolve() for path in paths}
        for store in (each for each in stores if each.resolve() not in named):
            raise TvmsegError(
                f"the store {store} lies among other data, which it may repeat; "
                "name the store itself, or move it away"
            )


def _apart(part: Part, source: Source) -> Part:
    """A store keeps its samples' names, which another source may have too."""
    if part.kind != "prepared":
        return part
    return replace(part, frames=[f._replace(name=f"{source.name}/{f.name}") for f in part.frames])


def _open(source: Source, readers: Sequence[Reader], known: Preprocessing | None) -> Part:
    for reader in readers:
        with reading(source.path, "data", ()):
            part = reader.open(source, known)
        if part is not None and part.frames:
            return part
    wanted = ", or ".join(reader.holds for reader in readers)
    raise TvmsegError(f"{source.path} holds no samples; give a file with {wanted}")
