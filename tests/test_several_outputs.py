"""Models with several outputs or a fixed batch, from the compiler to every command."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import tvm_ffi
from graphs import Graph, lopsided, segmenter
from onnx import TensorProto, helper, numpy_helper
from servers import LOOPBACK, free_port, is_listening, running, wait_until

import tvmseg
from tvmseg import TvmsegError
from tvmseg.cli import commands
from tvmseg.reports import race
from tvmseg.runtime.bundle import MANIFEST, SOURCE, Bundle, _own_checksum, seal
from tvmseg.runtime.devices import open_model
from tvmseg.runtime.interface import MAX_OUTPUTS

BOOL, FLOAT = TensorProto.BOOL, TensorProto.FLOAT
CASE = segmenter((16, 24), c=20)
MATRIX = lopsided(7)


def with_outputs(model, outputs):
    del model.graph.output[:]
    model.graph.output.extend(helper.make_tensor_value_info(*output) for output in outputs)
    return model


def compiled(model, folder, *options):
    onnx.save(model, folder / "model.onnx")
    return tvmseg.compile(folder / "model.onnx", *options, out=folder / "bundle")


def heads(limit=0.0, gain=1e-3):
    """Small coefficients, scores, their mask, and a second head's mask."""
    model = onnx.load_from_string(CASE.model.SerializeToString())
    nodes, grid = model.graph.node, [1, *CASE.shape]
    scores, mask = nodes[-1].input[0], nodes[-1].output[0]
    coefficients = [node for node in nodes if node.op_type == "Gemm"][-1].output[0]
    for name, value in {"limit": limit, "gain": gain, "turn": lopsided(24)}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(value), name))
    nodes.append(helper.make_node("Mul", [coefficients, "gain"], ["small"]))
    nodes.append(helper.make_node("MatMul", [scores, "turn"], ["turned"]))
    nodes.append(helper.make_node("Greater", ["turned", "limit"], ["second"]))
    outputs = [(scores, FLOAT, grid), (mask, BOOL, grid), ("second", BOOL, grid)]
    return with_outputs(model, [("small", FLOAT, [1, 20]), *outputs])


def check_heads(outputs, inputs, share=2e-5):
    _, scores, mask, second = (np.reshape(each, (len(inputs), -1)) for each in outputs)
    expected = CASE.scores(inputs)
    allowed = share * np.abs(expected).max()
    np.testing.assert_allclose(scores.reshape(expected.shape), expected, rtol=0, atol=allowed)
    CASE.check_masks(mask, inputs, tolerance=share)
    turned = (expected @ lopsided(24)).reshape(second.shape)
    clear = np.abs(turned) > allowed
    np.testing.assert_array_equal(second[clear], turned[clear] > 0)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return compiled(heads(), tmp_path_factory.mktemp("heads"))


def test_python_gets_a_tuple_and_the_scores_of_the_first_threshold(bundle):
    segment, inputs = tvmseg.load(bundle), CASE.inputs()
    assert (bundle.manifest.main_output, bundle.manifest.threshold) == (2, CASE.threshold)
    check_heads(segment(inputs), inputs)
    np.testing.assert_allclose(segment.scores(inputs), CASE.scores(inputs), atol=1e-5)
    for tensor in (inputs[0], inputs[:1], inputs[0].astype(np.float64)):
        outputs = segment(tensor)
        assert type(outputs) is tuple
        assert [each.shape for each in outputs] == [(*tensor.shape[:-2], 20), *[tensor.shape] * 3]
        check_heads(outputs, inputs[:1])
    with pytest.raises(TvmsegError, match="NaN"):
        segment(np.full(CASE.shape, np.nan, np.float32))


def test_tvm_takes_a_tensor_for_each_output(bundle):
    run, inputs = tvm_ffi.load_module(str(bundle.folder / "model.so"))["run"], CASE.inputs(1)
    outputs = [np.empty(spec.shape, spec.dtype) for spec in bundle.manifest.outputs]
    run(inputs, *outputs)
    check_heads(outputs, inputs)
    with pytest.raises(TypeError, match="a tensor for each output"):
        run(inputs, outputs[0])
    with pytest.raises(TypeError, match="output1 must have the type float32"):
        run(inputs, outputs[0], outputs[2], *outputs[2:])
    with pytest.raises(ValueError, match="overlaps"):
        run(inputs, *outputs[:3], outputs[2])


