"""Masks behind other operators, scales around transforms, and what is said about them."""

import numpy as np
import onnx
import pytest
from graphs import Graph, dct, lopsided, segmenter
from onnx import TensorProto

import tvmseg
from tvmseg.reports.onnx_session import open_session
from tvmseg.runtime.devices import open_model

SHAPE = 1, 32, 48
KEPT = np.array([0, 1, 2, 48, 49, 96, 240])
RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.uniform(0.5, 2, SHAPE)


def spectrum(graph, x="x"):
    return graph.MatMul(graph.MatMul(dct(32), x), dct(48).T)


def cells(graph, x):
    return graph.MatMul(graph.MatMul(dct(32).T, x), dct(48))


def gathered(graph, x, kept=KEPT):
    return graph.Gather(graph.Flatten(x), kept, axis=1)


def scattered(graph, x, base=0.0, kept=KEPT):
    base = base if isinstance(base, str) else np.broadcast_to(base, SHAPE).reshape(1, -1)
    return graph.ScatterElements(base, kept[None], x, axis=1)


def expanded(graph, x):
    return cells(graph, graph.Reshape(x, SHAPE))


def compiled(build, folder, *, data=lambda x: x, precision="f32", tolerance=2e-5):
    """Execute the graph against ONNX Runtime, and return what `inspect` says of it."""
    graph = Graph(SHAPE)
    model = graph.model(build(graph), None)
    model.graph.output[0].ClearField("type")
    model = onnx.shape_inference.infer_shapes(model)
    onnx.save(model, folder / "model.onnx")
    bundle = tvmseg.compile(folder / "model.onnx", precision=precision, out=folder / "bundle")
    tensor = np.float32(data(np.random.default_rng(1).random(SHAPE, np.float32)))
    (expected,) = open_session(model).run(None, {"x": tensor})
    actual = open_model(bundle)(tensor)
    if model.graph.output[0].type.tensor_type.elem_type == TensorProto.BOOL:
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())
    return tvmseg.inspect(bundle)


def general(report):
    return [kernel for kernel in report.kernels if kernel.general]


FORWARD = "The transform from 32×48 to 32×48 is pruned: 32×48 to 4×3."
INVERSE = "The transform from 32×48 to 32×48 is pruned: 4×3 to 32×48."
BEHIND = {
    "log magnitude": lambda g: gathered(g, g.Log(g.Add(g.Abs(spectrum(g)), WEIGHTS))),
    "two readers": lambda g: gathered(g, g.Mul(s := spectrum(g), g.Sigmoid(s))),
    "where": lambda g: gathered(g, g.Where(WEIGHTS > 0, spectrum(g), 0.0)),
    "two gathers": lambda g: g.Sub(
        gathered(g, s := spectrum(g), KEPT[:4]), g.Tanh(gathered(g, s, KEPT[3:]))
    ),
    "joined gathers": lambda g: g.Concat(
        gathered(g, s := spectrum(g), KEPT[:4]), gathered(g, s, KEPT[4:]), axis=1
    ),
}


@pytest.mark.parametrize("case", BEHIND)
def test_demand_reaches_the_transform_which_runs_once(case, tmp_path):
    report = compiled(BEHIND[case], tmp_path)
    assert (report.findings, report.manifest.c) == ([FORWARD], len(KEPT))
    assert sum(kernel.input_bytes >= 32 * 48 * 4 for kernel in report.kernels) == 1


@pytest.mark.parametrize(
    "bitmap",
    [
        np.isin(np.arange(32 * 48), KEPT).reshape(SHAPE) * WEIGHTS,
        np.pad(np.ones((4, 3)), [(0, 28), (0, 45)]),
    ],
)
def test_a_mask_that_is_multiplied_in_prunes_both_ways(bitmap, tmp_path):
    report = compiled(lambda g: cells(g, g.Mul(spectrum(g), bitmap)), tmp_path)
    assert report.findings == [FORWARD, INVERSE]


