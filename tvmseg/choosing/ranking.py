"""Which candidates are worth having, and which of them wins."""

from collections.abc import Iterable, Sequence

from tvmseg.choosing.budget import Budget
from tvmseg.choosing.report import Candidate, Measurement


def measured(candidates: Iterable[Candidate]) -> list[tuple[Candidate, Measurement]]:
    """Fastest first, and of equally fast ones the most accurate."""
    pairs = [(each, each.measured) for each in candidates if each.measured]
    return sorted(pairs, key=lambda pair: (pair[1].slowest, -pair[1].average_precision))


def pareto_front(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Those within the memory budget that are more accurate than every faster one."""
    front, highest = [], -1.0
    for candidate, figures in measured(candidates):
        if not candidate.too_large and figures.average_precision > highest:
            front.append(candidate)
            highest = figures.average_precision
    return front


def best_fits(candidates: Iterable[Candidate], tie: float) -> list[Candidate]:
    """Of those that fit, the ones within `tie` of the most accurate. The first, fastest, wins."""
    fitting = measured(each for each in candidates if each.fits)
    highest = max((figures.average_precision for _, figures in fitting), default=0)
    return [each for each, figures in fitting if figures.average_precision >= highest - tie]


def nearest_miss(candidates: Sequence[Candidate], budget: Budget) -> Candidate:
    """The one for which the budgets would have to grow by the smallest factor."""

    def growth(candidate: Candidate) -> float:
        cost = candidate.measured.slowest if candidate.measured else 0
        needs = (cost, budget.cost), (candidate.memory_bytes, budget.memory_bytes)
        return max(needed / allowed for needed, allowed in needs if allowed)

    # What was not measured has only a lower bound, which would flatter it.
    return min([each for each in candidates if each.measured] or candidates, key=growth)
