"""Builds and runs one model's trials, and says what became of each candidate."""

import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic, sleep

import numpy as np
from tvm.s_tir.meta_schedule.builder import BuilderInput
from tvm.s_tir.meta_schedule.runner import RunnerFuture, RunnerInput, RunnerResult
from tvm.target import Target

from tvmseg.choices import Workload
from tvmseg.errors import TvmsegError
from tvmseg.interrupts import deferred_interrupts
from tvmseg.tuning.builder import TrialBuilder
from tvmseg.tuning.history import FAILED
from tvmseg.tuning.runner import TrialRunner
from tvmseg.tuning.traces import Candidate, trial_module
from tvmseg.tuning.trial import Entrant, Trial

POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Costs:
    """Of one call."""

    whole: float
    kernels: dict[Workload, float]
    transforms: list[Workload]


@dataclass(frozen=True)
class Built:
    candidates: list[Candidate]
    """The first is the reference, against which the others are held."""
    folder: str
    error: str | None


@dataclass(frozen=True)
class Outcome:
    built: Built
    costs: list[Costs | None]
    """None for a candidate that may not win."""
    error: str | None = None
    """If the trial as a whole failed; then there are no costs."""

    @property
    def reason(self) -> str:
        """For a failure."""
        return self.error or "the output is not the model's"


@dataclass(frozen=True)
class Running:
    built: Built
    future: RunnerFuture | None


@dataclass(frozen=True)
class Lab:
    builder: TrialBuilder
    runner: TrialRunner
    target: Target
    on_wait: Callable[[str | None], None]
    """Is told why the device is absent, or None."""

    @deferred_interrupts()
    def build(self, trials: Sequence[list[Candidate]]) -> list[Built]:
        inputs = [BuilderInput(trial_module(candidates), self.target) for candidates in trials]
        pairs = zip(trials, self.builder.build(inputs), strict=True)
        return [Built(each, str(r.artifact_path), r.error_msg) for each, r in pairs]

    @deferred_interrupts()
    def start(self, built: Built) -> Running:
        if built.error:
            return Running(built, None)
        return Running(built, *self.runner.run([RunnerInput(built.folder, "cpu", [])]))

    def wait(self, running: list[Running], most: int, deadline: float = np.inf) -> list[Outcome]:
        """Take from `running` what has ended, until `most` are left or the time is up."""
        outcomes = []
        while True:
            with deferred_interrupts():
                for each in [each for each in running if not each.future or each.future.done()]:
                    running.remove(each)
                    outcomes.append(self._outcome(each))
            if len(running) <= most or monotonic() > deadline:
                return outcomes
            self.on_wait(self.runner.absence)
            sleep(POLL_SECONDS)

    def discard(self, built: Built) -> None:
        shutil.rmtree(built.folder, ignore_errors=True)

    def _outcome(self, running: Running) -> Outcome:
        built = running.built
        result = running.future.result() if running.future else RunnerResult(None, built.error)
        if result.error_msg and self.runner.is_lost:
            raise TvmsegError(f"{result.error_msg}; the trials so far are kept")
        if result.error_msg:
            return Outcome(built, [], str(result.error_msg))
        trial = Trial.read(built.folder)
        table = np.reshape([float(cost) for cost in result.run_secs], (-1, trial.slots))
        return Outcome(built, [*map(_costs, trial.entrants, table)])


def _costs(entrant: Entrant, row: np.ndarray) -> Costs | None:
    if row[-1] >= FAILED:
        return None
    kernels = Counter[Workload]()
    for call, cost in zip(entrant.calls, row, strict=False):
        if call.workload:
            kernels[call.workload] += cost.item()
    return Costs(float(row[-1]), dict(kernels), entrant.transforms)
