"""The winner of a search against the default and the last record, as whole models."""

from dataclasses import dataclass
from statistics import median
from time import monotonic

from tvmseg.choices import DEFAULT, Site
from tvmseg.errors import TvmsegError
from tvmseg.records.store import Record
from tvmseg.tuning.lab import Costs, Lab
from tvmseg.tuning.subject import Subject
from tvmseg.tuning.traces import Candidate
from tvmseg.tuning.verdict import judge

LEAST_HEATS, MOST_HEATS = 4, 40
MOST_FAILURES = 3


@dataclass(frozen=True)
class Final:
    record: Record
    verdict: str
    before: Costs
    after: Costs


def final_race(
    subject: Subject, lab: Lab, winner: Candidate, last: Record | None, deadline: float
) -> Final:
    """Heats are run until the deadline. How many does not depend on their results."""
    is_refused = bool(winner) and not subject.passes(_record(subject, winner, 1, 1))
    earlier = (
        {site.workload: site.choices for site in last.sites if site.choices.made} if last else {}
    )
    rivals = [winner] * (not is_refused and winner != earlier) + [earlier]
    entrants = [{}, *filter(None, rivals)]
    heats = _heats(subject, lab, entrants, deadline)
    verdicts = {
        number: judge([heat[number].whole / heat[0].whole for heat in heats], subject.is_timed)  # type: ignore[union-attr]
        for number in range(1, len(entrants))
        if all(heat[number] for heat in heats)
    }
    # A record that has won once stays until it loses, since this race may be the noisier one.
    fit = [
        number
        for number, verdict in verdicts.items()
        if verdict.is_beyond_noise or (entrants[number] == earlier and verdict.share < 1)
    ]
    kept = min(fit, key=lambda number: verdicts[number].share, default=0)
    before, after = (_typical([heat[n] for heat in heats]) for n in (0, kept))  # type: ignore[misc]
    if kept:
        words = "the earlier record stands" if entrants[kept] == earlier else "tuned"
    elif is_refused or len(verdicts) < len(entrants) - 1:
        words = "default kept: the winner failed a check"
    else:
        words = "default kept: " + (
            "no gain beyond the noise" if verdicts else "nothing was faster"
        )
    choices = dict.fromkeys([*after.transforms, *after.kernels], DEFAULT) | entrants[kept]
    share = verdicts[kept].share if kept else 1
    return Final(_record(subject, choices, before.whole, share), words, before, after)


def _heats(
    subject: Subject, lab: Lab, entrants: list[Candidate], deadline: float
) -> list[list[Costs | None]]:
    (built,), heats, failures, seconds = lab.build([entrants]), list[list[Costs | None]](), 0, 0.0
    least, most = (LEAST_HEATS, MOST_HEATS) if subject.is_timed else (1, 1)
    while len(heats) < least or (len(heats) < most and monotonic() + seconds < deadline):
        start = monotonic()
        (outcome,) = lab.wait([lab.start(built)], 0)
        if outcome.costs and outcome.costs[0]:
            heats.append(outcome.costs)
            seconds = monotonic() - start
        elif (failures := failures + 1) == MOST_FAILURES:
            raise TvmsegError(
                f"the final race could not be run ({outcome.reason}); the trials are kept, so "
                "check the device and run the same command again"
            )
    return heats


def _typical(heats: list[Costs]) -> Costs:
    kernels = {w: median(each.kernels[w] for each in heats) for w in heats[0].kernels}
    return Costs(median(each.whole for each in heats), kernels, heats[0].transforms)


def _record(subject: Subject, candidate: Candidate, cost: float, share: float) -> Record:
    return Record(
        model=subject.name,
        model_key=subject.model_key,
        target=subject.machine.target,
        precision=subject.machine.precision,
        measured_on=subject.place,
        unit=subject.unit,
        default_cost=cost,
        tuned_cost=cost * share,
        sites=[Site(workload=w, choices=choices) for w, choices in candidate.items()],
    )
