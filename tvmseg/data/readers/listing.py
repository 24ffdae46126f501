"""What a folder holds, remembered while it is unchanged, since each of its files asks."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tvmseg.data.readers.sources import is_listed

CLOCK_TICK_NS = 20_000_000


@dataclass(frozen=True, eq=False)
class Listing:
    """The same object stands for the same contents, so it can key another cache."""

    files: list[Path]
    folders: dict[str, list[Path]]
    """By name, with letter case ignored."""
    suffixes: Counter[str]

    def count(self, *suffixes: str) -> int:
        return sum(self.suffixes[suffix] for suffix in suffixes)


def listing(folder: Path) -> Listing:
    state = folder.stat()
    # A second change within one tick of the file system's clock would leave the time as it is.
    if abs(time.time_ns() - state.st_ctime_ns) < CLOCK_TICK_NS:
        return _list.__wrapped__(folder)
    return _list(folder, state.st_ino, state.st_ctime_ns, state.st_mtime_ns)


def folders_below(top: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """With `top`, in sorted order. Links are followed, but not round a loop."""
    if (real := top.resolve()) not in above:
        yield top
        for namesakes in listing(top).folders.values():
            for folder in namesakes:
                yield from folders_below(folder, (*above, real))


@lru_cache(maxsize=32)
def _list(folder: Path, *state: int) -> Listing:
    files, folders = [], defaultdict(list)
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if not is_listed(path := folder / entry.name):
                continue
            if entry.is_dir():
                folders[entry.name.casefold()].append(path)
            else:
                files.append(path)
    return Listing(files, dict(folders), Counter(file.suffix.lower() for file in files))
