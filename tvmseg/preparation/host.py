"""The preparation's code for this machine: compiled at first use, then cached."""

import ctypes
import hashlib
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tvmseg.files import cache_folder, locked, using_cache
from tvmseg.preparation.calls import CFunction, Preparer
from tvmseg.preprocessing import CELL_SIZE, GRID_SHAPE, Preprocessing

PACKAGE = Path(__file__).parents[1]
SOURCES = "compiler/preparation/*.py", "compiler/templates/prepare.c", "preparation/settings.py"


def occupancy_grid(
    points: ArrayLike,
    origin: ArrayLike,
    *,
    shape: tuple[int, int] = GRID_SHAPE,
    cell_size: float = CELL_SIZE,
) -> np.ndarray:
    """The probability that each cell is occupied, as float32; 0.5 is unknown.

    `points` is N×3 and `origin` is the sensor's position, in metres: x forward, y left, z up,
    with the ground under the sensor near z = 0.
    """
    return preparer(Preprocessing(tuple(shape), cell_size)).grid(points, origin)


@cache
def preparer(preprocessing: Preprocessing) -> Preparer:
    return _HostPreparer(preprocessing)


class _HostPreparer(Preparer):
    def _function(self, name: str) -> CFunction:
        shape = self.preprocessing.shape
        # Each function has a library of its own, which as many models as possible share.
        if name == "resize":
            needed = Preprocessing((1,) * len(shape), resize=True)
        elif name == "normalise":
            needed = Preprocessing((self.preprocessing.cells,), normalise=True)
        else:
            needed = self.preprocessing
        return getattr(_library(needed), f"tvmseg_{name}")


@cache
def _library(preprocessing: Preprocessing) -> ctypes.CDLL:
    from tvmseg.target import load_target

    target = load_target("host")
    digest = hashlib.sha256(repr((preprocessing, target)).encode())
    for source in sorted(path for pattern in SOURCES for path in PACKAGE.glob(pattern)):
        digest.update(source.read_bytes())
    with using_cache():
        path = cache_folder("preparation") / f"{digest.hexdigest()[:24]}.so"
        with locked(path.parent):
            if not _is_whole(path):
                from tvmseg.compiler.preparation.library import build_library

                build_library(preprocessing, target, path)
                path.with_suffix(".sha256").write_bytes(_checksum(path))
        return ctypes.CDLL(str(path))


def _is_whole(library: Path) -> bool:
    """Loading one that was cut short would crash."""
    noted = library.with_suffix(".sha256")
    return library.is_file() and noted.is_file() and noted.read_bytes() == _checksum(library)


def _checksum(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()