def test_the_header_numbers_the_outputs(bundle):
    header = (bundle.folder / "model.h").read_text()
    assert "#define TVMSEG_OUTPUT0_BYTES 80\n" in header
    assert "float *output1, uint8_t *output2, uint8_t *output3, void *workspace);" in header
    assert "TVMSEG_OUTPUT_" not in header


def test_the_example_saves_the_main_output(bundle, tmp_path):
    np.save(tmp_path / "in.npy", CASE.inputs(1))
    example = Path(__file__).parents[1] / "examples/tvm/with_ffi.py"
    (tmp_path / "torch.py").write_text("raise ImportError")
    command = sys.executable, example, bundle.folder, tmp_path / "in.npy", tmp_path / "out.npy"
    subprocess.run(command, check=True, env={"PYTHONPATH": str(tmp_path)})
    CASE.check_masks(np.load(tmp_path / "out.npy"), CASE.inputs(1))


def test_they_come_back_from_an_rpc_server(bundle, tmp_path):
    port, inputs = free_port(), CASE.inputs()
    (tmp_path / "torch.py").write_text("raise ImportError")
    server = "-m", "tvm.exec.rpc_server", "--host", LOOPBACK, "--port", port, "--port-end", port + 1
    with running(sys.executable, *server, env={"PYTHONPATH": str(tmp_path)}):
        wait_until(lambda: is_listening(port))
        with open_model(bundle, f"rpc://{LOOPBACK}:{port}") as model:
            check_heads(model(inputs), inputs)
            assert len(model.time(inputs[:1]))


def test_they_are_right_in_fixed_point_under_emulation(tmp_path):
    bundle, inputs = compiled(heads(), tmp_path, "hexagon"), CASE.inputs()
    with open_model(bundle) as model:
        check_heads(model(inputs), inputs, share=2e-2)
    assert tvmseg.verify(bundle).passed


@pytest.mark.parametrize("target", ["host", "cortex-a7"])
def test_an_output_may_be_the_input_a_constant_a_scalar_a_view_or_a_repeat(target, tmp_path):
    graph, grid = Graph((1, 5, 7)), [1, 5, 7]
    product = graph.MatMul("x", MATRIX)
    outputs = [
        ("x", FLOAT, grid),
        (graph.Identity(np.arange(3)), TensorProto.INT64, [3]),
        (graph.ReduceSum("x", keepdims=0), FLOAT, []),
        (graph.Reshape(product, [1, 35]), FLOAT, [1, 35]),
        *[(product, FLOAT, grid)] * 2,
        (graph.Identity(product), FLOAT, grid),
    ]
    bundle = compiled(with_outputs(graph.model(product, grid), outputs), tmp_path, target)
    x = np.random.default_rng(0).random((5, 7), np.float32)
    with open_model(bundle) as model:
        expected = x, np.arange(3), x.sum(), (x @ MATRIX).ravel(), *[x @ MATRIX] * 3
        for ours, right in zip(model(x), expected, strict=True):
            assert ours.shape == right.shape
            np.testing.assert_allclose(ours, right, atol=1e-5)
    assert (bundle.manifest.main_output, bundle.manifest.scores) == (0, None)
    if target == "host":
        assert tvmseg.verify(bundle).passed
        assert subprocess.run([tvmseg.selftest(bundle).program]).returncode == 0
        assert len(tvmseg.run(bundle, out=tmp_path / "out").other_outputs) == 4 * 6


def test_the_parts_of_a_split_are_outputs_up_to_the_limit(tmp_path):
    def split(count):
        graph, names = Graph((count,)), [f"part{number}" for number in range(count)]
        graph.nodes.append(helper.make_node("Split", ["x"], names))
        return with_outputs(graph.model("x", []), [(name, FLOAT, [1]) for name in names])

    x = np.arange(MAX_OUTPUTS, dtype=np.float32)
    segment = tvmseg.load(compiled(split(MAX_OUTPUTS), tmp_path))
    np.testing.assert_array_equal(np.concatenate(segment(x)), x)
    with pytest.raises(TvmsegError, match="65 outputs; export it with at most 64"):
        compiled(split(MAX_OUTPUTS + 1), tmp_path)


