"""Operators outside the method: right, and vector code."""

import numpy as np
import onnx
import pytest
import tvm
from graphs import Graph
from onnx import TensorProto
from scipy import special
from tvm import relax

import tvmseg
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.passes.schedule_others import schedule_others
from tvmseg.reports.onnx_session import open_session
from tvmseg.runtime.devices import open_model

EMULATED = ["arm", "cortex-a7", "hexagon"]
FUNCTIONS = {
    "Exp": np.exp,
    "Log": np.log,
    "Sigmoid": special.expit,
    "Tanh": np.tanh,
    "Erf": special.erf,
}
TINY = np.finfo(np.float32).tiny


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def model_of(shape, spell):
    graph = Graph(shape)
    model = graph.model(spell(graph, graph.input), None, TensorProto.UNDEFINED)
    model.opset_import[0].version, model.ir_version = 21, 10
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


def compiled(model, folder, target="host"):
    onnx.save(model, folder / "model.onnx")
    return tvmseg.compile(folder / "model.onnx", target, out=folder / "bundle")


def run(spell, tensor, folder, target="host"):
    with open_model(compiled(model_of(tensor.shape, spell), folder, target)) as model:
        return model(tensor)


def instructions_an_element(shape, spell, folder):
    tensor = normal(*shape)
    with open_model(compiled(model_of(shape, spell), folder, "arm"), "qemu") as model:
        steps = model.count_steps(tensor)
    return sum(n for name, n in steps.items() if "not_finite" not in name) / tensor.size


@pytest.mark.parametrize("target", ["host", *EMULATED])
def test_functions_are_accurate_for_every_kind_of_argument(target, tmp_path):
    sizes = [*np.geomspace(2e-38, 3e38, 3000), *np.linspace(0, 6, 9000), *np.linspace(80, 110, 999)]
    denormals = [] if target == "cortex-a7" else [1e-45, 1e-40]
    sizes = np.array([*sizes, *denormals, 1, np.inf, np.nan], np.float32)
    arguments = np.concatenate([sizes, -sizes])[None]
    # The input must be finite, so the graph makes the others by dividing by zero.
    finite = np.isfinite(arguments)

    def spell(g, x):
        x = g.Div(x, g.Cast(g.Less(x, np.where(finite, 3.2e38, -3.4e38)), to=TensorProto.FLOAT))
        return g.Concat(*(getattr(g, name)(x) for name in FUNCTIONS), axis=0)

    results = run(spell, np.nan_to_num(arguments), tmp_path, target)
    for actual, (name, function) in zip(results, FUNCTIONS.items(), strict=True):
        with np.errstate(all="ignore"):
            expected = function(arguments[0].astype(np.float64)).astype(np.float32)
        np.testing.assert_allclose(actual, expected, rtol=4e-7, atol=TINY, err_msg=name)
        exact = np.isin(np.abs(arguments[0]), [0, np.inf])
        np.testing.assert_array_equal(actual[exact], expected[exact], err_msg=name)


def total(g, *terms):
    return terms[0] if len(terms) == 1 else g.Add(terms[0], total(g, *terms[1:]))


def activations(g, x):
    gelus = g.Gelu(x), g.Gelu(x, approximate="tanh")
    return total(g, *gelus, g.Mul(x, g.Sigmoid(x)), g.Softplus(x), g.Sin(x))


def powers(g, x):
    size = g.Add(g.Abs(x), 0.5)
    roots = (g.Pow(size, exponent) for exponent in (0.5, -0.5, -2.0, 1.7))
    return total(g, g.Pow(x, 2.0), g.Pow(x, [3.0]), *roots)


def masks(g, x):
    chosen = g.Where(normal(13, 37) > 0, x, g.Cast(g.Less(x, normal(37)), to=TensorProto.FLOAT))
    return g.Cast(g.Transpose(g.Greater(chosen, normal(13, 37))), to=TensorProto.UINT8)


def convolutions(g, x):
    x = g.Relu(g.Conv(x, normal(9, 3, 3, 3), normal(9), pads=[1] * 4))
    x = g.Conv(x, normal(5, 9, 3, 3), strides=[2, 2])
    return g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4)


def long_chain(g, x):
    for _ in range(40):
        x = g.Mul(g.Add(g.Abs(x), g.Neg(g.Relu(x))), -0.99)
    return x


