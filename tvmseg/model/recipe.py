"""How long and how fast to train."""

import math
from dataclasses import dataclass, replace

REFERENCE_C = 512
"""The size that the settings were tuned for; other sizes are scaled from it."""


@dataclass(frozen=True)
class Recipe:
    max_epochs: int = 100
    patience: int = 20
    """Stop after this many epochs without a better validation loss."""
    batch_size: int = 256
    learning_rate: float = 3e-3
    weight_decay: float = 0.3
    mirror: bool = False
    """Mirror samples at random along each axis, for data in which either way is as likely."""
    threads: int | None = None
    """None leaves the number to PyTorch."""


def general_recipe(c: int) -> Recipe:
    return Recipe(learning_rate=Recipe.learning_rate * min(1, math.sqrt(REFERENCE_C / c)))


def simulated_recipe(c: int) -> Recipe:
    """A wider network gets fewer epochs, so that first use takes minutes.

    One thread gives the same weights on any number of cores, and does not stall on a busy machine.
    """
    epochs = min(max(round(30 * REFERENCE_C / c), 4), Recipe.max_epochs)
    return replace(general_recipe(c), max_epochs=epochs, mirror=True, threads=1)
