from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from tvmseg.choosing.budget import Budget
from tvmseg.choosing.plot import draw_choice
from tvmseg.choosing.ranking import best_fits, nearest_miss, pareto_front
from tvmseg.choosing.report import Candidate, Choice, Measurement
from tvmseg.choosing.rig import costs
from tvmseg.reports.benchmark import Slowest

BUDGET = Budget(latency_us=100, memory_bytes=1000)


def candidate(name, accuracy, slowest, memory=500):
    figures = Measurement(accuracy, slowest, slowest / 2, memory, 0, 0)
    return Candidate(name, name, None, None, "f32", memory, figures, slowest > 100, memory > 1000)


def names(candidates):
    return [each.name for each in candidates]


SKIPPED = replace(candidate("skipped", 0, 0, memory=1001), measured=None)
FIELD = [
    candidate("slow", 0.9, 150),
    candidate("large", 0.9, 10, memory=2000),
    candidate("accurate", 0.704, 90),
    candidate("close", 0.700, 60),
    candidate("close to close", 0.696, 50),
    candidate("beaten", 0.5, 70),
    SKIPPED,
]


def test_a_tie_goes_to_the_faster_and_does_not_chain():
    assert names(best_fits(FIELD, tie=0.005)) == ["close", "accurate"]
    assert names(best_fits(FIELD, tie=0)) == ["accurate"]


def test_the_front_passes_the_latency_budget_but_not_the_memory_budget():
    assert names(pareto_front(FIELD)) == ["close to close", "close", "accurate", "slow"]


def test_the_nearest_needs_the_least_growth_and_was_measured_if_any_was():
    misses = [SKIPPED, *FIELD[:2]]
    assert best_fits(misses, tie=0.005) == []
    assert nearest_miss(misses, BUDGET).name == "slow"
    assert nearest_miss([replace(SKIPPED, memory_bytes=9000), SKIPPED], BUDGET) == SKIPPED


@pytest.mark.parametrize(
    ("slowest", "budgeted"), [(Slowest(15, True), 15), (Slowest(8, True), 10), (None, 30)]
)
def test_a_time_is_budgeted_for_the_slowest_input_and_never_below_the_median(slowest, budgeted):
    timing = SimpleNamespace(median_us=10, p99_us=30)
    assert costs(SimpleNamespace(count=None, timing=timing, slowest=slowest)) == (10, budgeted)


def test_the_plot_has_the_budget_the_front_and_the_choice_on_a_log_axis():
    choice = Choice(
        *("host", "this machine", "µs", BUDGET, 0.005, "models", "samples", FIELD),
        *(names(pareto_front(FIELD)), FIELD[3], [], None, None, None, Path()),
    )
    (axes,) = draw_choice(choice).axes
    lines = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
    assert axes.get_xscale() == "log"
    assert lines["choice"] == [[60, 0.7]]
    assert [x for x, _ in lines["Pareto front"]] == [50, 60, 90, 150]
    assert [x for x, _ in lines["budget, 100 µs"]] == [100, 100]
