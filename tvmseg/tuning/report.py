"""What a tuning run found."""

from dataclasses import dataclass
from pathlib import Path

from tvmseg.choices import Site
from tvmseg.records.store import Unit
from tvmseg.target import Precision


@dataclass(frozen=True)
class TunedKernel:
    site: Site
    before: float | None
    """None for the order of axes, and for a kernel that only another order has."""
    after: float | None


@dataclass(frozen=True)
class TunedModel:
    name: str
    inputs: str
    before: float
    after: float
    """Of a call in the final race. They are the same if the default is kept."""
    is_tuned: bool
    verdict: str
    kernels: list[TunedKernel]
    schedules: int
    """Of single workloads, tried in this run."""
    resumed: int
    """Those that earlier runs had tried."""
    rejected: dict[str, int]
    """For each reason, how often."""
    progress: list[tuple[float, float]]
    """The seconds of search, and the best one's expected share of the default's cost by then."""
    record: Path

    @property
    def speedup(self) -> float:
        return self.before / self.after


@dataclass(frozen=True)
class Tuning:
    target: str
    precision: Precision
    measured_on: str
    unit: Unit
    models: list[TunedModel]
    seconds: float
    records: Path
    plot: Path
