"""The winner of a search against the default and the last record, as whole models."""

from dataclasses import dataclass
from statistics import median
from time import monotonic

from tvmseg.choices import DEFAULT
from tvmseg.errors import TvmsegError
from tvmseg.records.store import Record
from tvmseg.tuning.lab import Costs, Lab
from tvmseg.tuning.subject import Subject
from tvmseg.tuning.traces import Candidate, changed
from tvmseg.tuning.verdict import judge

LEAST_HEATS, MOST_HEATS = 4, 40
MOST_FAILURES = 3


@dataclass(frozen=True)
class Final:
    record: Record
    verdict: str
    before: Costs
    after: Costs
    is_refused: bool
    """Whether the winner failed a check."""


def final_race(
    subject: Subject, lab: Lab, winner: Candidate, last: Record | None, deadline: float
) -> Final:
    """`winner` names its default workloads too. Heats are run until the deadline, so that their
    number does not depend on their results."""
    found, earlier = changed(winner), _still_valid(last, subject)
    is_sound = not found or subject.passes(winner)
    entrants = [{}, *filter(None, [found] * (is_sound and found != earlier) + [earlier])]
    heats = _heats(subject, lab, entrants, deadline)
    runs = [[each for each in own if each] for own in zip(*heats, strict=True)]
    verdicts = {
        number: judge(
            [a.whole / b.whole for a, b in zip(own, runs[0], strict=True)], subject.is_timed
        )
        for number, own in enumerate(runs)
        if number and len(own) == len(heats)
    }
    # A record that has won once stays until it loses, since this race may be the noisier one.
    fit = [
        number
        for number, verdict in verdicts.items()
        if verdict.is_beyond_noise or (entrants[number] == earlier and verdict.share < 1)
    ]
    kept = min(fit, key=lambda number: verdicts[number].share, default=0)
    before, after = _typical(runs[0]), _typical(runs[kept])
    is_refused = bool(found) and not (is_sound and entrants.index(found) in verdicts)
    if kept:
        words = "the earlier record stands" if entrants[kept] == earlier else "tuned"
    elif is_refused:
        words = "default kept: the winner failed a check"
    else:
        words = "default kept: " + (
            "no gain beyond the noise" if verdicts else "nothing was faster"
        )
    choices = dict.fromkeys([*after.transforms, *after.kernels], DEFAULT) | entrants[kept]
    record = subject.record(choices, before.whole, verdicts[kept].share if kept else 1)
    return Final(record, words, before, after, is_refused)


def _still_valid(last: Record | None, subject: Subject) -> Candidate:
    sites = [s for s in last.sites if last.holds(s, subject.log.weights_key)] if last else []
    return changed({site.workload: site.choices for site in sites})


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
