"""Data as its makers ship it, before a model's preprocessing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import numpy as np

from tvmseg.files import RESULT_MARK
from tvmseg.preprocessing import Preprocessing

if TYPE_CHECKING:
    from tvmseg.data.samples import Sample

Kind = Literal["sweeps", "maps", "images", "arrays", "prepared"]
"""It decides the preprocessing of a new model. Images may have any rank."""


class Frame(NamedTuple):
    """What a file's header says of one recording."""

    name: str
    sequence: str
    shape: tuple[int, ...] = ()
    """Of a tensor or a map."""
    cell_size: float | None = None
    """Of a map, in metres."""


class Recording:
    """One sweep, tensor or map."""

    @staticmethod
    def count(frame: Frame, preprocessing: Preprocessing) -> int:
        """How many samples it will make. What the header shows to be unfit is refused here."""
        raise NotImplementedError

    def samples(self, frame: Frame, preprocessing: Preprocessing) -> Iterator["Sample"]:
        raise NotImplementedError

    def restore(self, results: Sequence[np.ndarray], preprocessing: Preprocessing) -> np.ndarray:
        """From a float32 result for each of its samples to one in its own geometry."""
        return results[0]

    def is_reshaped(self, preprocessing: Preprocessing) -> bool:
        """Whether its results need `restore`."""
        return False


Save: TypeAlias = Callable[[Frame, Recording, np.ndarray], Path]
"""Writes a recording's mask, and returns the file or folder that holds it."""
Saver: TypeAlias = Callable[[Path], AbstractContextManager[Save]]
"""Opens the results of one part in a folder. Their names must contain RESULT_MARK."""


def result_path(folder: Path, name: str, ending: str) -> Path:
    path = folder / f"{name}{RESULT_MARK}{ending}"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def save_arrays(folder: Path) -> Iterator[Save]:
    def save(frame: Frame, _: Recording, mask: np.ndarray) -> Path:
        np.save(path := result_path(folder, frame.name, "mask.npy"), mask)
        return path

    yield save


@dataclass(frozen=True, eq=False)
class Part:
    """The recordings of one file. Dask sends it to workers, so it holds no values or open file."""

    path: Path
    kind: Kind
    recording: type[Recording]
    frames: Sequence[Frame]
    read: Callable[[Sequence[int]], Iterator[Recording]]
    """The recordings with these numbers, which ascend."""
    companions: tuple[Path, ...] = ()
    """The other files that it reads, such as labels."""
    saver: Saver = save_arrays
    prepared_as: Preprocessing | None = None
    """Of the kind "prepared"."""
    is_simulated: bool = False
