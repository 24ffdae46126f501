"""Aligned memory for calls, of which each thread needs its own."""

import numpy as np

from tvmseg.runtime.interface import WORKSPACE_ALIGNMENT


class Workspaces:
    def __init__(self, size: int) -> None:
        self._size, self._idle = size, list[np.ndarray]()
        self.give_back = self._idle.append

    def take(self) -> np.ndarray:
        try:
            return self._idle.pop()  # Atomic, as is appending.
        except IndexError:
            memory = np.empty(self._size + WORKSPACE_ALIGNMENT, np.uint8)
            return memory[-memory.ctypes.data % WORKSPACE_ALIGNMENT :]
