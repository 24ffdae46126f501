"""The preprocessing that suits a data set, for a model that is yet to be trained."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from tvmseg.data.checks import check_shape
from tvmseg.data.recording import Part
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import CELL_SIZE, GRID_SHAPE, Preprocessing

MOST_CELLS = 2**20
"""Larger images are shrunk to this: a few thousand frequencies hold no finer detail."""
ROUND_SIDE = 8
"""Where a side is ours to choose, a multiple of this folds three times and fills vectors."""


@dataclass(frozen=True)
class Wishes:
    """What the user asked for. The data decides what is None."""

    shape: tuple[int, ...] | None = None
    cell_size: float | None = None
    normalise: bool | None = None

    @staticmethod
    def of(
        shape: Sequence[int] | None, cell_size: float | None, normalise: bool | None
    ) -> "Wishes":
        if shape is not None:
            if not isinstance(shape, Sequence) or not all(
                isinstance(side, Integral) and side > 0 for side in shape
            ):
                raise TvmsegError(f"the shape is {shape!r}; give whole numbers above 0")
            check_shape(shape := tuple(map(int, shape)), None, "the model's input")
        if not isinstance(cell_size, Real | None):
            raise TvmsegError(f"the cell size is {cell_size!r}; give a number of metres")
        return Wishes(shape, None if cell_size is None else float(cell_size), normalise)

    def check(self, fixed: Preprocessing, owner: object) -> Preprocessing:
        """`fixed`, unless a wish contradicts it."""
        for name, wish in vars(self).items():
            if wish not in (None, getattr(fixed, name)):
                raise TvmsegError(f"{owner} is for {fixed}; leave the {name} option out")
        return fixed


def preprocessing_for(parts: Sequence[Part], wishes: Wishes) -> Preprocessing:
    first = {part.kind: part for part in reversed(parts)}
    if store := first.get("prepared"):
        assert store.prepared_as is not None
        return wishes.check(store.prepared_as, store.path)
    normalise = "images" in first if wishes.normalise is None else wishes.normalise
    if grid := first.get("sweeps") or first.get("maps"):
        if "images" in first:
            raise TvmsegError(
                f"{first['images'].path} is an image and {grid.path} makes an occupancy grid; "
                "give data of one kind"
            )
        own = grid.frames[0].cell_size or CELL_SIZE
        cell_size = own if wishes.cell_size is None else wishes.cell_size
        return Preprocessing(wishes.shape or GRID_SHAPE, cell_size, normalise=normalise)
    resize = ("images" in first or wishes.shape is not None) and wishes.cell_size is None
    shape = wishes.shape or (_typical_shape(parts) if resize else parts[0].frames[0].shape)
    return Preprocessing(shape, wishes.cell_size, resize, normalise)


def _typical_shape(parts: Sequence[Part]) -> tuple[int, ...]:
    shapes = [frame.shape for part in parts for frame in part.frames]
    rank = int(np.bincount([*map(len, shapes)]).argmax())  # The others will be refused by name.
    sides = np.array([shape for shape in shapes if len(shape) == rank])
    median = np.median(sides, axis=0)
    shrink = min(1, MOST_CELLS / math.prod(median)) ** (1 / rank)
    is_settled = (sides == sides[0]).all(axis=0) & (shrink == 1)
    chosen = np.maximum(np.round(median * shrink), 1)
    rounded = np.round(chosen / ROUND_SIDE) * ROUND_SIDE
    return tuple(map(int, np.where(is_settled | (chosen < 2 * ROUND_SIDE), chosen, rounded)))
