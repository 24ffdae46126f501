"""Find the files behind a list of paths, and give each a name of its own."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from tvmseg.data.readers.reader import Reader, Source
from tvmseg.errors import TvmsegError
from tvmseg.files import RESULT_MARK

FORMATS = "docs/data.md lists the formats"
Found = tuple[Path, Sequence[Reader]]
"""A source, and the readers that may take it."""


def find_sources(
    paths: Sequence[str | Path], readers: Sequence[Reader]
) -> list[tuple[Source, Sequence[Reader]]]:
    """The files in the order given, each once, named from the folder that holds all `paths`."""
    if not paths:
        raise TvmsegError(f"no data was given; name files or folders ({FORMATS})")
    found: dict[Path, Found] = {}
    folders = []
    for given in paths:
        # Unlike resolve(), this keeps the names of links, which are the names that users know.
        path = Path(os.path.normpath(Path(given).absolute()))
        try:
            here = _sources_at(path, readers)
            for each in here:
                found.setdefault(each[0].resolve(), each)
        except OSError as error:
            raise TvmsegError(
                f"cannot read {error.filename}: {error.strerror}; check the path"
            ) from error
        folders.append(path.parent if here[0][0] == path else path)
    names = _unique_names(list(found.values()), Path(os.path.commonpath(folders)))
    return [
        (Source(file, name), takers)
        for (file, takers), name in zip(found.values(), names, strict=True)
    ]


def readers_for(file: Path, readers: Sequence[Reader]) -> list[Reader]:
    return [reader for reader in readers if file.name.lower().endswith(reader.suffixes)]


def is_listed(entry: Path) -> bool:
    """Hidden files and our own results are no data."""
    return not entry.name.startswith(".") and RESULT_MARK not in entry.name


def _sources_at(path: Path, readers: Sequence[Reader]) -> list[Found]:
    path.stat()
    if path.is_dir():
        found = list(_walk(path, readers, set()))
        owned = {
            companion.resolve()
            for file, takers in found
            for reader in takers
            for companion in reader.companions(file)
        }
        found = [each for each in found if not owned or each[0].resolve() not in owned]
        if not found:
            raise TvmsegError(f"{path} holds no data; give a folder that does ({FORMATS})")
        return found
    if not (takers := readers_for(path, readers)):
        raise TvmsegError(f"{path} is not of a known format; give one that is ({FORMATS})")
    return [(_checked(path), takers)]


def _walk(folder: Path, readers: Sequence[Reader], visited: set[Path]) -> Iterator[Found]:
    """In sorted order. Links are followed, but not round a loop."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    for reader in readers:
        if (sources := reader.layout(folder)) is not None:
            yield from ((path if path.is_dir() else _checked(path), [reader]) for path in sources)
            return
    for entry in filter(is_listed, sorted(folder.iterdir())):
        if entry.is_dir():
            yield from _walk(entry, readers, visited)
        elif takers := readers_for(entry, readers):
            _checked(entry)
            if takers := [reader for reader in takers if not reader.is_stray(entry)]:
                yield entry, takers


def _checked(file: Path) -> Path:
    if not file.is_file():
        raise TvmsegError(f"{file} is a broken link or a special file; replace or remove it")
    return file


def _unique_names(found: list[Found], root: Path) -> Iterator[str]:
    plain = [PurePosixPath(_stem(*each).relative_to(root).as_posix()) for each in found]
    # A stack's rows are named as if in a folder, so no file may share a folder's name.
    taken = {str(folder).casefold() for name in plain for folder in name.parents}
    for stem in plain:
        name, copy = str(stem), 1
        while name.casefold() in taken:
            copy += 1
            name = f"{stem}-{copy}"
        taken.add(name.casefold())
        yield name


def _stem(file: Path, readers: Sequence[Reader]) -> Path:
    suffixes = (suffix for reader in readers for suffix in reader.suffixes)
    length = max((len(each) for each in suffixes if file.name.lower().endswith(each)), default=0)
    return file.with_name(file.name[: len(file.name) - length] or file.name)
