import numpy as np
import onnx
import pytest
from graphs import Graph

import tvmseg
from tvmseg import TvmsegError


def relu(shape):
    graph = Graph(shape)
    return graph.model(graph.Relu("x"), shape)


def one_node(operator, *constants, shape=(1, 4), **attributes):
    graph = Graph((1, 4))
    return graph.model(getattr(graph, operator)("x", *constants, **attributes), list(shape))


def two_outputs():
    model = relu([1, 4])
    model.graph.output.append(model.graph.input[0])
    return model


def dynamic():
    graph = Graph((4,))
    return graph.model(graph.NonZero("x"), [1, "n"], onnx.TensorProto.INT64)


def pad_by_input():
    graph = Graph((2,))
    return graph.model(graph.Pad("x", graph.Cast("x", to=onnx.TensorProto.INT64)), ["n"])


def data_dependent_index():
    graph = Graph((4,))
    index = graph.Cast("x", to=onnx.TensorProto.INT64)
    return graph.model(graph.Gather(np.arange(5.0), index), [4])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a usable ONNX model"),
        (b"PK\x03\x04 a zipped checkpoint", "not a usable ONNX model"),
        (relu([1, 4]).SerializeToString()[:-9], "not a usable ONNX model"),
        (one_node("MatMul", np.ones((5, 4))), "not a usable ONNX model"),
        (two_outputs(), "1 inputs and 2 outputs"),
        (relu([1, "width"]), "shape is not fixed"),
        (relu([1, 100_000, 100_000]), "over 16,777,216 elements"),
        (one_node("Gather", [0, 4], axis=1, shape=(1, 2)), "index out of range"),
        (one_node("Gather", [0, -5], axis=1, shape=(1, 2)), "index out of range"),
        (one_node("Celu_"), "Celu_"),
        (one_node("MatMul", np.full((4, 4), np.nan)), "weights that are NaN"),
        (pad_by_input(), "TVM cannot import the model"),
        (dynamic(), "depends on the input"),
        (data_dependent_index(), "indices that depend on the input"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_that_cannot_be_compiled_is_refused_in_one_line(content, message, tmp_path, capfd):
    content = content if isinstance(content, bytes) else content.SerializeToString()
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(TvmsegError, match=message) as raised:
        tvmseg.compile(tmp_path / "model.onnx", out=tmp_path / "bundle")
    assert "\n" not in str(raised.value)
    assert not capfd.readouterr().err.strip()
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


def test_a_symbolic_batch_is_compiled_as_one(tmp_path):
    onnx.save(relu(["batch", 2]), tmp_path / "model.onnx")
    bundle = tvmseg.compile(tmp_path / "model.onnx", out=tmp_path / "bundle")
    assert tvmseg.load(bundle)([[1, -2], [-3, 4]]).tolist() == [[1, 0], [0, 4]]
    assert tvmseg.verify(bundle).passed


def test_shape_arithmetic_on_a_symbolic_batch_is_folded_away(tmp_path):
    graph = Graph(["batch", 2, 3])
    batch = graph.Unsqueeze(graph.Gather(graph.Shape("x"), 0), [0])
    flat = graph.Reshape("x", graph.Concat(batch, [6], axis=0))
    zeros = graph.ConstantOfShape(graph.Concat(batch, [8], axis=0))
    padded = graph.Pad(flat, graph.Concat([0, 1], [0, 1], axis=0))
    onnx.save(graph.model(graph.Add(padded, zeros), ["batch", 8]), tmp_path / "model.onnx")
    bundle = tvmseg.compile(tmp_path / "model.onnx", out=tmp_path / "bundle")
    assert tvmseg.load(bundle)([[1, 2, 3], [4, 5, 6]]).tolist() == [0, 1, 2, 3, 4, 5, 6, 0]


def test_external_weights_end_up_inside_the_bundle(small, tmp_path):
    model = onnx.load_from_string(small.model.SerializeToString())
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    bundle = tvmseg.compile(tmp_path / "model.onnx", out=tmp_path / "bundle")
    (tmp_path / "weights").unlink()
    assert tvmseg.verify(bundle).passed
    with pytest.raises(TvmsegError, match="weights"):
        tvmseg.compile(tmp_path / "model.onnx", out=tmp_path / "bundle")
