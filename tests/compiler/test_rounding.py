from dataclasses import replace

import numpy as np
import pytest

from tvmseg.compiler import rounding
from tvmseg.compiler.rounding import moments_after_relu, round_to_float16, round_to_int8

pytestmark = pytest.mark.filterwarnings("error")
WIDTH = 256


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def plainly_rounded(weight):
    steps = np.abs(weight).max(axis=0) / 127
    return np.rint(weight / steps) * steps


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def network_error(weights, rounded):
    expected = actual = normal(200, WIDTH, seed=9)
    for weight, each in zip(weights, rounded, strict=True):
        outputs = actual @ each, expected @ weight
        actual, expected = np.maximum(outputs, 0)
    return relative_error(*outputs)


def rounded_in_turn(weights, change=lambda moments: moments):
    moments = None
    for weight in weights:
        rounded = round_to_int8(weight, moments)
        moments = change(moments_after_relu(weight, rounded, moments))
        yield rounded.restored()


def test_each_stage_lowers_a_networks_error():
    weights = [normal(WIDTH, WIDTH, seed=seed) for seed in range(3)]
    stages = (
        map(plainly_rounded, weights),
        rounded_in_turn(weights, lambda moments: None),
        rounded_in_turn(weights, lambda moments: replace(moments, errors=0 * moments.errors)),
        rounded_in_turn(weights),
    )
    errors = np.array([network_error(weights, stage) for stage in stages])
    assert (errors[1:] < 0.95 * errors[:-1]).all()


def test_hidden_units_of_very_different_sizes_do_no_harm():
    weights = [normal(WIDTH, WIDTH, seed=n) * np.exp(2 * normal(WIDTH, seed=n + 5)) for n in (0, 1)]
    plain = network_error(weights, map(plainly_rounded, weights))
    assert network_error(weights, rounded_in_turn(weights)) < plain


def test_residual_rows_go_to_the_inputs_with_small_weights():
    weight = normal(WIDTH, WIDTH)
    weight[10:18] /= 5
    rounded = round_to_int8(weight)
    assert rounded.rows.tolist() == [*range(WIDTH), *range(10, 18)]
    assert relative_error(rounded.restored()[10:18], weight[10:18]) < 1e-4
    assert len(round_to_int8(weight, spare_weights=100 * WIDTH).rows) == WIDTH + 100


def test_weights_on_a_grid_stay_exact():
    weight = np.sign(normal(WIDTH, WIDTH))
    np.testing.assert_allclose(round_to_int8(weight).restored(), weight, atol=1e-6)
    np.testing.assert_array_equal(round_to_float16(weight * 3).restored(), weight * 3)


@pytest.mark.parametrize("scale", [0, 1e-30, 1, 1e37])
@pytest.mark.parametrize(("width", "tolerance"), [(5, 1e-4), (WIDTH, 0.02)])
def test_any_size_and_empty_rows_and_columns(scale, width, tolerance):
    weight = normal(width, width) * np.float32(scale)
    weight[1] = weight[:, 2] = 0
    first = round_to_int8(weight)
    second = round_to_int8(weight, moments_after_relu(weight, first))
    for rounded, share in (first, tolerance), (second, 2 * tolerance):
        assert rounded.weight.dtype == np.int8 and rounded.weight.min() >= -127
        restored = rounded.restored()
        assert not restored[1].any() and not restored[:, 2].any()
        assert np.abs(restored - weight).max() <= 4 * share * scale
    np.testing.assert_allclose(round_to_float16(weight).restored(), weight, rtol=2**-11)


def test_float16_holds_rows_and_columns_beyond_its_own_range():
    weight = normal(40, 30) * np.logspace(-12, 12, 40)[:, None] * np.logspace(-8, 8, 30)
    rounded = round_to_float16(weight.astype(np.float32))
    assert rounded.weight.dtype == np.float16
    np.testing.assert_allclose(rounded.restored(), weight, rtol=2**-11)


def test_a_wide_layer_has_no_moments():
    weight = normal(2, rounding.MAX_MODELLED + 1)
    assert moments_after_relu(weight, round_to_int8(weight)) is None
