"""Nothing here asserts a time: only who is raced, and what is counted."""

import numpy as np
import pytest
from graphs import segmenter

import tvmseg
from tvmseg import TvmsegError
from tvmseg.reports import benchmark, race
from tvmseg.reports.peers import Peer


@pytest.fixture(autouse=True)
def short_turns(monkeypatch):
    monkeypatch.setattr(race, "TURN_NANOSECONDS", 0)


def test_contenders_take_turns_on_changing_inputs():
    calls = []
    times = race.race(
        [lambda x: calls.append(("a", x)), lambda x: calls.append(("b", x))], [0, 1, 2]
    )
    turn = race.WARM_UP_CALLS + 1
    assert [name for name, _ in calls] == (["a"] * turn + ["b"] * turn) * race.ROUNDS
    assert [x for name, x in calls if name == "a"][:6] == [0, 1, 2, 0, 1, 2]
    assert [len(each) for each in times] == [race.ROUNDS] * 2


def test_every_peer_races_on_both_graphs(small_bundle):
    report = tvmseg.bench(small_bundle, peers=True)
    assert not report.absent_peers
    assert {(peer.name, peer.graph) for peer in report.peers} == {
        (name, graph)
        for name in ("ONNX Runtime", "OpenVINO", "IREE", "SciPy")
        for graph in ("plain", "hand-pruned")
    }
    fastest = min(peer.median_us for peer in report.peers)
    assert report.speedup == fastest / report.timing.median_us


def test_a_peer_with_a_wrong_output_does_not_race(small_bundle, monkeypatch):
    cheat = Peer("cheat", "plain", lambda tensor: np.zeros(tensor.shape, bool))
    monkeypatch.setattr(benchmark, "build_peers", lambda *_: ([cheat], []))
    report = tvmseg.bench(small_bundle, peers=True)
    assert (report.peers, [peer.name for peer in report.absent_peers]) == ([], ["cheat"])


def test_emulation_counts_and_never_times(tmp_path):
    bundle = segmenter((64, 64), c=128).compile(tmp_path, "cortex-a7")
    report = tvmseg.bench(bundle)
    assert (report.timing, report.count.unit) == (None, "instructions")
    assert sum(report.count.by_function.values()) == report.count.median
    # Four multiplies to an instruction, and a load or two beside each.
    assert 128 * 128 / 4 < report.count.by_function["tvmseg_dense_relu"] < 2 * 128 * 128
    with pytest.raises(TvmsegError, match="peers run on this machine"):
        tvmseg.bench(bundle, peers=True)
