"""What `choose` returns."""

from dataclasses import dataclass
from pathlib import Path

from tvmseg.choosing.budget import Budget, cost_text, memory_text
from tvmseg.target import Precision


@dataclass(frozen=True)
class Measurement:
    average_precision: float
    slowest: float
    """Of a call on the slowest input, in the report's unit. This is what must fit."""
    median: float
    weight_bytes: int
    workspace_bytes: int
    tensor_bytes: int
    """The input and the outputs. They are the caller's, and outside the budget."""
    is_tuned: bool = False
    """Whether a tuning record changed any schedule."""


@dataclass(frozen=True)
class Candidate:
    name: str
    """The model's and the precision, as in the name of its bundle."""
    model: str
    c: int | None
    layers: int | None
    precision: Precision
    memory_bytes: int
    """Weights and workspace; without a measurement, the dense layers' weights alone."""
    measured: Measurement | None
    """None if those weights already exceed the budget."""
    too_slow: bool
    too_large: bool

    @property
    def fits(self) -> bool:
        return not (self.too_slow or self.too_large)

    def costs_text(self, unit: str) -> str:
        memory = memory_text(self.memory_bytes)
        if self.measured is None:
            return f"at least {memory}"
        return f"{cost_text(self.measured.slowest, unit)} and {memory}"


@dataclass(frozen=True)
class Choice:
    target: str
    executed_on: str
    unit: str
    """`µs`; under emulation, `instructions` or `packets`."""
    budget: Budget
    tie: float
    models: str
    scored_on: str
    """These two say where the models and the labelled data come from."""
    candidates: list[Candidate]
    front: list[str]
    """Of those within the memory budget, the ones that nothing faster matches; fastest first."""
    best: Candidate | None
    tied: list[str]
    """The others that fit and are within `tie` of the most accurate one that does."""
    nearest: Candidate | None
    """Only if nothing fits."""
    bundle: Path | None
    command: str | None
    """These two are the best one's: its bundle, and what compiles it again."""
    plot: Path

    @property
    def budget_text(self) -> str:
        cost, memory = self.budget.cost, self.budget.memory_bytes
        limits = cost and cost_text(cost, self.unit), memory and memory_text(memory)
        return " and ".join(limit for limit in limits if limit)
