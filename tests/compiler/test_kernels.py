"""Whole models, executed on each kind of processor against SciPy."""

import os
from math import prod

import numpy as np
import pytest
from graphs import dct, dst, lopsided, segmenter
from hypothesis import given, settings
from hypothesis import strategies as st

import tvmseg
from tvmseg.runtime.devices import open_model
from tvmseg.target import BUILT_IN

DRAWS = int(os.environ.get("TVMSEG_TEST_DRAWS", "4"))
FAMILIES = ["x86", "arm", "cortex-a7", "hexagon"]
# Around the edges of vectors and tiles, and with every depth of folding.
LENGTHS = st.sampled_from([1, 2, 3, 7, 8, 12, 17, 24, 31, 32, 40, 63, 64, 66, 72, 130])
SHAPES = st.lists(LENGTHS, min_size=1, max_size=4).filter(lambda shape: prod(shape) <= 20_000)


@pytest.mark.parametrize("target", [target.name for target in tvmseg.targets() if target.emulator])
def test_every_target_computes_the_model(target, tmp_path):
    case = segmenter((64, 128), c=190)
    case.check(case.compile(tmp_path, target))


@pytest.mark.parametrize(
    ("target", "precision"), [("host", "int8"), ("arm", "int8"), ("hexagon", "f32")]
)
def test_the_other_precision_works_too(target, precision, small, tmp_path):
    small.check(small.compile(tmp_path, target, precision))


def test_the_avx512_schedule_is_right_on_any_processor(tmp_path):
    """QEMU has no AVX-512, but LLVM can split the same 64-byte tiles into AVX2's vectors."""
    text = (BUILT_IN / "x86.toml").read_text().replace("vector_bytes = 32", "vector_bytes = 64")
    (tmp_path / "wide.toml").write_text(text.replace("registers = 16", "registers = 32"))
    case = segmenter((256, 256), c=300)
    case.check(case.compile(tmp_path, tmp_path / "wide.toml"))


@pytest.mark.parametrize("target", FAMILIES)
@settings(max_examples=DRAWS)
@given(
    shape=SHAPES,
    c=st.integers(1, 250),
    layers=st.integers(2, 3),
    basis=st.sampled_from([dct, dst, lopsided]),
    seed=st.integers(0, 1000),
)
def test_any_shape_mask_and_basis(target, shape, c, layers, basis, seed, tmp_path_factory):
    case = segmenter(shape, min(c, prod(shape)), layers, seed, basis)
    bundle = case.compile(tmp_path_factory.mktemp("case"), target)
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


@pytest.mark.parametrize(
    ("target", "precision"), [("host", "f32"), ("host", "int8"), ("hexagon", "int8")]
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
