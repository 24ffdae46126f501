import numpy as np
import onnx
import pytest
from graphs import Graph

import tvmseg
from tvmseg import TvmsegError, onnx_external, onnx_file
from tvmseg.onnx_file import read_model, spec_of


def relu(shape):
    graph = Graph(shape)
    return graph.model(graph.Relu("x"), shape)


def one_node(operator, *constants, shape=(1, 4), **attributes):
    graph = Graph((1, 4))
    return graph.model(getattr(graph, operator)("x", *constants, **attributes), list(shape))


def two_inputs():
    model = relu([1, 4])
    model.graph.input.append(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1]))
    return model


def of_doubles():
    model = relu([1, 4])
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.DOUBLE
    return model


def from_the_future():
    model = relu([1, 4])
    model.opset_import[0].version = 999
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
        (two_inputs(), "2 inputs and 1 outputs"),
        (of_doubles(), "its input 'x' is float64"),
        (from_the_future(), "has opset 999"),
        (relu([1, "width"]), "unresolved dimension 'width' on axis 1 of its input 'x'"),
        (relu([1, 2, None]), "unresolved dimension on axis 2"),
        (relu(["two\nlines"]), r"unresolved dimension 'two\\nlines' on axis 0"),
        (relu([1, 0]), "empty"),
        (relu([1, 100_000, 100_000]), "over 16,777,216 elements"),
        (one_node("Gather", [0, 4], axis=1, shape=(1, 2)), "index out of range"),
        (one_node("Gather", [0, -5], axis=1, shape=(1, 2)), "index out of range"),
        (one_node("Celu_", name="mine"), r"Celu_ \(node 'mine'\)"),
        (one_node("MatMul", np.full((4, 4), np.nan)), "weights that are NaN"),
        (pad_by_input(), "Pad .* pads that depend on the input"),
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
    with pytest.raises(TvmsegError, match="'weights', which is missing"):
        tvmseg.compile(tmp_path / "model.onnx", out=tmp_path / "bundle")


@pytest.mark.parametrize("stale", ["batch", 2])
def test_the_batch_is_one_wherever_the_exporter_noted_it(stale, tmp_path):
    graph = Graph(["batch", 3])
    model = graph.model(graph.Neg(graph.Relu("x")), [stale, 3])
    inner = onnx.helper.make_tensor_value_info("t0", onnx.TensorProto.FLOAT, [stale, 3])
    model.graph.value_info.append(inner)
    onnx.save(model, tmp_path / "model.onnx")
    assert spec_of(read_model(tmp_path / "model.onnx").graph.output[0]).shape == (1, 3)


WEIGHTS = np.arange(16, dtype=np.float32).reshape(4, 4)


@pytest.fixture
def external(tmp_path):
    """Saves a model that looks for its weights where it is told. They are beside it, and above."""
    folder = tmp_path / "model"
    folder.mkdir()
    for place in (folder, tmp_path):
        WEIGHTS.tofile(place / "weights")
    (folder / "inward").symlink_to("weights")
    (folder / "outward").symlink_to(tmp_path / "weights")
    (folder / "above").symlink_to(tmp_path)
    (folder / "loop").symlink_to("loop")

    def save(**entries):
        model = one_node("MatMul", WEIGHTS)
        (tensor,) = model.graph.initializer
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in entries.items():
            tensor.external_data.add(key=key, value=str(value).format(above=tmp_path))
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        return folder / "model.onnx"

    return save


@pytest.mark.parametrize("location", ["weights", "inward"])
def test_external_data_inside_the_folder_is_read(location, external):
    (tensor,) = read_model(external(location=location)).graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(tensor), WEIGHTS)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "two\nlines"}, "is missing"),
        ({"location": "loop"}, "is missing"),
        ({}, "is missing"),
        ({"location": "weights", "offset": 4}, "cut short"),
        ({"location": "weights", "length": 65}, "cut short"),
        ({"location": "weights", "length": 60}, "not a usable ONNX model"),
        ({"location": "weights", "length": -1}, "not a usable ONNX model"),
        ({"location": "weights", "offset": "soon"}, "not a usable ONNX model"),
        ({"location": "../weights"}, "outside the model's folder"),
        ({"location": "{above}/weights"}, "outside the model's folder"),
        ({"location": "outward"}, "outside the model's folder"),
        ({"location": "above/weights"}, "outside the model's folder"),
    ],
)
def test_bad_external_data_gets_its_own_message(entries, message, external):
    with pytest.raises(TvmsegError, match=message) as raised:
        read_model(external(**entries))
    assert "\n" not in str(raised.value)


def test_the_size_limit_counts_external_data_before_reading_it(external, monkeypatch):
    path = external(location="weights")
    monkeypatch.setattr(onnx_file, "MAX_FILE_BYTES", path.stat().st_size + WEIGHTS.nbytes - 1)
    monkeypatch.setattr(onnx_external.Extent, "load", lambda _: pytest.fail("it was read"))
    with pytest.raises(TvmsegError, match="is larger than"):
        read_model(path)
