"""Calls the compiled preparation, be it a bundle's or this machine's own."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tvmseg.errors import TvmsegError
from tvmseg.preparation.settings import MAX_POINTS, MAX_RESIZED_CELLS
from tvmseg.preprocessing import Preprocessing
from tvmseg.runtime.conversion import as_input
from tvmseg.runtime.interface import NOT_FINITE, PREPARATION_ERRORS, Status
from tvmseg.runtime.workspaces import Workspaces

CFunction: TypeAlias = Callable[..., int]


class Preparer(ABC):
    def __init__(self, preprocessing: Preprocessing, grid_type: str = "float32") -> None:
        self.preprocessing, self._grid_type = preprocessing, grid_type
        self._workspaces: Workspaces | None = None

    @abstractmethod
    def _function(self, name: str) -> CFunction:
        """One of those in templates/prepare.c."""

    def grid(self, points: ArrayLike, origin: ArrayLike) -> np.ndarray:
        self.preprocessing.check_takes_sweeps()
        table, sensor = _table(points), as_input(origin, "float32", "'origin'")
        if sensor.shape != (3,):
            raise TvmsegError(f"'origin' has shape {sensor.shape}; give the sensor's x, y and z")
        if self._workspaces is None:
            self._workspaces = Workspaces(self._function("grid_workspace_bytes")())
        grid = np.empty(self.preprocessing.shape, self._grid_type)
        workspace = self._workspaces.take()
        try:
            self._call("grid", table, len(table), table.shape[1], sensor, grid, workspace)
        finally:
            self._workspaces.give_back(workspace)
        return grid

    def resize(self, tensor: ArrayLike, shape: Sequence[int]) -> np.ndarray:
        array, rank = as_input(tensor, "float32"), len(self.preprocessing.shape)
        for each in (array.shape, tuple(shape)):
            is_whole = all(isinstance(side, int | np.integer) and side > 0 for side in each)
            if len(each) != rank or not is_whole or np.prod(each, dtype=float) > MAX_RESIZED_CELLS:
                raise TvmsegError(
                    f"cannot resize from or to shape {each}; "
                    f"give {rank} axes, with 1 to {MAX_RESIZED_CELLS:,} cells in all"
                )
        if array.shape == tuple(shape):
            return array.copy()
        resized = np.empty(shape, np.float32)
        had, wanted = (np.array(each.shape, np.int32) for each in (array, resized))
        self._call("resize", array, had, resized, wanted)
        return resized

    def prepare(self, tensor: ArrayLike) -> np.ndarray:
        array, shape = as_input(tensor, "float32"), self.preprocessing.shape
        if array.shape != shape and not self.preprocessing.resize:
            raise TvmsegError(f"the tensor has shape {array.shape}; this model takes {shape}")
        array = self.resize(array, shape)
        if self.preprocessing.normalise:
            self._call("normalise", array)
        return array

    def _call(self, name: str, *arguments: np.ndarray | int) -> None:
        plain = (a if isinstance(a, int) else ctypes.c_void_p(a.ctypes.data) for a in arguments)
        if status := self._function(name)(*plain):
            raise TvmsegError(PREPARATION_ERRORS.get(Status(status), NOT_FINITE))


def _table(points: ArrayLike) -> np.ndarray:
    # Before the conversion, which would copy them.
    if isinstance(points, np.ndarray) and points.ndim and len(points) > MAX_POINTS:
        raise TvmsegError(f"'points' has {len(points):,} rows; thin them to {MAX_POINTS:,}")
    table = as_input(points, "float32", "'points'")
    if table.ndim != 2 or table.shape[1] != 3:
        raise TvmsegError(f"'points' has shape {table.shape}; give N×3: x, y and z")
    return table
