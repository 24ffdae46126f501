import shutil

import numpy as np
import onnx
import pytest
from graphs import Graph, lopsided
from onnx import numpy_helper
from sklearn.metrics import average_precision_score

import tvmseg
from tvmseg import TvmsegError
from tvmseg.cli import show
from tvmseg.runtime.bundle import ARCHIVE, HEADER, LIBRARY, SOURCE, seal
from tvmseg.target import BUILT_IN


def last_weights(model):
    gemm = [node for node in model.graph.node if node.op_type == "Gemm"][-1]
    return next(tensor for tensor in model.graph.initializer if tensor.name == gemm.input[1])


@pytest.mark.parametrize(
    ("target", "place"),
    [("host", "this machine"), ("android", "qemu-aarch64"), ("hexagon", "qemu-hexagon")],
)
def test_it_passes_a_right_bundle_and_catches_one_wrong_weight(target, place, small, tmp_path):
    bundle = small.compile(tmp_path / "right", target)
    report = tvmseg.verify(bundle)
    assert (report.passed, report.executed_on) == (True, place)
    assert all(0 < check.score_error <= check.allowed for check in report.checks)

    model = onnx.load(bundle.folder / SOURCE)
    weights = last_weights(model)
    values = numpy_helper.to_array(weights).copy()
    values[3, 5] += 0.01 if bundle.manifest.precision == "f32" else 1
    weights.CopyFrom(numpy_helper.from_array(values, weights.name))
    onnx.save(model, tmp_path / "wrong.onnx")
    wrong = tvmseg.compile(tmp_path / "wrong.onnx", target, out=tmp_path / "wrong")
    for name in (LIBRARY, ARCHIVE, HEADER):
        shutil.copy(wrong.folder / name, bundle.folder)
    with pytest.raises(TvmsegError, match="has changed"):
        tvmseg.verify(bundle.folder)
    # With fresh checksums, only executing the code can tell.
    seal(bundle.folder, bundle.manifest)
    assert not tvmseg.verify(bundle.folder).passed


def test_it_catches_a_wrong_threshold_although_the_scores_are_right(small_bundle, tmp_path):
    folder = shutil.copytree(small_bundle.folder, tmp_path / "bundle")
    model = onnx.load(folder / SOURCE)
    limit = model.graph.initializer[-1]
    limit.CopyFrom(
        numpy_helper.from_array(numpy_helper.to_array(limit) + np.float32(1e-3), limit.name)
    )
    onnx.save(model, folder / SOURCE)
    seal(folder, small_bundle.manifest)
    check = tvmseg.verify(folder).checks[0]
    assert check.score_error < check.allowed < check.flip_distance
    assert not check.passed


ENDINGS = {
    "cast": lambda g, s: (
        g.Cast(g.Greater(s, 0.1), to=onnx.TensorProto.FLOAT),
        onnx.TensorProto.FLOAT,
    ),
    "less": lambda g, s: (g.Less(s, 0.1), onnx.TensorProto.BOOL),
    "sigmoid": lambda g, s: (g.Greater(g.Sigmoid(s), 0.5), onnx.TensorProto.BOOL),
    "adaptive": lambda g, s: (g.Greater(s, g.Mul(g.ReduceMax(s), 0.5)), onnx.TensorProto.BOOL),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_other_endings_pass_when_right_and_fail_when_wrong(ending, tmp_path):
    def model(matrix):
        graph = Graph((1, 64, 64))
        # Fewer rows than it makes, so that int8 takes this for an inverse, and rounds.
        output, dtype = ENDINGS[ending](graph, graph.MatMul(np.vstack([matrix, -matrix]), "x"))
        return graph.model(output, [1, 128, 64], dtype)

    onnx.save(model(lopsided(64)), tmp_path / "model.onnx")
    bundle = tvmseg.compile(tmp_path / "model.onnx", precision="int8", out=tmp_path / "bundle")
    report = tvmseg.verify(bundle)
    assert report.passed
    assert report.checks[0].flipped_cells > 0
    onnx.save(model(lopsided(64).T), bundle.folder / SOURCE)
    seal(bundle.folder, bundle.manifest)
    assert not tvmseg.verify(bundle.folder).passed


def test_it_uses_the_data_that_it_is_given(small, small_bundle, tmp_path):
    np.save(tmp_path / "stack.npy", small.inputs(70))
    check = tvmseg.verify(small_bundle, tmp_path / "stack.npy").checks[0]
    assert (check.name, check.inputs, check.passed) == ("your data", 70, True)


def test_the_cost_of_a_precision_is_what_its_masks_and_scores_say(small, tmp_path):
    inputs = small.inputs(70)
    source = small.scores(inputs)
    random = np.random.default_rng(0)
    truths = source + random.normal(0, source.std(), source.shape) > small.threshold
    labelled = random.random(source.shape) < 0.5
    np.savez(tmp_path / "data.npz", inputs=inputs, truths=truths & labelled, labelled=labelled)
    bundle = small.compile(tmp_path, precision="int8")
    cost, segment = tvmseg.verify(bundle, tmp_path / "data.npz").cost, tvmseg.load(bundle)

    ours, right = segment(inputs), source > small.threshold
    assert cost.flipped_share == pytest.approx(np.mean(ours != right), abs=2e-5)
    assert 1 > cost.overlap == pytest.approx((ours & right).sum() / (ours | right).sum(), abs=5e-5)
    before, after = (
        average_precision_score(truths[labelled], scores[labelled])
        for scores in (source, segment.scores(inputs))
    )
    assert cost.source_average_precision == pytest.approx(before, abs=1e-4)
    assert 0 != cost.average_precision_change == pytest.approx(after - before, abs=1e-5)
    assert tvmseg.verify(bundle).cost.average_precision_change is None


def test_an_output_of_floats_has_no_flipped_cells(tmp_path, capsys):
    graph = Graph((1, 8))
    onnx.save(graph.model(graph.Relu("x"), [1, 8]), tmp_path / "model.onnx")
    report = tvmseg.verify(tvmseg.compile(tmp_path / "model.onnx", out=tmp_path / "bundle"))
    assert (report.passed, report.cost, report.checks[0].flipped_cells) == (True, None, None)
    show.verification(report)
    assert "%" not in capsys.readouterr().out


def test_code_that_cannot_be_executed_is_not_passed(small, tmp_path, monkeypatch):
    text = (BUILT_IN / "hexagon.toml").read_text()
    (tmp_path / "bare.toml").write_text(text.partition("[emulator]")[0])
    with pytest.raises(TvmsegError, match="has no emulator"):
        tvmseg.verify(small.compile(tmp_path, tmp_path / "bare.toml"))

    (tmp_path / "odd.toml").write_text(text.replace('"v67"', '"v1"'))
    with pytest.raises(TvmsegError, match="cannot run code on qemu-hexagon"):
        tvmseg.verify(small.compile(tmp_path, tmp_path / "odd.toml"))

    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TvmsegError, match="without qemu-hexagon; install it"):
        tvmseg.verify(tmp_path / "bundle")
