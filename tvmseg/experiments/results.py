"""What a study found."""

from dataclasses import dataclass
from pathlib import Path

from tvmseg.preprocessing import Preprocessing


@dataclass(frozen=True)
class MaskRow:
    """Of Table I: the mean squared error of the test inputs, rebuilt from c frequencies."""

    c: int
    square: float
    tailored: float


@dataclass(frozen=True)
class ModelRow:
    """Of Table II."""

    c: int
    layers: int
    average_precision: float
    """On the test split."""
    validation_average_precision: float
    time_us: float
    """The compiled model's median on one core, from input to mask."""
    weights: int
    epochs: int


@dataclass(frozen=True)
class Study:
    report: Path
    data: str
    simulated: bool
    shape: tuple[int, ...]
    preprocessing: Preprocessing | None
    training_samples: int
    validation_samples: int
    test_samples: int
    recipe: str
    seed: int
    target: str
    precision: str
    masks: list[MaskRow]
    models: list[ModelRow]
    mean_mask_average_precision: float
    """Of the baseline that ignores its input: each cell's share of positives in training."""
