"""One call for many of a graph's inputs."""

from functools import cache

import numpy as np
import onnx
import pytest
from c_calls import call_c
from graphs import Graph
from onnx import TensorProto, helper

import tvmseg
from tvmseg import TvmsegError

RANDOM = np.random.default_rng(0)
FIRST, SECOND, THIRD = RANDOM.standard_normal((3, 13, 13)).astype(np.float32) / 4


def tangled(x):
    """Layers on the input and as an output, tensors that skip a layer, and outputs that no
    kernel makes."""
    hidden = np.tanh(x @ FIRST.astype(float))
    last = np.maximum(hidden @ SECOND, 0) @ THIRD
    return last, last + hidden + x, hidden.sum(axis=(1, 2)), x


def tangled_model():
    graph = Graph((3, 13))
    hidden = graph.Tanh(graph.MatMul("x", FIRST))
    last = graph.MatMul(graph.Relu(graph.MatMul(hidden, SECOND)), THIRD)
    others = {
        graph.Add(graph.Add(last, hidden), "x"): [3, 13],
        graph.ReduceSum(hidden, keepdims=0): [],
        graph.Identity("x"): [3, 13],
    }
    model = graph.model(last, [3, 13])
    for name, shape in others.items():
        model.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    return model


@pytest.fixture(scope="module")
def tangled_bundle(tmp_path_factory):
    @cache
    def build(batch, threads):
        folder = tmp_path_factory.mktemp("tangled")
        onnx.save(tangled_model(), folder / "m.onnx")
        return tvmseg.compile(folder / "m.onnx", out=folder / "b", batch=batch, threads=threads)

    return build


@pytest.mark.parametrize(("batch", "threads"), [(2, 1), (7, 3), (64, 1), (100, 1)])
def test_any_graph_is_mapped_over_the_items_within_their_memory(batch, threads, tangled_bundle):
    bundle = tangled_bundle(batch, threads)
    items = np.random.default_rng(batch).random((batch, 3, 13), np.float32)
    for at_end in (False, True):
        status, *outputs = call_c(bundle, items, at_end=at_end)
        assert status == 0
        for output, expected in zip(outputs, tangled(items), strict=True):
            assert output.shape == expected.shape
            np.testing.assert_allclose(output, expected, atol=1e-5)
    for number in range(batch):
        spoilt = items.copy()
        spoilt[number, -1, -1] = np.nan
        assert call_c(bundle, spoilt)[0] == 1


def test_the_workspace_does_not_grow_with_the_batch(tangled_bundle):
    few, chunk, many = (tangled_bundle(n, 1).manifest.workspace_bytes for n in (2, 64, 100))
    assert few < many <= chunk


def test_large_tensors_make_the_chunk_smaller(tmp_path):
    graph, weight = Graph((1, 1 << 16)), RANDOM.standard_normal((1 << 16, 2)) / 256
    onnx.save(graph.model(graph.MatMul("x", weight), [1, 2]), tmp_path / "m.onnx")
    bundle = tvmseg.compile(tmp_path / "m.onnx", out=tmp_path / "bundle", batch=16)
    items = RANDOM.random((16, 1 << 16), np.float32)
    np.testing.assert_allclose(tvmseg.load(bundle)(items), items @ weight, atol=1e-3)
    assert bundle.manifest.workspace_bytes < items.nbytes * 3 // 4


@pytest.fixture(scope="module")
def batch_bundle(small_file, tmp_path_factory):
    return tvmseg.compile(small_file, out=tmp_path_factory.mktemp("batch"), batch=7)


def test_only_the_dense_layers_run_for_a_whole_chunk(batch_bundle, small_bundle):
    (stacked,) = (step.ir for step in batch_bundle.build_log.passes if step.name == "StackItems")
    assert (stacked.count('"tvmseg.stack"'), stacked.count('"tvmseg.unstack"')) == (1, 1)
    costs = (
        [k.multiplies for k in each.build_log.kernels] for each in (batch_bundle, small_bundle)
    )
    assert next(costs) == next(costs)


@pytest.mark.parametrize("leading", [(), (0,), (1,), (3,), (7,), (14,), (16,), (8, 1)])
def test_python_takes_any_number_of_samples(leading, batch_bundle, small):
    model, samples = tvmseg.load(batch_bundle), small.inputs(int(np.prod(leading)))
    tensors = samples.reshape(*leading, *small.shape)
    mask, scores = model(tensors), model.scores(tensors)
    assert mask.shape == scores.shape == tensors.shape
    np.testing.assert_allclose(scores.reshape(samples.shape), small.scores(samples), atol=1e-5)
    np.testing.assert_array_equal(mask, scores > small.threshold)


def test_a_wrong_shape_is_told_the_shape_of_a_sample(batch_bundle):
    with pytest.raises(TvmsegError, match=r"takes \(48, 64\), or a batch"):
        tvmseg.load(batch_bundle)(np.zeros((7, 64, 48)))
