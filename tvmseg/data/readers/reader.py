"""What a reader is, and what it is given."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from tvmseg.data.recording import Frame, Part
from tvmseg.errors import TvmsegError, first_line
from tvmseg.preprocessing import Preprocessing


@dataclass(frozen=True)
class Source:
    """A file to read, or a folder that stands for one."""

    path: Path
    name: str
    """Unique within one read."""

    def frame(self, shape: tuple[int, ...] = ()) -> Frame:
        """For a file of one recording, whose folder is the sequence."""
        return Frame(self.name, str(self.path.parent), shape)

    def row_name(self, row: int, rows: int) -> str:
        return f"{self.name}/{row:0{max(4, len(str(rows - 1)))}}"


@dataclass(frozen=True)
class Reader:
    suffixes: tuple[str, ...]
    """In lower case, of the files that it may be offered."""
    holds: str
    """What a file of this format contains, for the error when no reader accepts one."""
    open: Callable[[Source, Preprocessing | None], Part | None]
    """Given the model's preprocessing if there is a model, check the header. None declines."""
    layout: Callable[[Path], Iterable[Path] | None] = lambda folder: None
    """For a folder in this format's layout, the sources in it; nothing else there is read."""
    companions: Callable[[Path], Iterable[Path]] = lambda file: ()
    """The files that belong to one of its own, and so are no sources when found in a folder."""
    is_stray: Callable[[Path], bool] = lambda file: False
    """Whether a file with its suffix, found in a folder, is plainly not meant as data."""


@contextmanager
def reading(path: Path, kind: str, damage: tuple[type[Exception], ...]) -> Iterator[None]:
    """Report a failure to read `path`. `damage` is what a library raises on a broken `kind`."""
    failures: tuple[type[Exception], ...] = OSError, *damage
    try:
        if path.is_file() and path.stat().st_size == 0:
            raise TvmsegError(f"{path} is empty; save it again, or remove it")
        yield
    except TvmsegError:
        raise
    except failures as error:
        if isinstance(error, OSError) and error.strerror:
            raise TvmsegError(f"cannot read {path}: {error.strerror}; check the file") from error
        raise TvmsegError(
            f"{path} is damaged, or is not {kind} ({first_line(error, 80)}); save it again"
        ) from error


def extra(module: str, name: str, purpose: object) -> ModuleType:
    """A module of the optional dependencies `tvmseg[name]`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise TvmsegError(
            f"{purpose} needs {module.partition('.')[0]}; run `pip install 'tvmseg[{name}]'`"
        ) from error
