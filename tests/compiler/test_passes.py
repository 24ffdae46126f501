"""What the passes remove, seen in `inspect`; every graph is executed as well."""

import numpy as np
import onnx
import pytest
from graphs import Case, Graph, dct, dst, lopsided, segmenter
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import tvmseg
from tvmseg.runtime.devices import open_model


def multiplies_after(bundle):
    return {result.name: result.multiplies for result in tvmseg.inspect(bundle).passes}


def kernel_names(bundle):
    return [kernel.name.rstrip("0123456789") for kernel in tvmseg.inspect(bundle).kernels]


def check_against_onnx(model, folder, target="host", tolerance=1e-5):
    onnx.save(model, folder / "model.onnx")
    bundle = tvmseg.compile(folder / "model.onnx", target, out=folder / "bundle")
    tensor = np.random.default_rng(0).standard_normal(bundle.manifest.inputs[0].shape, np.float32)
    (expected,) = ReferenceEvaluator(model).run(None, {"x": tensor})
    atol = tolerance * np.abs(expected).max()
    np.testing.assert_allclose(open_model(bundle)(tensor), expected, rtol=0, atol=atol)
    return bundle


def test_pruning_leaves_only_the_touched_frequencies(small, small_bundle):
    (rows, columns), after = small.touched, multiplies_after(small_bundle)
    dense = 2 * 40 * 40
    assert after["Import"] == 2 * 48 * 64 * (48 + 64) + dense
    assert after["Prune"] == 2 * rows * 64 * (48 + columns) + dense


def test_the_method_becomes_our_own_kernels_and_scores_are_never_stored(small_bundle):
    assert kernel_names(small_bundle) == [
        *("forward", "transpose", "forward", "dense_relu", "dense_sparse", "select"),
        *("inverse", "transpose", "inverse_threshold", "check_finite"),
    ]
    assert max(k.output_bytes for k in tvmseg.inspect(small_bundle).kernels) < 48 * 64 * 4


