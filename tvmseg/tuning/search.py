"""Proposes one model's trials and learns from them.

The order of the axes comes first, since it decides which kernels there are; it is judged by the
whole call. Each kernel is then judged by its own time, against the default's in the same trial.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from math import prod
from random import Random

from tvmseg.choices import DEFAULT, Choices, Chooser, Site, Workload
from tvmseg.errors import TvmsegError
from tvmseg.tuning.history import FAILED, History
from tvmseg.tuning.lab import Costs, Outcome
from tvmseg.tuning.ranking import Ranking
from tvmseg.tuning.space import Evidence, knobs_of
from tvmseg.tuning.traces import Candidate, changed

NOISE = 0.03
ALWAYS_VARIED = 0.2
"""A kernel with this share of a call changes in every candidate, and a smaller one less often."""
ORDER_TRIALS = 3
"""For an order that may be the best."""
MOST_MISSES = 3
"""Of the default alone, in a row."""


class Search:
    def __init__(self, history: History, evidence: Evidence, recorded: Chooser) -> None:
        """What is `recorded` for a workload is tried first."""
        self.history, self._evidence, self._recorded = history, evidence, recorded
        self._random = Random(len(history))
        self._taken: dict[Workload, set[Choices]] = {}
        self._retries = deque[list[Candidate]]()
        self._suspects: list[Candidate] = []
        self._misses = 0
        self._default: Costs | None = None
        self._references: dict[frozenset[tuple[Workload, Choices]], Costs] = {}
        """The default kernels' costs, for each choice of orders."""
        self.crashes = self.measured = 0
        self.last_failure: str | None = None

    @property
    def best(self) -> Candidate:
        return self._orders | changed({w: self._ranking(w).ranked()[0] for w in self._kernels})

    @property
    def workloads(self) -> list[Workload]:
        """Of the best, as far as they have been seen."""
        return [*self._transforms, *self._kernels]

    @property
    def is_ready(self) -> bool:
        """Whether the default kernels of the best orders have been measured."""
        return bool(self._kernels)

    def refuse(self, candidate: Candidate) -> None:
        """None of its schedules may win again, since any of them may be the faulty one."""
        for workload, choices in candidate.items():
            self.history.add(Site(workload=workload, choices=choices), FAILED)

    @property
    def costs(self) -> tuple[float, float] | None:
        """Of a call by default, and as the best is expected to take."""
        if self._default is None:
            return None
        shares = {w: self._ranking(w).share(choices) for w, choices in self.best.items()}
        saved = sum(part * (1 - shares.get(w, 1)) for w, part in self._kernels.items())
        ordered = prod(shares[workload] for workload in self._orders)
        return self._default.whole, self._default.whole * ordered * (1 - saved)

    def propose(self, size: int) -> list[Candidate]:
        """A trial: the reference, the best so far, and about `size` new candidates."""
        if self._retries:
            return self._retries.popleft()
        if orders := [*islice(self._other_orders(), size + 1)]:
            return [{}, *orders]
        reference, best = self._orders, self.best
        if not self._kernels:
            return [reference]
        hopeful = best | {w: self._ranking(w).ranked(doubt=-1)[0] for w in self._kernels}
        trial = [reference, best, changed(hopeful), *(self._varied(best) for _ in range(size))]
        return [each for n, each in enumerate(trial) if each not in trial[:n]]

    def learn(self, outcome: Outcome) -> None:
        reference, *others = outcome.built.candidates
        if not (outcome.costs and all(outcome.costs)):
            self.last_failure = outcome.reason
        if outcome.error is None and (base := outcome.costs[0]):
            self._misses = 0
            self._references[frozenset(reference.items())] = base
            self._default = self._default if reference else base
            self._learn_costs(reference, base, [*zip(others, outcome.costs[1:], strict=True)])
        elif len(others) > 1:
            half = len(others) // 2
            self._retries += [[reference, *others[:half]], [reference, *others[half:]]]
        elif others:
            self._suspect(reference, others[0], is_proven=False)
        else:
            self._miss(reference, outcome.reason)

    def _learn_costs(
        self, reference: Candidate, base: Costs, others: list[tuple[Candidate, Costs | None]]
    ) -> None:
        seen: dict[Site, list[float]] = {}
        for candidate, costs in others:
            if costs is None:
                self._suspect(reference, candidate, is_proven=True)
                continue
            self.measured += 1
            for workload, choices in _changes(reference, candidate).items():
                now, then = costs.whole, base.whole
                if workload.is_kernel:
                    now, then = costs.kernels[workload], base.kernels[workload]
                if now > 0 and then > 0:  # A board's clock may be too coarse for a small kernel.
                    seen.setdefault(Site(workload=workload, choices=choices), []).append(now / then)
        # The candidates that share a kernel share its luck too, so they count once.
        for site, shares in seen.items():
            self.history.add(site, sum(shares) / len(shares))

    def _suspect(self, reference: Candidate, candidate: Candidate, is_proven: bool) -> None:
        """Narrow a failure down to one workload. Unless it is proven, a board may be to blame."""
        changes = _changes(reference, candidate)
        if len(changes) > 1:
            self._retries.append([reference, *(reference | {w: c} for w, c in changes.items())])
        elif is_proven or candidate in self._suspects:
            self.crashes += not is_proven
            ((workload, choices),) = changes.items()
            self.history.add(Site(workload=workload, choices=choices), FAILED)
        else:
            self._suspects.append(candidate)
            self._retries += [[reference], [reference, candidate]]

    def _miss(self, reference: Candidate, reason: str) -> None:
        self._misses += 1
        if self._misses >= MOST_MISSES:
            raise TvmsegError(
                f"no trial could be measured ({reason}); check the model and the device with "
                "`tvmseg verify`"
            )
        self._retries.appendleft([reference])

    @property
    def _transforms(self) -> list[Workload]:
        return self._default.transforms if self._default else []

    @property
    def _orders(self) -> Candidate:
        return changed({w: self._ranking(w).ranked()[0] for w in self._transforms})

    @property
    def _kernels(self) -> dict[Workload, float]:
        """With the share of a call that each takes by default."""
        reference = self._references.get(frozenset(self._orders.items()))
        return (
            {w: cost / reference.whole for w, cost in reference.kernels.items()}
            if reference
            else {}
        )

    def _ranking(self, workload: Workload) -> Ranking:
        knobs = knobs_of(workload, self._evidence)
        # An earlier run may have had the data to judge what this one cannot.
        shares = self.history.shares[workload]
        if not self._evidence.is_real:
            shares = {choices: each for choices, each in shares.items() if choices.skips is None}
        return Ranking(shares, knobs, NOISE * self._evidence.is_timed)

    def _other_orders(self) -> Iterator[Candidate]:
        for workload in self._transforms:
            while choices := self._untried(workload):
                yield {workload: choices}
            hope = self._ranking(workload).ranked(doubt=-1)[0]
            measured = self.history.shares[workload].get(hope, ())
            if self._evidence.is_timed and 0 < len(measured) < ORDER_TRIALS:
                yield {workload: hope}

    def _varied(self, best: Candidate) -> Candidate:
        candidate, now = dict(best), self._kernels
        for workload in now:
            now[workload] *= self._ranking(workload).share(best.get(workload, DEFAULT))
        always = min(ALWAYS_VARIED * sum(now.values()), max(now.values()))
        for workload, share in now.items():
            if self._random.random() * always <= share and (choices := self._untried(workload)):
                candidate[workload] = choices
        return candidate

    def _untried(self, workload: Workload) -> Choices | None:
        taken = self._taken.setdefault(workload, {DEFAULT})
        choices: Choices | None = self._recorded(workload)
        if choices in taken or choices in self.history.shares[workload]:
            choices = self._ranking(workload).untried(taken, self._random)
        if choices:
            taken.add(choices)
        return choices


def _changes(reference: Candidate, candidate: Candidate) -> Candidate:
    return {w: choices for w, choices in candidate.items() if reference.get(w, DEFAULT) != choices}