BEFORE = {
    "odd function": lambda g, v: g.Tanh(g.Div(scattered(g, v), WEIGHTS.reshape(1, -1))),
    "mean spectrum": lambda g, v: scattered(g, v, WEIGHTS),
    "two scatters": lambda g, v: scattered(
        g, g.Exp(gathered(g, v, [0, 1])), scattered(g, v), KEPT[2:4]
    ),
}


@pytest.mark.parametrize("case", BEFORE)
def test_known_values_reach_the_inverse(case, tmp_path):
    report = compiled(lambda g: expanded(g, BEFORE[case](g, gathered(g, "x"))), tmp_path)
    assert report.findings == [INVERSE]


def test_a_function_that_moves_zero_is_not_taken_to_keep_it(tmp_path, capfd):
    report = compiled(lambda g: expanded(g, g.Sigmoid(scattered(g, gathered(g, "x")))), tmp_path)
    assert "no part of what sigmoid gives it is known to be zero" in report.findings[0]
    assert "Found no mask to exploit" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda g: gathered(g, g.Softmax(spectrum(g))), "softmax needs all of its result"),
        (spectrum, "the output needs all of its result, and it reads the input"),
        (lambda g: gathered(g, spectrum(g), np.arange(48) % 32 * 48 + np.arange(48)), "touches"),
        (lambda g: g.Relu("x"), "no product with a constant matrix"),
    ],
)
def test_inspect_says_why_there_is_no_mask(build, reason, tmp_path):
    report = compiled(build, tmp_path)
    assert not report.has_mask
    assert reason in report.findings[0]


def test_a_separable_window_is_absorbed_and_any_other_is_computed(tmp_path):
    window = np.outer(np.hanning(34)[1:-1], np.hanning(50)[1:-1])
    for factor, kernels in ((window, 0), (WEIGHTS, 1)):
        report = compiled(lambda g, k=factor: gathered(g, spectrum(g, g.Mul("x", k))), tmp_path)
        assert (report.findings, len(general(report))) == ([FORWARD], kernels)


ROWS = np.where(np.arange(32) < 2, 0, 1.0)[:, None]
# For each: what the model does first, and what makes its data from values of 0 to 1.
PREPARATIONS = {
    "large mean": (lambda g: g.Div(g.Sub("x", 3000.5), 0.25), lambda x: x + 3000),
    "small spread": (lambda g: g.Sub("x", 1.0), lambda x: 1 + (x - 0.5) / 1000),
    "background": (lambda g: g.Sub("x", WEIGHTS), lambda x: WEIGHTS + (x - 0.5) / 1000),
    "no data": (lambda g: g.Mul("x", ROWS), lambda x: np.where(ROWS, x, -9999)),
    "other units": (lambda g: g.Div("x", 1 + 999 * ROWS), lambda x: x * (1 + 999 * ROWS)),
}


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 2e-5), ("int8", 5e-3)])
@pytest.mark.parametrize("case", PREPARATIONS)
def test_preparing_the_input_keeps_its_precision(case, precision, tolerance, tmp_path):
    prepare, data = PREPARATIONS[case]
    report = compiled(
        lambda g: gathered(g, spectrum(g, prepare(g))),
        tmp_path,
        data=data,
        precision=precision,
        tolerance=tolerance,
    )
    if case in ("large mean", "small spread", "background"):
        assert not general(report)


def test_stacked_spectra_are_pruned_through_their_join(tmp_path):
    def build(graph):
        spectra = (graph.Flatten(spectrum(graph, x)) for x in ("x", graph.Tanh("x")))
        values = graph.Gather(graph.Concat(*spectra, axis=0), KEPT, axis=1)
        halves = (graph.Sigmoid(graph.Gather(values, [n])) for n in (0, 1))
        both = graph.Concat(*(scattered(graph, half) for half in halves), axis=0)
        return cells(graph, graph.Reshape(both, [2, 32, 48]))

    findings = compiled(build, tmp_path).findings
    assert findings[:2] == [FORWARD] * 2
    assert findings[2].endswith("pruned: 2×4×3 to 2×32×48.")


