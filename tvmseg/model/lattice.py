"""A tensor's cells as interleaved lattices, each of which is a fair sample of them all.

A step of training looks at one lattice. That costs a sixteenth of a 256×256 grid and, unlike a
coarser grid, leaves no frequency unseen.
"""

import math
from dataclasses import dataclass

import numpy as np

MOST_CELLS = 4096


@dataclass(frozen=True)
class Lattices:
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(shape: tuple[int, ...]) -> "Lattices":
        lattices = Lattices(shape, (1,) * len(shape))
        while lattices.cells > MOST_CELLS:
            longest = np.argmax(lattices.sides)
            strides = (n * (1 + (axis == longest)) for axis, n in enumerate(lattices.strides))
            lattices = Lattices(shape, tuple(map(int, strides)))
        return lattices

    def __len__(self) -> int:
        return math.prod(self.strides)

    @property
    def sides(self) -> tuple[int, ...]:
        """Of one lattice. Where a stride does not divide its axis, some reach past the end."""
        return tuple(-(-n // stride) for n, stride in zip(self.shape, self.strides, strict=True))

    @property
    def cells(self) -> int:
        return math.prod(self.sides)

    @property
    def overhangs(self) -> bool:
        return len(self) * self.cells > math.prod(self.shape)

    def pack(self, flags: np.ndarray) -> np.ndarray:
        """uint8 [lattices, bytes]; zeros stand beyond the tensor's end."""
        pairs = list(zip(self.sides, self.strides, strict=True))
        if self.overhangs:
            whole = np.zeros([side * stride for side, stride in pairs], bool)
            whole[tuple(map(slice, self.shape))] = flags
            flags = whole
        axes = range(2 * len(pairs))
        apart = flags.reshape(np.ravel(pairs)).transpose(*axes[1::2], *axes[::2])
        return np.packbits(np.ascontiguousarray(apart).reshape(len(self), -1), axis=1)

    def unpack(self, bits: np.ndarray) -> np.ndarray:
        """From uint8 [N, bytes] of one lattice to 0 and 1 in [N, cells]."""
        return np.unpackbits(bits, axis=1, count=self.cells)

    def positions(self, number: int) -> list[np.ndarray]:
        """On each axis, those of a lattice's cells; the last stands in for any beyond it."""
        starts = np.unravel_index(number, self.strides)
        axes = zip(starts, self.strides, self.sides, self.shape, strict=True)
        return [np.minimum(at + step * np.arange(side), n - 1) for at, step, side, n in axes]
