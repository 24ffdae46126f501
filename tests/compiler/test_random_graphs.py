"""Graphs that nobody would write, from the operators that the passes rewrite."""

import os

import numpy as np
import onnx
import pytest
from graphs import Graph, dct, lopsided
from onnx import helper

import tvmseg
from tvmseg.reports.onnx_session import open_session

DRAWS = int(os.environ.get("TVMSEG_TEST_DRAWS", "12"))


class Drawing:
    """Each step takes a tensor's name and shape, and gives the next one's."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        shape = tuple(self.pick([1, 2, 3, 4, 6, 8, 9, 16]) for _ in range(self.pick([1, 2, 2, 3])))
        self.graph, self.tensors = Graph(shape), [("x", shape)]
        steps = [self.product] * 4 + [self.affine] * 3 + [self.transpose, self.reshape] * 2
        steps += [self.gather, self.slice, self.scatter, self.pad, self.unary, self.join]
        for _ in range(self.random.integers(3, 13)):
            source = self.tensors[-1] if self.random.random() < 0.85 else self.pick(self.tensors)
            self.tensors.append(self.pick(steps)(*source))

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def axis(self, shape):
        return int(self.random.integers(len(shape)))

    def product(self, x, shape):
        axis = self.pick([-1, -2][: len(shape)])
        n = shape[axis]
        whole = self.pick([dct(n), dct(n).T, lopsided(n), np.eye(n) * self.pick([1, -2])])
        rows = self.pick(
            [np.arange(n), np.arange(n), self.random.integers(n, size=self.pick([1, 5]))]
        )
        result = list(shape)
        result[axis] = len(rows)
        sides = (x, whole[rows].T) if axis == -1 else (whole[rows], x)
        return self.graph.MatMul(*sides), tuple(result)

    def affine(self, x, shape):
        values = self.random.uniform(0.5, 2, [self.pick([1, n]) for n in shape]) * self.pick(
            [1, -1]
        )
        operator = self.pick(["Add", "Sub", "Mul", "Mul", "Div"])
        if operator == "Div":
            return self.graph.Div(x, values), shape
        values = values * (self.random.random(values.shape) < self.pick([1, 1, 0.3]))
        return getattr(self.graph, operator)(*[x, values][:: self.pick([1, -1])]), shape

    def transpose(self, x, shape):
        order = self.random.permutation(len(shape)).tolist()
        return self.graph.Transpose(x, perm=order), tuple(shape[axis] for axis in order)

    def reshape(self, x, shape):
        size = int(np.prod(shape))
        part = self.pick([n for n in range(1, size + 1) if size % n == 0 and size // n <= 256])
        result = self.pick([(part, size // part), (1, part, size // part), shape[::-1]])
        return self.graph.Reshape(x, result), result

    def gather(self, x, shape):
        axis = self.axis(shape)
        index = self.random.integers(-shape[axis], shape[axis], self.pick([1, 2, 5]))
        return self.graph.Gather(x, index, axis=axis), (
            *shape[:axis],
            len(index),
            *shape[axis + 1 :],
        )

    def slice(self, x, shape):
        axis, step = self.axis(shape), self.pick([1, 2, -1])
        start, stop = int(self.random.integers(shape[axis])), 99_999 * np.sign(step)
        length = len(range(shape[axis])[start:stop:step])
        result = *shape[:axis], length, *shape[axis + 1 :]
        return self.graph.Slice(x, [start], [stop], [axis], [step]), result

    def scatter(self, x, shape):
        result = 2 * shape[0], *shape[1:]
        base = self.random.random(result) * self.pick([0, 0, 1])
        return self.graph.ScatterND(
            base, self.random.permutation(result[0])[: shape[0], None], x
        ), result

    def pad(self, x, shape):
        pads = self.random.integers(0, 3, 2 * len(shape))
        result = tuple((shape + pads.reshape(2, -1).sum(axis=0)).tolist())
        return self.graph.Pad(x, pads, self.pick([0.0, 0.0, 0.5])), result

    def unary(self, x, shape):
        return getattr(self.graph, self.pick(["Relu", "Sigmoid", "Tanh", "Abs", "Neg"]))(x), shape

    def join(self, x, shape):
        other = self.pick([name for name, its_shape in self.tensors if its_shape == shape])
        if self.pick([True, False]):
            return getattr(self.graph, self.pick(["Add", "Sub", "Mul", "Max"]))(x, other), shape
        return self.graph.Concat(x, other, axis=0), (2 * shape[0], *shape[1:])

    def model(self, *outputs):
        model = self.graph.model(outputs[0], None)
        del model.graph.output[:]
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        return onnx.shape_inference.infer_shapes(model)


@pytest.mark.parametrize("seed", range(DRAWS))
def test_a_random_graph_matches_onnx_runtime(seed, tmp_path):
    drawing = Drawing(seed)
    names = [name for name, _ in drawing.tensors[1:]]
    tensor = drawing.random.standard_normal(drawing.graph.shape, np.float32)
    values = dict(
        zip(names, open_session(drawing.model(*names)).run(None, {"x": tensor}), strict=True)
    )
    allowed = 3e-5 * max(1, *(np.abs(each).max() for each in values.values()))
    last, other = names[-1], drawing.pick(names[:-1])
    limit = float(np.float32(values[last].mean() + 0.01))
    operator, compare = drawing.pick([("Greater", np.greater), ("LessOrEqual", np.less_equal)])
    mask = getattr(drawing.graph, operator)(last, limit)
    outputs = drawing.pick([[last], [mask], [mask], [last, other], [mask, other]])
    onnx.save(drawing.model(*outputs), tmp_path / "model.onnx")
    results = tvmseg.load(tvmseg.compile(tmp_path / "model.onnx", out=tmp_path)).outputs(tensor)
    for name, result in zip(outputs, results, strict=True):
        if name == mask:
            clear = np.abs(values[last] - limit) > allowed
            np.testing.assert_array_equal(result[clear], compare(values[last], limit)[clear])
        else:
            np.testing.assert_allclose(result, values[name], rtol=0, atol=allowed)
