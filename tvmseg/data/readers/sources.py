"""Find the files behind a list of paths, and give each a name of its own."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from tvmseg.data.readers.reader import Source
from tvmseg.errors import TvmsegError
from tvmseg.files import RESULT_MARK


def find_sources(paths: Sequence[str | Path], suffixes: Sequence[str]) -> list[Source]:
    """The files in the order given, each once, named from the folder that holds all `paths`."""
    if not paths:
        raise TvmsegError(f"no data was given; name {' or '.join(suffixes)} files, or a folder")
    files: dict[Path, Path] = {}
    folders = []
    for given in paths:
        # Unlike resolve(), this keeps the names of links, which are the names that users know.
        path = Path(os.path.normpath(Path(given).absolute()))
        try:
            for file in _files_at(path, suffixes):
                files.setdefault(file.resolve(), file)
        except OSError as error:
            raise TvmsegError(
                f"cannot read {error.filename}: {error.strerror}; check the path"
            ) from error
        folders.append(path if path.is_dir() else path.parent)
    names = _unique_names(list(files.values()), Path(os.path.commonpath(folders)))
    return [Source(file, name) for file, name in zip(files.values(), names, strict=True)]


def _files_at(path: Path, suffixes: Sequence[str]) -> list[Path]:
    path.stat()
    kinds = " or ".join(suffixes)
    if path.is_dir():
        files = [file for file in _walk(path, set()) if file.suffix.lower() in suffixes]
        if not files:
            raise TvmsegError(f"{path} holds no {kinds} file; give a folder that does")
    elif path.suffix.lower() in suffixes:
        files = [path]
    else:
        raise TvmsegError(f"{path} is not of a known format; give a {kinds} file, or a folder")
    for file in files:
        if not file.is_file():
            raise TvmsegError(f"{file} is a broken link or a special file; replace or remove it")
    return files


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Sorted files, less hidden ones and our results. Links are followed, but not round a loop."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    for entry in sorted(folder.iterdir()):
        if not entry.name.startswith(".") and RESULT_MARK not in entry.name:
            yield from _walk(entry, visited) if entry.is_dir() else [entry]


def _unique_names(files: list[Path], root: Path) -> Iterator[str]:
    plain = [PurePosixPath(file.relative_to(root).with_suffix("").as_posix()) for file in files]
    # A stack's rows are named as if in a folder, so no file may share a folder's name.
    taken = {str(folder).casefold() for name in plain for folder in name.parents}
    for stem in plain:
        name, copy = str(stem), 1
        while name.casefold() in taken:
            copy += 1
            name = f"{stem}-{copy}"
        taken.add(name.casefold())
        yield name
