"""How to train: on what loss, for how long and how fast."""

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

from tvmseg.errors import TvmsegError
from tvmseg.model.limits import check_epochs

RecipeName = Literal["default", "paper"]

REFERENCE_C = 512
"""The size that the settings were tuned for; other sizes are scaled from it."""
WORK = 8e12
"""Weights times samples seen. It bounds a training at minutes, unless the data is huge."""
LOSS_IN_WEIGHTS = 400_000
"""As many would take as long as a sample's loss."""
FEWEST_EPOCHS, MOST_EPOCHS, FEWEST_STEPS = 8, 100, 2000


def affordable_epochs(work: float, samples: int, weights: int) -> int:
    return max(FEWEST_EPOCHS, round(work / (samples * (weights + LOSS_IN_WEIGHTS))))


@dataclass(frozen=True)
class Recipe:
    epochs: int
    patience: int
    """Stop after this many epochs without a better validation loss."""
    batch_size: int
    learning_rate: float
    weight_decay: float = 0
    doubt: float | None = None
    """Of the labels, in a cross-entropy on cells. None takes the paper's loss in its place."""
    standardise: bool = False
    anneal: bool = False
    noise: float = 0
    thrift: float = 0
    """The price of hidden activity, relative to the loss. Compiled code skips a silent unit."""
    mirror: bool = False
    """Mirror samples at random along each axis, for data in which either way is as likely."""

    def rate_at(self, progress: float) -> float:
        """`progress` runs from 0 to 1."""
        if not self.anneal:
            return self.learning_rate
        return self.learning_rate * min(0.05 + progress / 0.05, (1 - progress) / 0.95, 1)


@dataclass(frozen=True)
class TrainingOptions:
    """What the user chose. None leaves it to the recipe."""

    recipe: str = "default"
    epochs: int | None = None
    mirror: bool | None = None

    def __post_init__(self) -> None:
        if self.recipe not in get_args(RecipeName):
            raise TvmsegError(f"there is no recipe {self.recipe!r}; choose default or paper")
        if self.epochs is not None:
            check_epochs(self.epochs)

    def recipe_for(
        self, c: int, layers: int, samples: int, *, is_grid: bool, is_fine_tuning: bool = False
    ) -> Recipe:
        if self.recipe == "paper":
            # The paper gives no settings, so these are the usual defaults of Adam and its batches.
            return Recipe(self.epochs or 1000, 1, 32, 1e-3, mirror=bool(self.mirror))
        # A small data set needs small batches, and more epochs, to make enough steps.
        batch_size, weights = min(256, max(8, samples // 16)), layers * c * c
        wanted = max(MOST_EPOCHS, FEWEST_STEPS * batch_size // samples)
        epochs = self.epochs or min(wanted, affordable_epochs(WORK, samples, weights))
        rate = 3e-3 * min(1, math.sqrt(REFERENCE_C / c))
        recipe = Recipe(
            *(epochs, max(20, epochs // 2), batch_size, rate),
            # However long the run, weights that nothing renews decay by the same factor.
            weight_decay=min(3, 22 / (rate * epochs * samples / batch_size), epochs / 20),
            # More costs accuracy, and buys most speed where a grid is mostly empty.
            doubt=0.06 if is_grid else 0.005,
            standardise=True,
            anneal=True,
            noise=min(0.6, 0.025 * math.sqrt(weights / samples)),
            thrift=0.15,
            mirror=is_grid if self.mirror is None else self.mirror,
        )
        if is_fine_tuning:
            return replace(recipe, learning_rate=rate / 10, weight_decay=0, noise=0.15)
        return recipe
