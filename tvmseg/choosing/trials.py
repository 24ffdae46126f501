"""Each model at each precision: compiled, measured, and held against the budget."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tvmseg.choosing.budget import Budget, memory_text
from tvmseg.choosing.lineup import Entrant, Paths
from tvmseg.choosing.ranking import pareto_front
from tvmseg.choosing.report import Candidate
from tvmseg.choosing.rig import Rig
from tvmseg.data import Samples
from tvmseg.errors import TvmsegError
from tvmseg.progress import note
from tvmseg.target import Precision


@dataclass(frozen=True)
class Trial:
    entrant: Entrant
    precision: Precision

    @property
    def name(self) -> str:
        return f"{self.entrant.name}-{self.precision}"


def run_trials(
    trials: Sequence[Trial], rig: Rig, budget: Budget, data: Paths, samples: Samples, work: Path
) -> list[Candidate]:
    """The bundles of the Pareto front stay in `work`, each under its candidate's name."""
    candidates: list[Candidate] = []
    for number, trial in enumerate(trials, start=1):
        title = f"[{number}/{len(trials)}] {trial.name}"
        candidate = _unmeasured(trial, budget)
        if candidate.too_large:
            note(f"{title}: skipped, since its weights take {memory_text(candidate.memory_bytes)}.")
            candidates.append(candidate)
            continue
        note(title)
        try:
            bundle = rig.compile(trial.entrant.file(), trial.precision, work / trial.name)
            figures = rig.measure(bundle, data, samples)
        except TvmsegError as error:
            raise TvmsegError(f"{trial.name}: {error}") from error
        memory = figures.weight_bytes + figures.workspace_bytes
        candidate = replace(
            candidate,
            c=bundle.manifest.c,
            memory_bytes=memory,
            measured=figures,
            too_slow=_exceeds(figures.slowest, budget.cost),
            too_large=_exceeds(memory, budget.memory_bytes),
        )
        note(
            f"Average precision {figures.average_precision:.3f}, {candidate.costs_text(rig.unit)}."
        )
        contenders = [*pareto_front(candidates), candidate]
        # Together, the bundles of the default candidates would take about a gigabyte.
        for beaten in set(contenders) - set(pareto_front(contenders)):
            shutil.rmtree(work / beaten.name)
        candidates.append(candidate)
    return candidates


def _unmeasured(trial: Trial, budget: Budget) -> Candidate:
    entrant, least = trial.entrant, trial.entrant.least_bytes(trial.precision)
    return Candidate(
        *(trial.name, entrant.name, entrant.c, entrant.layers, trial.precision),
        memory_bytes=least,
        measured=None,
        too_slow=False,
        too_large=_exceeds(least, budget.memory_bytes),
    )


def _exceeds(amount: float, limit: float | None) -> bool:
    return limit is not None and amount > limit
