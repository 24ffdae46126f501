"""Every report on a bundle that takes a batch of ROS grids on two threads, and returns bits."""

import subprocess

import numpy as np
import pytest
from graphs import segmenter

import tvmseg
from tvmseg import TvmsegError
from tvmseg.reports import benchmark, qualifying, race
from tvmseg.reports.peers import build_peers
from tvmseg.runtime.local import LocalModel

BATCH = 9  # One more than a piece of the peers'.
SHAPE = (20, 27)  # The last byte of a row is not full.


@pytest.fixture(scope="module")
def case():
    return segmenter(SHAPE, c=24)


@pytest.fixture(scope="module")
def bundle(case, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoded")
    options = {"input": "ros", "mask": "bits", "batch": BATCH, "threads": 2}
    return tvmseg.compile(case.save(folder), precision="int8", out=folder / "bundle", **options)


@pytest.fixture(scope="module")
def grids():
    return np.random.default_rng(0).integers(-1, 101, (BATCH + 2, *SHAPE), dtype=np.int8)


def probabilities(grids):
    return np.where(grids < 0, 0.5, grids / 100).astype(np.float32)


def test_verify_passes_it_and_notices_a_byte_that_is_not_refused(bundle, monkeypatch):
    report = tvmseg.verify(bundle)
    assert (report.passed, report.invalid_inputs[:5]) == (True, "bytes")
    assert [check.name for check in report.checks][1:] == ["extremes from 0 to 1"]
    monkeypatch.setattr(LocalModel, "__call__", lambda self, x: self.outputs(x.clip(-1, None)))
    assert not tvmseg.verify(bundle).passed


def test_the_reference_gets_the_values_that_the_bytes_stand_for(case, tmp_path):
    """In float32, the rounding to bytes would be far beyond the tolerance."""
    bundle = tvmseg.compile(case.save(tmp_path), out=tmp_path / "bundle", input="uint8")
    report = tvmseg.verify(bundle)
    assert (report.passed, report.invalid_inputs) == (True, None)


def test_run_writes_ordinary_masks_from_bytes_and_from_probabilities(case, bundle, grids, tmp_path):
    for name, values in ("bytes", grids), ("floats", probabilities(grids)):
        np.save(tmp_path / f"{name}.npy", values)
        report = tvmseg.run(bundle, tmp_path / f"{name}.npy", out=tmp_path / name, pictures=False)
        masks = np.stack([np.load(path) for path in report.masks])
        assert (masks.shape, masks.dtype) == (grids.shape, bool)
        case.check_masks(masks, probabilities(grids), "int8")


def test_evaluate_scores_it(case, bundle, grids, tmp_path):
    truths = case.scores(probabilities(grids)) > case.threshold
    np.savez(tmp_path / "data.npz", inputs=grids, truths=truths)
    report = tvmseg.evaluate(bundle, tmp_path / "data.npz")
    assert report.samples == len(grids)
    assert min(report.average_precision, report.iou) > 0.95


@pytest.mark.parametrize("value", [np.float32(1.001), np.float32(-1), np.int8(101), np.uint8(50)])
def test_data_that_the_encoding_cannot_hold_is_refused(value, bundle, tmp_path):
    np.save(tmp_path / "grid.npy", np.full(SHAPE, value))
    with pytest.raises(TvmsegError, match=f"grid.npy holds {value:g}, .* from 0 to 1, or .* int8"):
        tvmseg.run(bundle, tmp_path / "grid.npy", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_its_self_test_passes(bundle, tmp_path):
    program = tvmseg.selftest(bundle, out=tmp_path / "test").program
    assert subprocess.check_output([program], text=True).startswith("Passed")


def test_peers_race_it_on_its_batch_at_every_precision(bundle, monkeypatch):
    built = []

    def recording(*arguments, **options):
        peers, absent = build_peers(*arguments, **options)
        built.extend(peers)
        return peers, absent

    monkeypatch.setattr(benchmark, "build_peers", recording)
    monkeypatch.setattr(race, "TURN_NANOSECONDS", 0)
    monkeypatch.setattr(race, "LONGEST_SPIN_SECONDS", 0)
    monkeypatch.setattr(qualifying, "HEAT_ROUNDS", 1)
    report = tvmseg.bench(bundle, peers=True, plain_peers=False, roofline=False)
    assert not report.absent_peers
    assert {(peer.name, peer.precision, peer.reduced) for peer in report.peers} == {
        *((name, "f32", "") for name in ("ONNX Runtime", "OpenVINO", "IREE", "SciPy")),
        *(("ONNX Runtime", "int8", part) for part in ("dense layers", "all products")),
        *(("OpenVINO", precision, "weights") for precision in ("int8", "f16")),
    }
    assert all(peer.flipped_share > 0 for peer in report.peers if peer.precision == "int8")
    assert report.timing.sample_us == report.timing.median_us / BATCH

    # A wrong set-up would only drop out of the heats, and leave its engine a slower one.
    x = np.random.default_rng(0).random((BATCH, *SHAPE), np.float32)
    exact = [peer for peer in built if peer.engine.precision == "f32"]
    assert len({(peer.engine, peer.threads) for peer in exact}) == 4 * 2
    for peer in exact:
        assert np.array_equal(peer.call(x), exact[0].call(x)), peer
