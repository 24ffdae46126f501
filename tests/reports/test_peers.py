"""Every peer computes the model, quietly, or says in one line why it cannot."""

import itertools
import math
import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy import fft

from tvmseg.method import Layer, Method, Spectrum
from tvmseg.reports.peers import build_peers
from tvmseg.reports.peers.memory import aligned_copy
from tvmseg.reports.peers.products import plan_products

ONNX_ENGINES = {"ONNX Runtime", "OpenVINO", "IREE"}
GRAPHS = ("plain", "hand-pruned")
THRESHOLD = 0.02
# Far below the error of bf16 or f16, so a peer that drops to either fails.
TOLERANCE = 1e-5
RELU = """
    <ir_version: 8, opset_import: ["": 17]>
    relu (float[2, 3] x) => (float[2, 3] y) { y = Relu(x) }
"""


@dataclass(frozen=True)
class Segmenter:
    shape: tuple[int, ...]
    kept: np.ndarray
    filled: np.ndarray
    layers: tuple[Layer, ...]
    gain: float = 1.0
    """Scales the bases, so that any value but 1 is not the orthonormal DCT."""

    def scores(self, x):
        gain = self.gain ** len(self.shape)
        vector = gain * fft.dctn(x[0].astype(np.float64), norm="ortho").flat[self.kept]
        for layer in self.layers:
            vector = vector @ layer.weight + layer.bias
            vector = np.maximum(vector, 0) if layer.relu else vector
        spectrum = np.zeros(self.shape)
        spectrum.flat[self.filled] = vector
        return gain * fft.idctn(spectrum, norm="ortho")[np.newaxis]

    def basis(self, length):
        return (self.gain * fft.dct(np.eye(length), axis=0, norm="ortho")).astype(np.float32)

    def spectrum(self, positions):
        axes = [np.unique(i, return_inverse=True) for i in np.unravel_index(positions, self.shape)]
        bases = [self.basis(n)[rows] for n, (rows, _) in zip(self.shape, axes, strict=True)]
        in_block = np.ravel_multi_index([i for _, i in axes], [len(basis) for basis in bases])
        return Spectrum(tuple(bases), in_block)

    def method(self):
        return Method(self.spectrum(self.kept), self.layers, self.spectrum(self.filled), THRESHOLD)

    def model(self):
        nodes, constants = [], []

        def add(operator, *operands, **attributes):
            names = []
            for operand in operands:
                if not isinstance(operand, str):
                    name = f"c{len(constants)}"
                    constants.append(numpy_helper.from_array(np.asarray(operand), name))
                    operand = name
                names.append(operand)
            nodes.append(helper.make_node(operator, names, [f"v{len(nodes)}"], **attributes))
            return nodes[-1].output[0]

        def transform(x, matrices):
            for matrix in matrices:
                x = add("Transpose", x, perm=[0, *range(2, len(self.shape) + 1), 1])
                x = add("MatMul", x, matrix)
            return x

        shape = (1, *self.shape)
        x = transform("x", [self.basis(n).T for n in self.shape])
        x = add("Gather", add("Reshape", x, [1, -1]), self.kept, axis=1)
        for layer in self.layers:
            x = add("Gemm", x, layer.weight, layer.bias)
            x = add("Relu", x) if layer.relu else x
        zeros = np.zeros((1, math.prod(shape)), np.float32)
        x = add("ScatterElements", zeros, self.filled[np.newaxis], x, axis=1)
        x = transform(add("Reshape", x, shape), [self.basis(n) for n in self.shape])
        mask = add("Greater", x, np.float32(THRESHOLD))
        inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)]
        outputs = [helper.make_tensor_value_info(mask, TensorProto.BOOL, shape)]
        graph = helper.make_graph(nodes, "a plain graph", inputs, outputs, constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def random_segmenter(shape, touched, gain=1.0):
    rng = np.random.default_rng(0)

    def mask(count):
        rows = [rng.permutation(n)[:k] for n, k in zip(shape, touched, strict=True)]
        return rng.permutation(np.ravel_multi_index(np.ix_(*rows), shape).ravel())[:count]

    def layer(inputs, outputs, relu):
        weight = rng.standard_normal((inputs, outputs), np.float32) / math.sqrt(inputs)
        return Layer(weight, rng.standard_normal(outputs, np.float32) / 4, relu)

    return Segmenter(shape, mask(12), mask(11), (layer(12, 16, True), layer(16, 11, False)), gain)


def inputs_in_every_layout(shape):
    rng = np.random.default_rng(1)
    size = math.prod(shape)

    def noise(count):
        return aligned_copy(rng.standard_normal(count, np.float32))

    aligned = [noise(size).reshape(shape) for _ in range(20)]
    misaligned = noise(size + 1)[1:].reshape(shape)
    strided = noise(2 * size)[::2].reshape(shape)
    read_only = np.broadcast_to(noise(size).reshape(shape), shape)
    return [*aligned, misaligned, strided, read_only]


def assert_all_compute(peers, segmenter):
    for x in inputs_in_every_layout((1, *segmenter.shape)):
        scores = segmenter.scores(x)
        clear = np.abs(scores - THRESHOLD) > TOLERANCE
        expected = scores > THRESHOLD
        assert 0 < expected.mean() < 1
        for peer in peers:
            mask = peer.call(x)
            assert (mask.shape, mask.dtype) == (x.shape, bool), peer
            # As bytes, because a true cell that is not 1 would break a sum or a saved file.
            assert np.array_equal(mask.view(np.uint8)[clear], expected[clear]), peer


def entries(peers):
    return {(peer.engine.name, peer.engine.graph) for peer in peers}


@pytest.mark.parametrize(
    ("shape", "touched"),
    [((50,), (14,)), ((32, 48), (3, 7)), ((48, 32), (7, 3)), ((10, 12, 9), (3, 2, 4))],
    ids=["rank 1", "rank 2, fewer rows", "rank 2, fewer columns", "rank 3"],
)
def test_every_peer_computes_the_mask_and_prints_nothing(shape, touched, capfd):
    segmenter = random_segmenter(shape, touched)
    peers, absent = build_peers(segmenter.model(), segmenter.method())
    assert absent == []
    assert entries(peers) == set(itertools.product(ONNX_ENGINES | {"SciPy"}, GRAPHS))
    assert_all_compute(peers, segmenter)
    assert capfd.readouterr() == ("", "")


def test_missing_packages_and_another_transform_leave_the_other_peers_racing(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    monkeypatch.setitem(sys.modules, "iree", None)
    segmenter = random_segmenter((16, 20), (4, 5), gain=1.01)
    peers, absent = build_peers(segmenter.model(), segmenter.method())
    reasons = {(entry.name, entry.graph): entry.reason for entry in absent}
    assert "not the orthonormal DCT" in reasons.pop(("SciPy", "plain"))
    assert set(reasons) == set(itertools.product(("OpenVINO", "IREE"), GRAPHS))
    assert all('pip install ".[peers]"' in reason for reason in reasons.values())
    assert len(peers) == 3
    assert_all_compute(peers, segmenter)


def test_a_graph_that_is_not_the_method_races_only_as_it_is():
    peers, absent = build_peers(onnx.parser.parse_model(RELU), None)
    assert absent == []
    assert entries(peers) == {(name, "plain") for name in ONNX_ENGINES}
    x = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)
    for peer in peers:
        assert np.array_equal(peer.call(x), np.maximum(x, 0)), peer


def test_an_engine_that_refuses_the_graph_is_absent_with_one_line(capfd):
    model = onnx.parser.parse_model(RELU.replace("Relu", "NoSuchOperator"))
    peers, absent = build_peers(model, None)
    assert peers == []
    assert {entry.name for entry in absent} == ONNX_ENGINES
    assert all(len(entry.reason.splitlines()) == 1 for entry in absent)
    assert capfd.readouterr() == ("", "")


def test_peers_load_lazily_and_leave_no_telemetry(tmp_path):
    script = f"""
import sys
import numpy as np, onnx.parser
from tvmseg.reports.peers import build_peers
assert not {{"onnxruntime", "openvino", "iree"}} & set(sys.modules)
# Without this module OpenVINO falls back on a stub, so even a failure here reports nothing.
sys.modules["openvino_telemetry"] = None
peers, absent = build_peers(onnx.parser.parse_model({RELU!r}), None)
outputs = [peer.call(np.ones((2, 3), np.float32)) for peer in peers]
assert not absent
assert not [name for name in sys.modules if name.startswith("openvino.tools.ovc")]
"""
    # A bare environment, since variables such as CI turn telemetry off by themselves.
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, b"", b"")
    assert list(tmp_path.iterdir()) == []


def test_axes_are_multiplied_in_the_cheapest_order():
    def multiplies(sizes):
        size, total = math.prod(old for _, old in sizes), 0
        for new, old in sizes:
            total += size * new
            size = size // old * new
        return total

    for sizes in np.random.default_rng(2).integers(2, 40, (50, 3, 2)).tolist():
        products = plan_products([np.zeros(size) for size in sizes])
        planned = [p.matrix.shape if p.on_left else p.matrix.T.shape for p in products]
        assert multiplies(planned) == min(map(multiplies, itertools.permutations(sizes)))
