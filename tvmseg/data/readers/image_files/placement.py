"""Where a volume lies in space, and the turn that brings it nearest to the world's axes."""

from dataclasses import dataclass

import numpy as np

TOLERANCE_IN_CELLS = 0.1


@dataclass(frozen=True)
class Turn:
    """It mirrors and reorders the leading axes. The default changes nothing."""

    mirrored: tuple[int, ...] = ()
    order: tuple[int, ...] = ()

    def shape(self, stored: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(stored[axis] for axis in self._axes(len(stored)))

    def apply(self, stored: np.ndarray) -> np.ndarray:
        return np.flip(stored, self.mirrored).transpose(self._axes(stored.ndim))

    def undo(self, turned: np.ndarray) -> np.ndarray:
        return np.flip(turned.transpose(np.argsort(self._axes(turned.ndim))), self.mirrored)

    def _axes(self, rank: int) -> tuple[int, ...]:
        return *self.order, *range(len(self.order), rank)


@dataclass(frozen=True, eq=False)
class Placement:
    affine: np.ndarray
    """4×4, from the stored indices to the world."""
    sides: tuple[int, ...]
    """Of the axes that lie in space, which are at most the first three."""
    turn: Turn

    def agrees_with(self, other: "Placement") -> bool:
        """Whether two volumes, of one shape once turned, have their cells in the same places."""
        spacing = np.linalg.norm(self.affine[:3, : len(self.sides)], axis=0).min()
        distance = np.abs(self._corners() - other._corners()).max()
        return bool(distance <= TOLERANCE_IN_CELLS * spacing)

    def _corners(self) -> np.ndarray:
        rank = len(self.sides)
        indices = np.moveaxis(np.indices((2,) * rank), 0, -1) * np.subtract(self.sides, 1)
        return self.turn.apply(indices @ self.affine[:3, :rank].T + self.affine[:3, 3])
