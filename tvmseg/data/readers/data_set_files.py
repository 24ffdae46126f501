"""Finding and pairing the files of a data set that spreads each sweep over several folders."""

from collections.abc import Callable, Iterable
from functools import lru_cache, wraps
from pathlib import Path
from typing import TypeVar

from tvmseg.data.readers.reader import reading
from tvmseg.data.readers.sources import is_listed
from tvmseg.errors import TvmsegError

Contents = TypeVar("Contents")


def files_in(folder: Path, suffix: str) -> list[Path]:
    """In sorted order. A folder that is absent has none."""
    entries = filter(is_listed, folder.iterdir()) if folder.is_dir() else ()
    return sorted((entry for entry in entries if entry.name.lower().endswith(suffix)), key=str)


def companion(path: Path, of: Path) -> Path:
    if not path.is_file():
        raise TvmsegError(f"{of} needs {path}, which is missing; download or restore it")
    return path


def paired_sweeps(folder: Path, suffix: str, companions: Iterable[Path]) -> list[Path]:
    """The sweep files in `folder`, which must have one for each of `companions`."""
    sweeps = files_in(folder, suffix)
    if not sweeps:
        raise no_sweeps_in(folder)
    stems = {sweep.stem for sweep in sweeps}
    for file in companions:
        if file.stem not in stems:
            raise TvmsegError(
                f"{file} has no {file.stem}{suffix} in {folder}; "
                "add it, or give that folder to read only the sweeps in it"
            )
    return sweeps


def no_sweeps_in(folder: Path) -> TvmsegError:
    return TvmsegError(
        f"{folder} is missing or holds no sweeps; download the data set's LiDAR files into it"
    )


def beside_the_sweeps(path: Path, data_set: str, sweeps: Path) -> TvmsegError:
    return TvmsegError(f"{path} is a part of {data_set} without sweeps; give {sweeps}")


def read_once(read: Callable[[Path], Contents]) -> Callable[[Path], Contents]:
    """For a file that many sweeps share: keep what it holds until it changes."""

    @lru_cache(maxsize=8)
    def remembered(path: Path, *_: int) -> Contents:
        return read(path)

    @wraps(read)
    def current(path: Path) -> Contents:
        with reading(path, "a file", ()):
            state = path.stat()
        return remembered(path, state.st_size, state.st_mtime_ns, state.st_ctime_ns)

    return current
