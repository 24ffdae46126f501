"""Arithmetic that a processor lacks gives exactly NumPy's answers."""

import numpy as np
import pytest
from graphs import Case, Graph
from onnx import TensorProto, helper

from tvmseg.runtime.devices import open_model
from tvmseg.target import load_target

COUNT = 4000
CORTEX_A9 = {"cpu": "cortex-a9", "features": ("+neon",), "cpu_flags": ("neon",)}
TARGETS = {
    "hexagon-v66": load_target("hexagon-v66"),
    # It cannot divide at all. The triple's spelling decides which names LLVM calls.
    "gcc-names": load_target("cortex-a7").model_copy(update=CORTEX_A9),
    "eabi-names": load_target("cortex-a7").model_copy(
        update=CORTEX_A9 | {"triple": "armv7-unknown-linux-gnueabihf"}
    ),
}


class Arrays:
    """The operators of a `Graph` that the formulas use, in NumPy."""

    Mul, Sqrt, Abs = np.multiply, np.sqrt, np.abs

    def Cast(self, x, to):
        return x.astype(helper.tensor_dtype_to_np_dtype(to))

    def Mod(self, a, b, fmod):
        return np.fmod(a, b)

    def Div(self, a, b):
        return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def floats(ops, a, b):
    x, y = (ops.Cast(each, to=TensorProto.DOUBLE) for each in (a, b))
    ratio = ops.Div(x, y)
    square = ops.Mul(ratio, ratio)
    huge_or_tiny = ops.Mul(square, square)
    half = ops.Cast(ratio, to=TensorProto.FLOAT16)
    return [ops.Sqrt(a), ratio, square, huge_or_tiny, ops.Div(x, huge_or_tiny), half]


def integers(ops, a, b, signed, unsigned):
    results = []
    for kind, left, right in (signed, a, b), (unsigned, ops.Abs(a), ops.Abs(b)):
        x = ops.Cast(left, to=kind)
        y = ops.Cast(ops.Cast(right, to=TensorProto.DOUBLE), to=kind)
        quotient = ops.Div(x, y)
        results += [quotient, ops.Mod(x, y, fmod=1), ops.Cast(quotient, to=TensorProto.FLOAT)]
    return results


def formulas(ops, rows):
    results = floats(ops, *rows[:2])
    results += integers(ops, *rows[2:4], TensorProto.INT32, TensorProto.UINT32)
    results += integers(ops, *rows[4:], TensorProto.INT64, TensorProto.UINT64)
    return [ops.Cast(result, to=TensorProto.DOUBLE) for result in results]


def operands():
    random = np.random.default_rng(0)
    exponents = [(-149, 127)] * 2 + [(0, 30.9)] * 2 + [(0, 62.9)] * 2
    rows = np.float32([2 ** random.uniform(*limits, COUNT) for limits in exponents])
    rows *= random.choice([-1, 1], rows.shape)
    rows[1, :1000] = 2 ** random.uniform(-20, 26, 1000)  # Ratios in float16's range,
    rows[0, :1000] = random.uniform(0.5, 1, 1000)
    rows[:2, :100] = [np.arange(2000, 2100), np.ones(100)]  # ties among them,
    rows[:2, -3:] = [[0, 1, 0], [1, 0, 0]]  # and zero, infinity and NaN.
    return rows


@pytest.mark.parametrize("target", TARGETS)
def test_helpers_are_exact(target, tmp_path):
    rows, graph = operands(), Graph((6, COUNT))
    results = formulas(graph, [graph.Gather(graph.input, [n], axis=0) for n in range(6)])
    model = graph.model(graph.Concat(*results, axis=0), [len(results), COUNT], TensorProto.DOUBLE)
    bundle = Case(model, rows.shape, None, 0).compile(tmp_path, TARGETS[target])
    with np.errstate(all="ignore"):
        expected = formulas(Arrays(), rows)
    with open_model(bundle) as compiled:
        for number, (ours, theirs) in enumerate(zip(compiled(rows), expected, strict=True)):
            np.testing.assert_array_equal(ours, theirs, err_msg=f"formula {number}")
