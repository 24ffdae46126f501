"""The search, against simulated costs and faults."""

from random import Random

import pytest

from tvmseg import TvmsegError
from tvmseg.choices import DEFAULT, Choices, Site, Workload, by_rule
from tvmseg.tuning.history import FAILED, TRIALS, WORKLOADS, History
from tvmseg.tuning.lab import Built, Costs, Outcome
from tvmseg.tuning.search import Search
from tvmseg.tuning.space import Evidence
from tvmseg.tuning.verdict import judge

AXES = Workload(kind="forward axes", sizes=(8, 64, 64, 4, 6, 9))
LARGE = Workload(kind="dense", traits=("sparse",), sizes=(1, 500, 500))
SMALL = Workload(kind="dense", sizes=(1, 20, 20))
GAINS = {("streams", 4): 0.8, ("prefetch", 16): 0.9, ("skips", False): 1.5}


class Simulated:
    """Each choice of the large layer that is not in GAINS costs it a little."""

    def __init__(self, crashes=lambda choices: False, is_wrong=lambda choices: False):
        self.crashes, self.is_wrong, self.random = crashes, is_wrong, Random(0)

    def costs(self, candidate):
        if any(map(self.is_wrong, candidate.values())):
            return None
        large = 100.0
        for pair in candidate.get(LARGE, DEFAULT).made.items():
            large *= GAINS.get(pair, 1.05)
        kernels = {LARGE: large * self.random.gauss(1, 0.02), SMALL: self.random.gauss(1, 0.02)}
        rest = 10 if candidate.get(AXES, DEFAULT).order == (1, 0, 2) else 30
        return Costs(sum(kernels.values()) + rest, kernels, [AXES])

    def run(self, search, trials):
        for _ in range(trials):
            built = Built(search.propose(6), "", None)
            if any(self.crashes(c) for candidate in built.candidates for c in candidate.values()):
                search.learn(Outcome(built, [], "Segmentation fault"))
            else:
                search.learn(Outcome(built, [*map(self.costs, built.candidates)]))
        return search


def new_search(folder, recorded=by_rule, is_real=True):
    return Search(History(folder, "model"), Evidence(True, is_real), recorded)


def failed(search):
    shares = search.history.shares
    return [choices for each in shares.values() for choices in each if FAILED in each[choices]]


def test_it_finds_the_best_and_spends_its_trials_where_the_time_is(tmp_path):
    search = Simulated().run(new_search(tmp_path), 40)
    assert search.best[AXES] == Choices(order=(1, 0, 2))
    assert search.best[LARGE] == Choices(streams=4, prefetch=16)
    assert len(search.history.shares[LARGE]) > 5 * len(search.history.shares[SMALL])
    default, best = search.costs
    assert best / default == pytest.approx(83 / 131, rel=0.06)


def test_it_starts_from_the_default_and_from_what_is_recorded(tmp_path):
    recorded = Choices(streams=4, prefetch=16)
    search = new_search(tmp_path, lambda workload: recorded if workload == LARGE else DEFAULT)
    assert search.propose(6) == [{}]
    assert Simulated().run(search, 6).best[LARGE] == recorded


def test_only_the_guilty_schedules_are_dropped(tmp_path):
    world = Simulated(lambda c: c.registers == 24, lambda c: c.streams == 4 and c.prefetch)
    search = world.run(new_search(tmp_path), 90)
    assert search.best[LARGE] in (Choices(streams=4), Choices(prefetch=16))
    assert any(map(world.crashes, failed(search)))
    assert any(map(world.is_wrong, failed(search)))
    assert all(world.crashes(each) or world.is_wrong(each) for each in failed(search))
    resumed = new_search(tmp_path)
    assert set(failed(resumed)) == set(failed(search))


def test_a_board_that_drops_a_trial_condemns_no_schedule_and_loses_none(tmp_path):
    search = Simulated().run(new_search(tmp_path), 8)
    dropped = Built(search.propose(6), "", None)
    search.learn(Outcome(dropped, [], "the connection was closed"))
    Simulated().run(search, 2)
    assert not failed(search)
    assert all(each[LARGE] in search.history.shares[LARGE] for each in dropped.candidates[1:])


