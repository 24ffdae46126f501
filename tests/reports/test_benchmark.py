"""Nothing here asserts a time: only who is raced, and what is counted."""

import numpy as np
import pytest
from graphs import segmenter
from threadpoolctl import threadpool_info

import tvmseg
from tvmseg import TvmsegError
from tvmseg.reports import benchmark, race
from tvmseg.reports.busy_input import active_shares, busy_input
from tvmseg.reports.peers import Engine, Peer
from tvmseg.reports.workload import Workload
from tvmseg.runtime.local import LocalModel


@pytest.fixture(autouse=True)
def short_turns(monkeypatch):
    monkeypatch.setattr(race, "TURN_NANOSECONDS", 0)


def test_contenders_take_turns_on_changing_inputs():
    calls = []
    times = race.race(
        [race.Contender(lambda x, name=name: calls.append((name, x)), range(8)) for name in "ab"]
    )
    turn = race.WARM_UP_CALLS + 1
    assert [name for name, _ in calls] == (["a"] * turn + ["b"] * turn) * race.ROUNDS
    assert [x for name, x in calls if name == "a"][:8] == [5, 6, 7, 0, 6, 7, 0, 1]
    assert [len(each) for each in times] == [race.ROUNDS] * 2
    assert race.medians_by_input(np.array([1, 10, 3, 30, 2]), 2) == [2, 20]


def test_blas_has_each_contenders_threads_and_workers_rest_between_turns(monkeypatch):
    seen = []
    monkeypatch.setattr(race, "WARM_UP_CALLS", 0)
    monkeypatch.setattr(race, "wait_for_workers", lambda: seen.append("rest"))

    def call(_):
        seen.append({pool["num_threads"] for pool in threadpool_info()})

    race.race([race.Contender(call, [0], threads) for threads in (2, 1)], rounds=1)
    assert seen == [{2}, "rest", {1}]


def test_every_peer_races_on_both_graphs(small_bundle):
    report = tvmseg.bench(small_bundle, peers=True, roofline=False)
    assert not report.absent_peers
    assert {peer.precision for peer in report.peers} == {"f32"}
    assert {(peer.name, peer.graph) for peer in report.peers} == {
        (name, graph)
        for name in ("ONNX Runtime", "OpenVINO", "IREE", "SciPy")
        for graph in ("plain", "hand-pruned")
    }
    fastest = min(peer.median_us for peer in report.peers)
    assert report.speedup == fastest / report.timing.median_us


def test_a_peer_with_a_wrong_output_does_not_race(small_bundle, monkeypatch):
    cheat = Peer(Engine("cheat", "plain"), lambda tensor: np.zeros(tensor.shape, bool))
    monkeypatch.setattr(benchmark, "build_peers", lambda *_, **__: ([cheat], []))
    report = tvmseg.bench(small_bundle, peers=True, roofline=False)
    assert (report.peers, [peer.name for peer in report.absent_peers]) == ([], ["cheat"])


def test_the_built_input_is_busier_than_random_ones_and_stays_in_range(small, small_bundle):
    method = Workload.of(small_bundle, ()).method
    busy = busy_input(method)
    assert 0 <= busy.min() < busy.max() <= 1
    assert max(active_shares(method, x)[0] for x in small.inputs(50)) < 0.8
    assert active_shares(method, busy)[0] > 0.95


def test_the_built_input_is_the_slowest_and_stays_out_of_the_median(small_bundle, monkeypatch):
    """On a clock that counts the active units."""
    method, clock = Workload.of(small_bundle, ()).method, [0]

    def call(_, tensor):
        clock[0] += round(1e5 * active_shares(method, tensor)[0])

    monkeypatch.setattr(LocalModel, "__call__", call)
    monkeypatch.setattr(race, "perf_counter_ns", lambda: clock[0])
    report = tvmseg.bench(small_bundle, roofline=False)
    assert report.slowest.is_built
    assert report.slowest.median_us == pytest.approx(100 * report.built_active_shares[0])
    assert report.timing.p99_us < report.slowest.median_us


def test_emulation_counts_and_never_times(tmp_path):
    bundle = segmenter((64, 64), c=128).compile(tmp_path, "cortex-a7")
    report = tvmseg.bench(bundle)
    assert (report.timing, report.count.unit) == (None, "instructions")
    assert sum(report.count.by_function.values()) == report.count.median
    # Four multiplies to an instruction, and a load or two beside each.
    assert 128 * 128 / 4 < report.count.by_function["tvmseg_dense_relu"] < 2 * 128 * 128
    assert (report.slowest, report.roofline) == (None, None)
    kernels = {kernel.name: kernel for kernel in report.count.kernels}
    assert kernels["dense_relu"].multiplies_per_step == 128 * 128 / kernels["dense_relu"].steps
    # Only the built input needs all the weights of the second layer.
    assert kernels["dense_sparse"].multiplies < 0.7 * 128 * 128
    assert report.count.slowest > report.count.largest + 0.2 * 128 * 128 / 4
    with pytest.raises(TvmsegError, match="peers run on this machine"):
        tvmseg.bench(bundle, peers=True)
