"""Small ONNX graphs for the tests, each with a float64 reference that shares no code with us."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from math import prod

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from scipy import fft

import tvmseg
from tvmseg.runtime.devices import open_model

SHARES = {"f32": 2e-5, "f16": 2e-3, "int8": 2e-2}
"""The error that is allowed, of the largest score."""


class Graph:
    """`graph.MatMul(x, array)` adds a node, with arrays as its constants, and names its output."""

    def __init__(self, shape):
        self.shape, self.input = list(shape), "x"
        self.nodes, self.constants, self.numbers = [], [], count()

    def __getattr__(self, operator):
        def add(*inputs, **attributes):
            output = f"t{next(self.numbers)}"
            names = [self._name(value) for value in inputs]
            self.nodes.append(helper.make_node(operator, names, [output], **attributes))
            return output

        return add

    def _name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"k{next(self.numbers)}"))
        return self.constants[-1].name

    def model(self, output, shape, dtype=TensorProto.FLOAT):
        graph = helper.make_graph(
            self.nodes,
            "test",
            [helper.make_tensor_value_info(self.input, TensorProto.FLOAT, self.shape)],
            [helper.make_tensor_value_info(output, dtype, shape)],
            self.constants,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


@dataclass
class Case:
    model: onnx.ModelProto
    shape: tuple
    scores: Callable
    threshold: float
    touched: tuple = ()

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model, folder / "model.onnx")
        return folder / "model.onnx"

    def inputs(self, number=3, seed=0):
        return np.random.default_rng(seed).random((number, *self.shape), dtype=np.float32)

    def compile(self, folder, target="host", precision=None, **options):
        return tvmseg.compile(self.save(folder), target, precision, folder / "bundle", **options)

    def check(self, bundle, inputs=None, tolerance=None, device=None):
        """Execute the bundle, and hold its scores and masks against the reference."""
        inputs = self.inputs() if inputs is None else inputs
        expected, share = self.scores(inputs), tolerance or SHARES[bundle.manifest.precision]
        with open_model(bundle, device) as model:
            allowed = share * np.abs(expected).max()
            np.testing.assert_allclose(model.scores(inputs), expected, rtol=0, atol=allowed)
            self.check_masks(model(inputs), inputs, tolerance=share)

    def check_masks(self, masks, inputs, precision="f32", tolerance=None):
        """Only a cell whose score is within rounding of the threshold may differ."""
        scores = self.scores(inputs)
        allowed = (tolerance or SHARES[precision]) * np.abs(scores).max()
        clear = np.abs(scores - self.threshold) > allowed
        expected = scores > self.threshold
        np.testing.assert_array_equal(np.reshape(masks, scores.shape)[clear], expected[clear])


def dct(length):
    return fft.dct(np.eye(length), axis=0, norm="ortho")


def dst(length):
    return fft.dst(np.eye(length), axis=0, norm="ortho")


def lopsided(length):
    """An orthonormal basis with no symmetry."""
    return np.linalg.qr(np.random.default_rng(length).standard_normal((length, length)))[0]


def along(tensor, matrices):
    for axis, matrix in enumerate(matrices, start=1):
        tensor = np.moveaxis(np.tensordot(matrix, tensor, axes=(1, axis)), 0, axis)
    return tensor


def transform(graph, x, matrices):
    """Each axis in turn is swapped with the last, multiplied, and swapped back."""
    rank = len(matrices)
    for axis, matrix in enumerate(matrices, start=1):
        swap = list(range(rank + 1))
        swap[axis], swap[rank] = rank, axis
        x = graph.Transpose(graph.MatMul(graph.Transpose(x, perm=swap), matrix.T), perm=swap)
    return x


def segmenter(shape, c, layers=2, seed=0, basis=dct, batch=1, spell=transform, positive=0.3):
    """The paper's graph with random weights, and a ragged mask that favours low frequencies."""
    random, cells = np.random.default_rng(seed), prod(shape)
    radius = np.sqrt(sum((k / n) ** 2 for k, n in zip(np.indices(shape), shape, strict=True)))
    kept = np.argsort((radius * random.uniform(1, 1.5, shape)).ravel())[:c]
    bases = [basis(length) for length in shape]
    weights = [random.standard_normal((c, c)) / np.sqrt(c) for _ in range(layers)]
    weights[0][0] /= np.sqrt(cells)  # Training, too, shrinks the weights of the large first input.
    biases = [random.standard_normal(c) / 10 for _ in range(layers)]

    def scores(inputs):
        values = along(inputs.astype(np.float64), bases).reshape(len(inputs), cells)[:, kept]
        for layer, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            values = (np.maximum(values, 0) if layer else values) @ weight + bias
        spectrum = np.zeros((len(inputs), cells))
        spectrum[:, kept] = values
        return along(spectrum.reshape(-1, *shape), [matrix.T for matrix in bases])

    threshold = float(np.float32(np.quantile(scores(random.random((4, *shape))), 1 - positive)))
    graph = Graph((batch, *shape))
    x = graph.Gather(graph.Reshape(spell(graph, graph.input, bases), [batch, cells]), kept, axis=1)
    for layer, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        x = graph.Gemm(graph.Relu(x) if layer else x, weight.T, bias, transB=1)
    x = graph.ScatterElements(np.zeros((batch, cells)), np.tile(kept, (batch, 1)), x, axis=1)
    x = spell(graph, graph.Reshape(x, [batch, *shape]), [matrix.T for matrix in bases])
    model = graph.model(graph.Greater(x, threshold), [batch, *shape], TensorProto.BOOL)
    touched = tuple(len(np.unique(axis)) for axis in np.unravel_index(kept, shape))
    return Case(model, tuple(shape), scores, threshold, touched)
