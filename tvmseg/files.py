"""Where files go, and how they appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tvmseg.errors import TvmsegError


def cache_folder(name: str) -> Path:
    """A folder in the user's cache, which `TVMSEG_CACHE` moves."""
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("TVMSEG_CACHE") or user_cache_path("tvmseg")).absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def staging_folder(destination: Path) -> Iterator[Path]:
    """A temporary folder beside `destination`, so that moving out of it is one rename."""
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        staging = tempfile.TemporaryDirectory(prefix=".tvmseg-", dir=destination.parent)
    except OSError as error:
        raise TvmsegError(
            f"cannot write {destination}: {error.strerror}; choose another place"
        ) from error
    with staging as folder:
        yield Path(folder)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to; it becomes `path` only if the block succeeds."""
    if path.is_dir():
        raise TvmsegError(f"{path} is a folder; give the name of a file")
    with staging_folder(path) as folder:
        yield folder / path.name
        (folder / path.name).replace(path)