def mirrored_noise(length):
    """As symmetric as a DCT, three levels deep, and otherwise nothing like it."""
    eighth = np.random.default_rng(0).standard_normal((length, length // 8)) / np.sqrt(length)
    for level in (2, 1, 0):
        signs = np.where(np.arange(length) >> level & 1, -1, 1)[:, None]
        eighth = np.hstack([eighth, signs * eighth[:, ::-1]])
    return eighth


def nearly_dct(length):
    return dct(length) + 1e-4 * lopsided(length)


@pytest.mark.parametrize(
    ("basis", "least", "most"),
    [(dct, 0.3, 0.4), (dst, 0.45, 0.55), (lopsided, 1, 1), (nearly_dct, 1, 1)],
)
def test_folding_goes_as_deep_as_the_basis_is_symmetric(basis, least, most, tmp_path):
    case = segmenter((128, 128), c=100, basis=basis)
    bundle = case.compile(tmp_path)
    after, dense = multiplies_after(bundle), 2 * 100 * 100
    assert least <= (after["FoldSymmetry"] - dense) / (after["Prune"] - dense) <= most
    case.check(bundle)


@pytest.mark.parametrize(("basis", "most"), [(dct, 0.6), (mirrored_noise, 1)])
def test_only_a_cosine_basis_is_turned_which_halves_the_rest(basis, most, tmp_path):
    case = segmenter((256, 256), c=500, basis=basis)
    bundle = case.compile(tmp_path)
    after, dense = multiplies_after(bundle), 2 * 500 * 500
    assert after["FoldSymmetry"] - dense < 0.4 * (after["Prune"] - dense)
    assert most - 0.2 < (after["TurnBands"] - dense) / (after["SplitAxes"] - dense) <= most
    case.check(bundle)


@pytest.mark.parametrize(
    ("shape", "precision"), [((256, 256), "f32"), ((100, 75), "int8"), ((24, 64, 8), "f32")]
)
@pytest.mark.parametrize("positive", [0.002, 0.3])
def test_skipping_columns_changes_no_cell(shape, precision, positive, tmp_path):
    case = segmenter(shape, c=30, positive=positive)
    bundle = case.compile(tmp_path, precision=precision)
    report = tvmseg.inspect(bundle)
    assert report.ir("SkipColumns") != report.ir("FuseThreshold"), "the pass applies"
    model, inputs = tvmseg.load(bundle), case.inputs(20)
    np.testing.assert_array_equal(model(inputs), model.scores(inputs) > case.threshold)
    case.check(bundle)


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_zeros_and_empty_columns_are_really_skipped(precision, tmp_path):
    """The scores are a ramp across the columns, so a higher threshold leaves fewer to compute."""

    def count(threshold):
        graph = Graph((1, 16, 128))
        mask = graph.Greater(graph.MatMul(dct(128)[:16].T, "x"), threshold)
        case = Case(graph.model(mask, [1, 128, 128], TensorProto.BOOL), (16, 128), None, threshold)
        spectrum = np.zeros((16, 128), np.float32)
        spectrum[1] = np.linspace(0, 8, 128)
        model = open_model(case.compile(tmp_path, "arm", precision))
        assert np.mean(model(spectrum) != (dct(128)[:16].T @ spectrum > threshold)) < 0.001
        return model.count_steps(spectrum)["tvmseg_inverse_threshold"]

    assert count(0.8) < 0.5 * count(0.01)
    case = segmenter((16, 16), c=128)
    steps = open_model(case.compile(tmp_path, "arm", precision)).count_steps(case.inputs(1))
    assert steps["tvmseg_dense_sparse"] < 0.75 * steps["tvmseg_dense_relu"]


def from_both_sides(graph, x, matrices):
    return graph.MatMul(graph.MatMul(matrices[0], x), matrices[1].T)


def flattened(graph, x, matrices):
    rows, columns = map(len, matrices)
    x = graph.Gemm(graph.Reshape(x, [rows, columns]), matrices[1], transB=1)
    x = graph.Gemm(graph.Transpose(x), matrices[0].T)
    return graph.Reshape(graph.Transpose(x), [1, rows, columns])


@pytest.mark.parametrize("spell", [from_both_sides, flattened])
def test_another_spelling_gets_the_same_kernels(spell, small_bundle, tmp_path):
    case = segmenter((48, 64), c=40, spell=spell)
    bundle = case.compile(tmp_path)
    assert tvmseg.inspect(bundle).kernels == tvmseg.inspect(small_bundle).kernels
    assert bundle.manifest.c == 40
    case.check(bundle)


@pytest.mark.parametrize("precision", ["f32", "int8"])
@pytest.mark.parametrize("operator", ["Greater", "GreaterOrEqual", "Less", "LessOrEqual"])
def test_a_score_equal_to_the_threshold_follows_the_operator(operator, precision, tmp_path):
    graph = Graph((1, 8, 16))
    sides = [graph.MatMul((np.eye(8) + np.eye(8)[::-1]) / 2, "x"), 0.5][
        :: 1 if "Greater" in operator else -1
    ]
    model = graph.model(getattr(graph, operator)(*sides), [1, 8, 16], TensorProto.BOOL)
    bundle = Case(model, (8, 16), None, 0.5).compile(tmp_path, precision=precision)
    tensor = np.resize(np.float32([0.25, 0.5, 0.75, 1]), (8, 16))
    expected = tensor >= 0.5 if "Equal" in operator else tensor > 0.5
    np.testing.assert_array_equal(tvmseg.load(bundle)(tensor), expected)


@pytest.mark.parametrize(("target", "tolerance"), [("host", 1e-5), ("hexagon", 2e-2)])
def test_other_operators_run_beside_our_kernels(target, tolerance, tmp_path):
    random, graph = np.random.default_rng(0), Graph((1, 24, 32))
    x = graph.MatMul(graph.Sigmoid("x"), random.standard_normal((32, 32)) / 6)
    x = graph.Softmax(graph.Add(graph.Tanh(x), "x"), axis=-1)
    bundle = check_against_onnx(graph.model(x, [1, 24, 32]), tmp_path, target, tolerance)
    assert {kernel.general for kernel in tvmseg.inspect(bundle).kernels} == {True, False}
    assert tvmseg.verify(bundle).checks[0].passed


@pytest.mark.parametrize("shape", [(8, 16), (1, 1, 8, 16)])
@pytest.mark.parametrize(
    "ending",
    [
        lambda graph, mask: graph.Cast(mask, to=TensorProto.FLOAT),
        lambda graph, mask: graph.Where(graph.Not(mask), "x", 7.0),
    ],
)
def test_operators_after_a_fused_threshold_read_a_mask(shape, ending, tmp_path):
    graph = Graph(shape)
    output = ending(graph, graph.Greater(graph.MatMul(lopsided(8), "x"), 0.1))
    assert "forward_threshold" in kernel_names(
        check_against_onnx(graph.model(output, shape), tmp_path)
    )


def test_zero_is_at_least_zero_where_denormals_are_flushed(tmp_path):
    graph = Graph((8, 16))
    mask = graph.GreaterOrEqual(graph.MatMul(lopsided(8), "x"), 0.0)
    bundle = Case(graph.model(mask, [8, 16], TensorProto.BOOL), (8, 16), None, 0).compile(
        tmp_path, "cortex-a7"
    )
    assert open_model(bundle)(np.zeros((8, 16))).all()


def test_a_layer_that_reads_part_of_its_input_is_not_taken_for_the_method(tmp_path):
    graph = Graph((1, 40))
    x = graph.MatMul(graph.Gather("x", np.arange(32), axis=1), dct(32).T[:, :6])
    x = graph.MatMul(graph.Relu(graph.Gemm(x, lopsided(6), np.ones(6))), dct(32)[:6])
    model = graph.model(graph.Greater(x, 0.1), [1, 32], TensorProto.BOOL)
    assert check_against_onnx(model, tmp_path).manifest.c is None


def test_a_scatter_into_values_other_than_zero_keeps_them(tmp_path):
    graph = Graph((1, 3))
    x = graph.ScatterElements(np.arange(8.0)[None], [[6, 0, 2]], "x", axis=1)
    check_against_onnx(graph.model(graph.MatMul(x, dct(8)), [1, 8]), tmp_path)


def test_a_scatter_that_adds_twice_to_one_place_adds_both(tmp_path):
    graph = Graph((1, 3))
    x = graph.ScatterElements(np.zeros((1, 8)), [[6, 2, 6]], "x", axis=1, reduction="add")
    check_against_onnx(graph.model(graph.MatMul(x, dct(8)), [1, 8]), tmp_path)


def test_negative_and_repeated_indices_gather_what_they_name(tmp_path):
    graph = Graph((1, 16, 16))
    x = graph.Reshape(from_both_sides(graph, "x", [dct(16)] * 2), [256])
    check_against_onnx(graph.model(graph.Gather(x, [-1, 0, 17, 0, -250]), [5]), tmp_path)


def test_a_tensor_with_two_readers_serves_both(tmp_path):
    graph = Graph((1, 16, 16))
    x = graph.Reshape(from_both_sides(graph, "x", [dct(16)] * 2), [1, 256])
    first = graph.MatMul(graph.Gather(x, [0, 1, 16], axis=1), lopsided(3))
    second = graph.Gather(x, [255, 3, 40], axis=1)
    total = graph.Add(graph.Add(graph.Relu(first), first), second)
    check_against_onnx(graph.model(total, [1, 3]), tmp_path)


@pytest.mark.parametrize("operator", ["Identity", "Flatten", "Transpose"])
def test_a_graph_that_only_moves_its_input_still_fills_the_output(operator, tmp_path):
    graph = Graph((5, 5))
    check_against_onnx(graph.model(getattr(graph, operator)("x"), [5, 5]), tmp_path)
