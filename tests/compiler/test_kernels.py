"""Whole models, executed on each kind of processor against SciPy."""

import os
from math import prod

import numpy as np
import pytest
import tvm
from graphs import Case, Graph, dct, dst, lopsided, segmenter
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto

import tvmseg
from tvmseg.call_options import PLAIN
from tvmseg.compiler.codegen import generate_code
from tvmseg.compiler.entry_points import with_entry_points
from tvmseg.compiler.importer import import_onnx
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.pipeline import analysis_passes, machine_passes
from tvmseg.runtime.devices import open_model
from tvmseg.target import BUILT_IN

DRAWS = int(os.environ.get("TVMSEG_TEST_DRAWS", "4"))
FAMILIES = ["x86", "arm", "cortex-a76", "cortex-a7", "hexagon"]
# Around the edges of vectors and tiles, and with every depth of folding.
LENGTHS = st.sampled_from([1, 2, 3, 7, 8, 12, 17, 24, 31, 32, 40, 63, 64, 66, 72, 130])
SHAPES = st.lists(LENGTHS, min_size=1, max_size=4).filter(lambda shape: prod(shape) <= 20_000)


@pytest.mark.parametrize("target", [target.name for target in tvmseg.targets() if target.emulator])
def test_every_target_computes_the_model(target, tmp_path):
    case = segmenter((64, 128), c=190)
    case.check(case.compile(tmp_path, target))


@pytest.mark.parametrize(
    ("target", "precision"),
    [
        *((target, "int8") for target in ("x86", "arm", "cortex-a76", "cortex-a7")),
        *((target, "f16") for target in ("x86", "arm", "cortex-a7")),
        ("hexagon", "f32"),
    ],
)
def test_the_other_precisions_work_too(target, precision, tmp_path):
    case = segmenter((64, 128), c=190)
    bundle = case.compile(tmp_path, target, precision)
    case.check(bundle)
    if precision == "f16":
        assert bundle.manifest.weight_bytes < 0.7 * (2 * 190 * 190 * 4)


def test_hexagon_refuses_half_floats(small, tmp_path):
    with pytest.raises(tvmseg.TvmsegError, match="no vectors of floats for f16; choose int8"):
        small.compile(tmp_path, "hexagon", "f16")


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_the_avx512_schedule_is_right_on_any_processor(precision, tmp_path):
    """QEMU has no AVX-512, but LLVM can split the same 64-byte tiles into AVX2's vectors."""
    text = (BUILT_IN / "x86.toml").read_text().replace("vector_bytes = 32", "vector_bytes = 64")
    (tmp_path / "wide.toml").write_text(text.replace("registers = 16", "registers = 32"))
    case = segmenter((256, 256), c=300)
    case.check(case.compile(tmp_path, tmp_path / "wide.toml", precision))


@pytest.mark.parametrize(
    ("target", "used", "unused"),
    [
        ("x86-vnni", "vpdpwssd", "vpmaddwd"),
        ("x86-avx512-vnni", "vpdpwssd", "vpmaddwd"),
        ("x86", "vpmaddwd", "vpdpwssd"),
        ("cortex-a76", "sdot", "smlal"),
        ("arm", "smlal", "sdot"),
    ],
)
def test_int8_uses_the_dot_product_that_the_processor_has(target, used, unused, small):
    machine = Machine.of(target, "int8")
    passes = [*analysis_passes("int8"), *machine_passes(machine, guard=True)]
    module = tvm.transform.Sequential(passes)(with_entry_points(import_onnx(small.model)))
    assembly = generate_code(module, machine, "tvmseg", PLAIN).module.inspect_source("asm")
    assert assembly.count(used) > 4 * assembly.count(unused)


@pytest.mark.parametrize("target", FAMILIES)
@settings(max_examples=DRAWS)
@given(
    shape=SHAPES,
    c=st.integers(1, 250),
    layers=st.integers(2, 3),
    basis=st.sampled_from([dct, dst, lopsided]),
    seed=st.integers(0, 1000),
    precision=st.sampled_from([None, "int8"]),
)
def test_any_shape_mask_and_basis(
    target, shape, c, layers, basis, seed, precision, tmp_path_factory
):
    case = segmenter(shape, min(c, prod(shape)), layers, seed, basis)
    bundle = case.compile(tmp_path_factory.mktemp("case"), target, precision)
    case.check(bundle)


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_a_fixed_batch_gives_each_item_its_own_result(precision, tmp_path):
    case = segmenter((24, 40), c=30, batch=3)
    case.check(case.compile(tmp_path, precision=precision))