def test_it_fails_with_the_reason_if_even_the_default_cannot_be_measured(tmp_path):
    search = new_search(tmp_path)
    with pytest.raises(TvmsegError, match=r"no trial could be measured \(Illegal instruction\)"):
        for _ in range(5):
            search.learn(Outcome(Built(search.propose(6), "", None), [], "Illegal instruction"))


def test_a_search_resumes_with_all_that_it_knew(tmp_path):
    first = Simulated().run(new_search(tmp_path), 20)
    second = new_search(tmp_path)
    assert second.history.resumed == len(first.history) > 50
    assert Simulated().run(second, 2).best == first.best
    known = set(first.history.shares[LARGE])
    assert sum(each[LARGE] not in known for each in second.propose(6)[1:]) == 6


@pytest.mark.parametrize("torn", [TRIALS, WORKLOADS])
@pytest.mark.parametrize("filling", [b"", b"\0" * 40])
def test_a_torn_last_line_loses_only_itself(torn, filling, tmp_path):
    history = History(tmp_path, "model")
    history.add(Site(workload=AXES, choices=Choices(order=(2, 0, 1))), 0.5)
    history.add(Site(workload=LARGE, choices=Choices(skips=False, panel=4)), 0.25)
    history.add(Site(workload=SMALL, choices=Choices(unroll=2)), 0.75)
    (path,) = tmp_path.rglob(torn)
    path.write_bytes(path.read_bytes()[:-9] + filling)
    assert History(tmp_path, "model").shares == {
        AXES: {Choices(order=(2, 0, 1)): [0.5]},
        LARGE: {Choices(skips=False, panel=4): [0.25]},
    }


def test_two_runs_on_one_folder_keep_each_others_trials(tmp_path):
    one, other = History(tmp_path, "model"), History(tmp_path, "model")
    for history, workloads in ((one, (LARGE, SMALL)), (other, (SMALL, LARGE))):
        for workload in workloads:
            history.add(Site(workload=workload, choices=Choices(unroll=2)), workload.sizes[1])
    shares = History(tmp_path, "model").shares
    assert shares == {w: {Choices(unroll=2): [w.sizes[1]] * 2} for w in (LARGE, SMALL)}


def test_a_gain_counts_only_beyond_the_noise():
    assert judge([0.9, 0.91, 0.89, 0.9], is_timed=True).is_beyond_noise
    assert not judge([0.8, 1.05, 0.85, 0.95], is_timed=True).is_beyond_noise
    assert not judge([0.99] * 30, is_timed=True).is_beyond_noise
    assert judge([0.99], is_timed=False).is_beyond_noise
    random = Random(0)
    equals = ([random.gauss(1, 0.05) for _ in range(8)] for _ in range(1000))
    assert sum(judge(shares, is_timed=True).is_beyond_noise for shares in equals) <= 10


def test_made_up_inputs_do_not_decide_on_skipping(tmp_path):
    History(tmp_path, "model").add(Site(workload=LARGE, choices=Choices(skips=False)), 0.1)
    search = Simulated().run(new_search(tmp_path, is_real=False), 20)
    assert search.best[LARGE].skips is None
    assert [c for c in search.history.shares[LARGE] if c.skips is not None] == [
        Choices(skips=False)
    ]


def test_a_refused_winner_does_not_win_again(tmp_path):
    search = Simulated().run(new_search(tmp_path), 10)
    refused = search.best
    search.refuse(refused)
    best = Simulated().run(new_search(tmp_path), 10).best
    assert best[LARGE].made
    assert not best.items() & refused.items()


def test_a_full_or_missing_folder_is_an_error(tmp_path):
    history, site = History(tmp_path, "model"), Site(workload=SMALL, choices=Choices(unroll=2))
    (trials,) = tmp_path.rglob(TRIALS)
    trials.unlink()
    with pytest.raises(TvmsegError, match=r"cannot write .* No such file"):
        history.add(site, 1)
    trials.symlink_to("/dev/full")
    with pytest.raises(TvmsegError, match=r"cannot write .* No space left"):
        history.add(site, 1)
