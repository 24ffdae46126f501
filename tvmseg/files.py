"""Where files go, and how they appear whole or not at all."""

import fcntl
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tvmseg.errors import TvmsegError
from tvmseg.interrupts import deferred_interrupts

RESULT_MARK = ".tvmseg-"
"""In the names of results, so that they neither replace a user's files nor are read as data."""


def cache_path(name: str) -> Path:
    """A place in the user's cache, which `TVMSEG_CACHE` moves."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("TVMSEG_CACHE") or user_cache_path("tvmseg")).absolute() / name


def cache_folder(name: str) -> Path:
    folder = cache_path(name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def using_cache() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TvmsegError(
            f"cannot use the cache at {error.filename}: {error.strerror}; "
            "set TVMSEG_CACHE to a folder that you can write"
        ) from error


def check_folder(path: Path) -> None:
    """Refuse a path that is taken by something other than a folder."""
    if os.path.lexists(path) and not path.is_dir():
        raise TvmsegError(f"{path} is not a folder; choose another place for the output")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report the system's refusal as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        raise TvmsegError(f"cannot write {path}: {error.strerror}; choose another place") from error


@contextmanager
def staging_folder(destination: Path) -> Iterator[Path]:
    """A temporary folder on the disk of `destination`, so that moving out of it is one rename."""
    with writing(destination):
        nearest = next(p for p in (destination, *destination.absolute().parents) if p.exists())
        inside = nearest.parent if nearest == destination and not nearest.is_dir() else nearest
        staging = tempfile.TemporaryDirectory(prefix=".tvmseg-", dir=inside)
    with staging as folder:
        yield Path(folder)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def move_files(names: Sequence[str], source: Path, destination: Path) -> None:
    """Move all of them, in order; or none, if something is in the way."""
    for name in names:
        if (destination / name).is_dir():
            raise TvmsegError(f"{destination / name} is a folder; move it, or choose another place")
        for parent in Path(name).parents:
            check_folder(destination / parent)
    with deferred_interrupts():
        for name in names:
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).replace(destination / name)


def check_file(path: Path) -> None:
    """Refuse now what `whole_file` would refuse after the work."""
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "a device or a pipe"
        raise TvmsegError(f"{path} is {kind}; give the name of a file")
    for parent in path.parents:
        check_folder(parent)
    with staging_folder(Path(os.path.realpath(path))):
        pass


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to; it becomes `path` only if the block succeeds."""
    check_file(path)
    path = Path(os.path.realpath(path))
    with staging_folder(path) as folder:
        yield folder / path.name
        move_files([path.name], folder, path.parent)