@pytest.mark.parametrize(
    ("ending", "is_fused"),
    [
        (lambda g, s: g.Greater(g.Tanh(g.Sub(1.0, s)), 0.7), True),
        (lambda g, s: g.LessOrEqual(g.Exp(g.Div(s, -3.0)), 0.9), True),
        (lambda g, s: g.Greater(g.Relu(g.Transpose(s, perm=[0, 2, 1])), 0.2), True),
        (lambda g, s: g.Greater(g.Relu(s), 0.0), True),
        (lambda g, s: g.Less(g.Relu(s), 0.0), False),
        (lambda g, s: g.GreaterOrEqual(g.Relu(s), 0.0), False),
        (lambda g, s: g.Greater(g.Sigmoid(s), 1.0), False),
        (lambda g, s: g.Greater(g.Mul(s, 0.0), -1.0), False),
        (lambda g, s: g.Greater(s, WEIGHTS / 9), False),
    ],
)
def test_a_threshold_moves_only_through_what_keeps_the_order(ending, is_fused, tmp_path):
    def build(graph):
        return ending(
            graph, expanded(graph, scattered(graph, graph.Mul(gathered(graph, "x"), 9.0)))
        )

    names = [kernel.name for kernel in compiled(build, tmp_path).kernels]
    assert ("inverse_threshold" in names) == is_fused


def test_a_residual_block_leaves_the_transforms_their_kernels(tmp_path):
    def build(graph):
        x = gathered(graph, spectrum(graph))
        hidden = graph.Gemm(x, lopsided(7), np.ones(7))
        gelu = graph.Mul(hidden, graph.Add(graph.Erf(graph.Div(hidden, 2**0.5)), 1.0))
        return expanded(graph, scattered(graph, graph.Add(x, graph.MatMul(gelu, lopsided(7)))))

    report = compiled(build, tmp_path)
    assert report.findings == [FORWARD, INVERSE]
    assert sum(kernel.name.startswith("dense") for kernel in report.kernels) == 2
    assert max(kernel.output_bytes for kernel in general(report)) == 7 * 4


@pytest.mark.parametrize(("axis", "reverse", "exclusive"), [(1, 0, 0), (-1, 1, 1), (0, 0, 0)])
def test_a_running_sum_needs_no_runtime(axis, reverse, exclusive, tmp_path):
    compiled(lambda g: g.CumSum(g.Abs("x"), axis, reverse=reverse, exclusive=exclusive), tmp_path)


def test_a_crop_and_a_pad_move_whole_rows(tmp_path):
    compiled(lambda g: g.Pad(g.Slice("x", [3, 5], [30, 42], [1, 2]), [0, 1, 0, 0, 2, 0]), tmp_path)


@pytest.mark.parametrize("precision", ["f32", "int8"])
@pytest.mark.parametrize(
    ("shape", "most"), [((127, 61), 0.55), ((1024,), 0.4), ((1001,), 0.55), ((4, 1000), 0.45)]
)
def test_odd_lengths_and_single_lines_fold(shape, most, precision, tmp_path):
    case = segmenter(shape, c=40, positive=0.05)
    bundle = case.compile(tmp_path, precision=precision)
    after = {step.name: step.multiplies - 2 * 40 * 40 for step in tvmseg.inspect(bundle).passes}
    assert after["FoldSymmetry"] < most * after["Prune"]
    case.check(bundle)


def test_compile_names_what_hexagon_runs_as_scalars(tmp_path, capfd):
    graph = Graph(SHAPE)
    model = graph.model(graph.Sigmoid(gathered(graph, spectrum(graph))), [1, 7])
    onnx.save(model, tmp_path / "model.onnx")
    tvmseg.compile(tmp_path / "model.onnx", "hexagon", out=tmp_path / "bundle")
    (line,) = capfd.readouterr().err.strip().splitlines()
    assert "scalar float" in line
    assert "sigmoid" in line
