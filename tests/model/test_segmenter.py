import math

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from scipy import fft

from tvmseg.errors import TvmsegError
from tvmseg.model import DCT, Segmenter, export_onnx

SHAPES = [(37,), (12, 17), (8, 8), (5, 1, 9), (3, 4, 5, 6)]
C = 20


def random_segmenter(shape, layers=2):
    torch.manual_seed(0)
    frequencies = np.random.default_rng(0).choice(math.prod(shape), C, replace=False)
    return Segmenter(shape, frequencies, layers, threshold=0.01).requires_grad_(False)


def random_batch(shape):
    return np.random.default_rng(1).normal(size=(3, *shape)).astype(np.float32)


def scipy_scores(segmenter, tensor):
    kept = segmenter.frequencies.numpy()
    vector = fft.dctn(tensor.astype(np.float64), norm="ortho").ravel()[kept]
    for depth, layer in enumerate(segmenter.dense[::2]):
        vector = np.maximum(vector, 0) if depth else vector
        vector = layer.weight.numpy() @ vector + layer.bias.numpy()
    spectrum = np.zeros(tensor.shape)
    spectrum.flat[kept] = vector
    return fft.idctn(spectrum, norm="ortho")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("inverse", "reference"), [(False, fft.dctn), (True, fft.idctn)])
def test_the_matrix_dct_is_scipys(shape, inverse, reference):
    batch = random_batch(shape)
    expected = [reference(tensor, norm="ortho") for tensor in batch]
    np.testing.assert_allclose(
        DCT(shape, inverse=inverse)(torch.tensor(batch)), expected, atol=1e-5
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("layers", [2, 3])
def test_pytorch_onnx_runtime_and_scipy_agree(tmp_path, shape, layers):
    segmenter, batch = random_segmenter(shape, layers), random_batch(shape)
    expected = np.array([scipy_scores(segmenter, tensor) for tensor in batch])
    np.testing.assert_allclose(segmenter.scores(torch.tensor(batch)), expected, atol=1e-5)

    export_onnx(segmenter, tmp_path / "model.onnx")
    model = onnx.load(tmp_path / "model.onnx")
    model.graph.output.add(name=model.graph.node[-1].input[0])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for tensor, reference in zip(batch, expected, strict=True):
        mask, scores = session.run(None, {"grid": tensor[None]})
        np.testing.assert_allclose(scores[0], reference, atol=1e-5)
        np.testing.assert_array_equal(mask, scores > np.float32(0.01), strict=True)
        assert 0 < mask.mean() < 1


@pytest.mark.parametrize("layers", [2, 3])
def test_a_layer_has_the_papers_number_of_weights(layers):
    weights = sum(p.numel() for p in random_segmenter((8, 8), layers).parameters())
    assert weights == layers * C * (C + 1)


def test_the_export_is_one_plain_file_without_hints_or_paths(tmp_path, recwarn):
    export_onnx(random_segmenter((12, 17)), tmp_path / "model.onnx")
    assert not recwarn.list
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    assert b".py" not in (tmp_path / "model.onnx").read_bytes()
    model = onnx.load(tmp_path / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert not model.metadata_props
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)]
    assert [
        onnx.helper.printable_value_info(v) for v in (*model.graph.input, *model.graph.output)
    ] == [
        "%grid[FLOAT, 1x12x17]",
        "%mask[BOOL, 1x12x17]",
    ]
    layout = {"Constant", "Reshape", "Transpose"}
    steps = " ".join(node.op_type for node in model.graph.node if node.op_type not in layout)
    assert steps == "MatMul MatMul Gather Gemm Relu Gemm ScatterElements MatMul MatMul Greater"


@pytest.mark.parametrize("frequencies", [[], [1, 1], [-1], [64], [0.5], [[1, 2]]])
def test_frequencies_must_be_distinct_indices_into_the_spectrum(frequencies):
    with pytest.raises(TvmsegError):
        Segmenter((8, 8), frequencies)
