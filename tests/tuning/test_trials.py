"""Real trials, with kernels that the tests break on purpose."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from graphs import segmenter
from recording import kernel_uses
from tvm import tirx

import tvmseg
from tvmseg import TvmsegError
from tvmseg.choices import Choices
from tvmseg.compiler.kernels import dense
from tvmseg.tuning import builder
from tvmseg.tuning.exam import two_exams
from tvmseg.tuning.measuring import DEEP, WRONG, measure
from tvmseg.tuning.search import Search
from tvmseg.tuning.trial import Trial
from tvmseg.tuning.trial_writer import write_trial

CRASHES, HANGS, MISCOUNTS, DIGS, WRITES_NOTHING = (Choices(prefetch=n) for n in range(51, 56))


@pytest.fixture
def broken(monkeypatch):
    finish = dense._finish

    def sabotaged(inputs, totals, *rest):
        code, choices = inputs.code, inputs.code.machine.choices
        if choices in (CRASHES, HANGS):
            code.add(
                tirx.Evaluate(tirx.call_extern("int32", "abort" if choices == CRASHES else "pause"))
            )
        if choices == DIGS:
            memory = code.allocate(9000, "uint8", "local")
            ends = [tirx.address_of(tirx.BufferLoad(memory, [n])) for n in (0, 8960)]
            code.add(tirx.Evaluate(tirx.call_extern("int32", "gettimeofday", *ends)))
        if choices != WRITES_NOTHING:
            finish(inputs, totals + (choices == MISCOUNTS), *rest)

    monkeypatch.setattr(dense, "_finish", sabotaged)


def run_trial(bundle, candidates, folder, device=None):
    exam, _ = two_exams(bundle, (), is_timed=device is None)
    layer = next(u.site.workload for u in kernel_uses(bundle) if u.kernel == "dense_relu")
    candidates = [{}, *({layer: choices} for choices in candidates)]
    write_trial(bundle.folder, candidates, len(exam.calls), device is None, folder)
    return measure(str(folder), exam, device)


def test_a_wrong_or_deep_candidate_cannot_win(small_bundle, broken, tmp_path):
    found = run_trial(small_bundle, [MISCOUNTS, Choices(unroll=1), DIGS, WRITES_NOTHING], tmp_path)
    assert found.faults == [None, WRONG, None, DEEP, WRONG]
    assert (found.costs[:, -1] >= found.costs[:, :-1].max(axis=1)).all()
    assert found.costs[:, :-1].sum(axis=1).all()


@pytest.mark.parametrize(("choices", "reason"), [(CRASHES, "Aborted"), (HANGS, "Alarm clock")])
def test_a_crash_or_a_hang_ends_only_the_trial(choices, reason, small_bundle, broken, tmp_path):
    with pytest.raises(TvmsegError, match=reason):
        run_trial(small_bundle, [choices], tmp_path)


@pytest.mark.parametrize(
    "options", [{"batch": 5, "threads": 2, "mask": "bits"}, {"threads": 2, "input": "ros"}]
)
def test_a_trial_takes_every_way_of_calling(options, broken, tmp_path):
    bundle = segmenter((256, 259), 200).compile(tmp_path / "default", tuned=False, **options)
    found = run_trial(bundle, [Choices(panel=2), MISCOUNTS], tmp_path)
    assert found.faults == [None, None, WRONG]
    assert found.costs[0].all()


@pytest.mark.parametrize("target", ["hexagon", "cortex-a7"])
def test_an_emulated_trial_counts_what_bench_counts(target, small, tmp_path):
    bundle = small.compile(tmp_path / "default", target, tuned=False)
    found = run_trial(bundle, [Choices(unroll=1)], tmp_path, "qemu")
    counted = tvmseg.bench(bundle).count
    assert found.faults == [None, None]
    assert found.costs[0, -1] == pytest.approx(counted.median, rel=0.05)
    calls = Trial.read(tmp_path).entrants[0].calls
    slot = [call.function for call in calls].index("tvmseg_dense_relu")
    own = counted.by_function["tvmseg_dense_relu"]
    helpers = sum(n for name, n in counted.by_function.items() if not name.startswith("tvmseg"))
    assert own <= found.costs[0, slot] <= own + helpers
    assert found.costs[1, slot] != found.costs[0, slot]
    assert found.costs[1, 0] == found.costs[0, 0]


@pytest.mark.parametrize(
    ("winner", "verdict"),
    [(Choices(panel=1, unroll=1), "no gain beyond the noise"), (MISCOUNTS, "failed a check")],
)
def test_a_winner_that_is_slower_or_wrong_is_not_kept(
    winner, verdict, small_file, broken, tmp_path, monkeypatch
):
    """Under an emulator, where slower is certain."""

    def best(search):
        return {w: winner for w in search._kernels if w.kind == "dense"}

    monkeypatch.setattr(Search, "best", property(best))
    monkeypatch.setattr(Search, "costs", property(lambda s: s._default and (1.0, 1.0)))
    monkeypatch.setattr(builder, "workers", lambda: ThreadPoolExecutor(1))
    folders = {"records": tmp_path, "plot": tmp_path / "plot.svg"}
    (result,) = tvmseg.tune(small_file, "arm", minutes=0.01, **folders).models
    assert verdict in result.verdict
    assert (result.is_tuned, result.speedup) == (False, 1)
    bundle = tvmseg.compile(small_file, "arm", out=tmp_path / "bundle", records=tmp_path)
    assert {(use.source, use.site.choices) for use in kernel_uses(bundle)} == {("exact", Choices())}