CASES = {
    "activations": ((3, 37), activations),
    "powers": ((255,), powers),
    "masks": ((13, 37), masks),
    "convolutions": ((1, 3, 12, 21), convolutions),
    "long chain": ((2, 19), long_chain),
    "channels": ((2, 3, 5, 3), lambda g, x: g.Mul(g.Abs(g.Add(x, normal(3, 1, 1))), normal(3))),
    "layer norm": ((5, 301), lambda g, x: g.LayerNormalization(x, normal(301), normal(301))),
    "softmaxes": ((37, 3), lambda g, x: g.LogSoftmax(g.Softmax(x), axis=0)),
    "maximum": ((7, 5, 37), lambda g, x: g.ReduceMax(g.Sub(g.Tanh(x), 2.0), [0, 2])),
    "sum of columns": ((131, 11), lambda g, x: g.ReduceSum(g.Exp(x), [0])),
    "product": ((2, 67, 67), lambda g, x: g.MatMul(g.Relu(x), g.Abs(x))),
    "argmax": ((9, 37), lambda g, x: g.ArgMax(g.Tanh(x), axis=1)),
    "unknown reduction": ((9, 7), lambda g, x: g.Tanh(g.ReduceProd(g.Abs(x), [1]))),
    "triangle": ((9, 37), lambda g, x: g.Trilu(g.Floor(x))),
    "rounding trick": ((37,), lambda g, x: g.Sub(g.Add(g.Abs(x), 2.0**23), 2.0**23)),
}
EVERYWHERE = ["masks", "convolutions", "layer norm"]


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((n, "host") for n in CASES),
        *zip(EVERYWHERE * 2, EMULATED + EMULATED[1:] + EMULATED[:1], strict=True),
    ],
)
def test_operators_agree_with_onnx_runtime(name, target, tmp_path, capfd):
    shape, spell = CASES[name]
    tensor = normal(*shape)
    (expected,) = open_session(model_of(shape, spell)).run(None, {"x": tensor})
    actual = run(spell, tensor, tmp_path, target)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-6 * np.abs(expected).max())
    assert "Warning" not in capfd.readouterr().err


def test_a_million_cells_keep_their_mean_and_variance(tmp_path):
    def spell(g, x):
        mean = g.ReduceMean(g.Abs(x))
        centred = g.Sub(x, mean)
        return g.Concat(mean, g.ReduceMean(g.Mul(centred, centred)), axis=1)

    tensor = normal(1023, 1025) + 1000
    expected = tensor.mean(dtype=np.float64), tensor.var(dtype=np.float64)
    np.testing.assert_allclose(run(spell, tensor, tmp_path)[0], expected, rtol=1e-6)


def test_group_normalisation_survives_a_large_mean(tmp_path):
    tensor, scale, bias = normal(2, 4, 9, 11) + 300, normal(4), normal(4)[::-1]
    actual = run(lambda g, x: g.GroupNormalization(x, scale, bias, num_groups=2), tensor, tmp_path)
    groups = tensor.reshape(4, -1).astype(np.float64)
    standard = (groups - groups.mean(1, keepdims=True)) / groups.std(1, keepdims=True)
    expected = standard.reshape(tensor.shape) * scale[:, None, None] + bias[:, None, None]
    np.testing.assert_allclose(actual, expected, atol=3e-4)


def test_a_sigmoid_is_vector_code_whatever_the_extents(tmp_path):
    # One lane at a time, its formula alone has more than twenty instructions.
    assert instructions_an_element((331, 3), lambda g, x: g.Sigmoid(x), tmp_path) < 12


def test_an_expensive_operand_is_computed_once(tmp_path):
    def spell(g, x):
        return g.ReduceMax(g.Add(g.Erf(x), normal(32, 1, 1)), [0])

    assert instructions_an_element((4, 64), spell, tmp_path) < 60


def scheduled(shape, spell):
    """Straight from Relax, since the earlier passes would take the movements for themselves."""
    x, builder = relax.Var("x", relax.TensorType(shape, "float32")), relax.BlockBuilder()
    with builder.function("main", [x]):
        with builder.dataflow():
            output = builder.emit_output(spell(relax.op, x))
        builder.emit_func_output(output)
    return schedule_others(Machine.of("host"))(builder.get())


def execute(module, tensor):
    executable = tvm.compile(module, Machine.of("host").tvm_target())
    return relax.VirtualMachine(executable, tvm.cpu())["main"](tvm.runtime.tensor(tensor)).numpy()


@pytest.mark.parametrize("half", [3, 37, 128])
def test_folding_a_signal_is_vector_code(half):
    def spell(op, x):
        left = op.strided_slice(x, [1], [0], [half])
        right = op.flip(op.strided_slice(x, [1], [half], [2 * half]), 1)
        whole = op.concat([op.add(left, right), op.flip(op.subtract(left, right), 1)], 1)
        return op.greater(whole, relax.const(0.5, "float32"))

    tensor = normal(3, 2 * half)
    module = scheduled(tensor.shape, spell)
    (kernel,) = (f.script() for f in module.functions.values() if not isinstance(f, relax.Function))
    assert "Shuffle" in kernel
    assert not any(word in kernel for word in ("if_then_else", "Select", "if "))
    left, right = tensor[:, :half], tensor[:, : half - 1 : -1]
    expected = np.hstack([left + right, (left - right)[:, ::-1]]) > 0.5
    np.testing.assert_array_equal(execute(module, tensor), expected)


def test_a_reshaped_tensor_can_be_read_backwards():
    def spell(op, x):
        return op.negative(op.repeat(op.flip(op.reshape(x, [-1]), 0), 2, 0))

    tensor = normal(9, 17, 8)
    actual = execute(scheduled(tensor.shape, spell), tensor)
    np.testing.assert_array_equal(actual, -tensor.ravel()[::-1].repeat(2))


def test_the_callers_tensor_need_not_be_aligned(tmp_path):
    segment = tvmseg.load(compiled(model_of((64,), lambda g, x: g.Tanh(x)), tmp_path).folder)
    for start in range(2):
        tensor = normal(65)[start : start + 64]
        np.testing.assert_allclose(segment(tensor), np.tanh(tensor), rtol=1e-6)