@pytest.mark.parametrize("target", ["host", "hexagon"])
def test_fixed_point_follows_any_magnitude_without_saturating(target, tmp_path):
    case = segmenter((256, 256), c=200)
    bundle = case.compile(tmp_path, target, "int8")
    # The signs of a basis function make its sum as large as it can be.
    basis = dct(256)
    worst = [np.sign(np.outer(basis[row], basis[column])) for row, column in np.ndindex(3, 3)]
    # Just under a power of two, an input fills every bit that its scale allows.
    for size in (1e-30, 1e-3, np.nextafter(np.float32(2), 0), 1e6, -1e30):
        case.check(bundle, (size * np.stack(worst)).astype(np.float32))


@pytest.mark.parametrize("target", ["host", "hexagon"])
@pytest.mark.parametrize("ratio", [100, 1e4])
def test_fixed_point_keeps_the_frequencies_whose_rows_are_small(target, ratio, tmp_path):
    sizes, graph = np.resize([1, ratio], (8, 1)), Graph((1, 8, 64))
    basis = (dct(64)[:8] / sizes).T
    model = graph.model(graph.Greater(graph.MatMul(basis, "x"), 0.1), [1, 64, 64], TensorProto.BOOL)
    case = Case(model, (8, 64), lambda inputs: basis @ inputs, 0.1)
    inputs = (case.inputs() * sizes).astype(np.float32)
    case.check(case.compile(tmp_path, target, "int8"), inputs, tolerance=5e-3)


@pytest.mark.parametrize("target", ["x86", "cortex-a76"])
def test_16_bits_take_all_probabilities_and_leave_other_numbers_to_floats(target, tmp_path):
    basis, graph = dct(128)[:20], Graph((1, 128, 256))
    model = graph.model(graph.MatMul(basis, "x"), [1, 20, 256])
    bundle = Case(model, (128, 256), None, 0).compile(tmp_path, target, "int8")
    assert tvmseg.inspect(bundle).kernels[0].operands == "int16"
    # Each column makes one row's sum as large or as small as it can be.
    worst = np.resize(np.vstack([basis > 0, basis < 0]), (256, 128)).T.astype(np.float32)
    with open_model(bundle) as transform:

        def error(tensor):
            return np.abs(transform(tensor) - basis @ tensor).max() / np.abs(tensor).max()

        assert 1e-4 < error(worst) < 1e-2
        assert error(worst * 1e-3) < 1e-5
        for place in (0, 130, 64 * 256 + 7, -1):
            for value in (-1e-3, 1.001, 2, -4096, 8192, 1e30):
                tensor = worst.copy()
                tensor.flat[place] = value
                column = np.abs(transform(tensor) - basis @ tensor)[:, place % 256]
                assert column.max() < 1e-5 * max(1, abs(value))


@pytest.mark.parametrize(
    ("target", "precision"),
    [("host", "f32"), *((t, "int8") for t in ("host", "cortex-a76", "hexagon"))],
)
def test_the_code_itself_reports_input_that_is_not_finite(target, precision, small, tmp_path):
    model = open_model(small.compile(tmp_path, target, precision))
    for place in (0, 1, 63, 64, 1500, 48 * 64 - 1):
        for value in (np.nan, np.inf, -np.inf):
            tensor = small.inputs(1)
            tensor.flat[place] = value
            for call in (model, model.scores):
                with pytest.raises(tvmseg.TvmsegError, match="NaN or infinity"):
                    call(tensor)


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_a_layer_whose_inputs_are_all_zero_gives_its_bias(precision, tmp_path):
    """With one hidden unit, ReLU zeroes it for one of the two signs."""
    case = segmenter((16, 16), c=1, seed=3)
    inputs = np.stack([np.full((16, 16), size, np.float32) for size in (-100, 0, 100)])
    case.check(case.compile(tmp_path, precision=precision), inputs)