@pytest.mark.parametrize(
    ("change", "name", "label"),
    [({"gain": 1.01e-3}, "small", "output0"), ({"limit": 0.01}, "second", "output3")],
)
def test_the_checks_name_the_output_that_is_wrong(change, name, label, bundle, tmp_path, capsys):
    """On the scale of the scores, the error in the small output would pass."""
    assert tvmseg.verify(bundle).passed
    folder = shutil.copytree(bundle.folder, tmp_path / "bundle")
    onnx.save(heads(**change), folder / SOURCE)
    seal(folder, bundle.manifest)
    assert {check.output for check in tvmseg.verify(folder).checks if not check.passed} == {name}
    with pytest.raises(TvmsegError, match=f"in the output '{name}'"):
        commands.verify(folder)
    assert any(name in line and "FAILED" in line for line in capsys.readouterr().out.splitlines())
    done = subprocess.run([tvmseg.selftest(folder).program], capture_output=True, text=True)
    assert done.returncode == 1
    assert {line.split()[2] for line in done.stdout.splitlines()} == {f"{label}:"}


def test_run_writes_every_output(bundle, tmp_path):
    np.save(tmp_path / "scan.npy", CASE.inputs(1)[0])
    report = tvmseg.run(bundle, tmp_path, out=tmp_path)
    labels = "output0", "output1", "mask", "output3"
    paths = [tmp_path / f"scan.tvmseg-{label}.npy" for label in labels]
    check_heads(map(np.load, paths), CASE.inputs(1))
    assert (report.masks, report.other_outputs) == ([paths.pop(2)], paths)
    assert report.pictures[0].is_file()


def test_evaluate_uses_the_main_output(bundle, tmp_path):
    inputs = CASE.inputs()
    np.savez(tmp_path / "data.npz", inputs=inputs, truths=CASE.scores(inputs) > CASE.threshold)
    for model in (bundle, bundle.folder / SOURCE):
        report = tvmseg.evaluate(model, tmp_path)
        assert (report.average_precision, report.iou) == pytest.approx((1, 1), abs=0.005)


def test_the_peers_race_on_all_outputs(bundle, monkeypatch):
    monkeypatch.setattr(race, "TURN_NANOSECONDS", 0)
    report = tvmseg.bench(bundle, peers=True)
    assert {peer.name for peer in report.peers} == {"ONNX Runtime", "OpenVINO", "IREE"}
    assert all("one output" in peer.reason for peer in report.absent_peers)
    assert {peer.graph for peer in report.absent_peers} == {"plain", "hand-pruned"}


def test_a_manifest_may_leave_the_main_output_out(small, small_bundle, tmp_path):
    folder = shutil.copytree(small_bundle.folder, tmp_path / "bundle")
    fields = json.loads((folder / MANIFEST).read_text())
    del fields["main_output"]
    fields["sha256"][MANIFEST] = _own_checksum(fields)
    (folder / MANIFEST).write_text(json.dumps(fields))
    small.check(Bundle.open(folder))


def test_a_fixed_batch_reads_plain_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(race, "TURN_NANOSECONDS", 0)
    case = segmenter((16, 24), c=20, batch=3)
    bundle, inputs, data = case.compile(tmp_path), case.inputs(7), tmp_path / "data.npz"
    np.savez(data, inputs=inputs, truths=case.scores(inputs) > case.threshold)
    masks = tvmseg.run(bundle, data, out=tmp_path / "out").masks
    case.check_masks([np.load(path) for path in masks], inputs)
    for model in (bundle, bundle.folder / SOURCE):
        report = tvmseg.evaluate(model, data)
        assert (report.samples, report.iou) == (7, pytest.approx(1, abs=0.005))
    check = tvmseg.verify(bundle, data).checks[0]
    assert (check.inputs, check.passed) == (3, True)
    assert tvmseg.bench(bundle, data).timing
    np.save(tmp_path / "batches.npy", inputs[:6].reshape(2, 3, 16, 24))
    assert tvmseg.verify(bundle, tmp_path / "batches.npy").checks[0].inputs == 2


def test_the_planes_of_a_volume_are_not_taken_for_a_batch(tmp_path):
    graph = Graph((7, 5))
    mask = graph.Greater(graph.MatMul(MATRIX, "x"), 100.0)
    bundle = compiled(graph.model(mask, [7, 5], BOOL), tmp_path)
    np.save(tmp_path / "rows.npy", np.zeros((9, 5)))
    with pytest.raises(TvmsegError, match=r"not \(7, 5\)"):
        tvmseg.verify(bundle, tmp_path / "rows.npy")
