import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from reference_inputs import reference_resize

from tvmseg.errors import TvmsegError
from tvmseg.preparation.host import preparer
from tvmseg.preprocessing import Preprocessing

SIDES = st.integers(1, 40)
NORMALISE = preparer(Preprocessing((37, 23), normalise=True)).prepare


def resize(tensor, shape):
    return preparer(Preprocessing(shape, resize=True)).resize(tensor, shape)


@given(st.lists(st.tuples(SIDES, SIDES), min_size=1, max_size=3))
@settings(max_examples=60)
def test_resizing_is_a_triangle_filter_on_each_axis(sides):
    had, wanted = zip(*sides, strict=True)
    tensor = np.random.default_rng(0).random(had, np.float32)
    np.testing.assert_allclose(resize(tensor, wanted), reference_resize(tensor, wanted), atol=2e-5)


def test_an_image_is_resized_as_pillow_does_it():
    image = np.random.default_rng(0).random((300, 41), np.float32)
    expected = Image.fromarray(image).resize((100, 64), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(resize(image, (64, 100)), expected, atol=2e-5)


@pytest.mark.parametrize(
    ("scale", "offset"), [(1, 0), (1e-40, 0), (1e-20, 0), (3e38, 0), (30, 60_000), (-255, 0)]
)
def test_normalising_gives_the_standard_scores_in_any_unit(scale, offset):
    tensor = (np.random.default_rng(0).random((37, 23)) * scale + offset).astype(np.float32)
    exact, before = tensor.astype(np.float64), tensor.copy()
    np.testing.assert_allclose(NORMALISE(tensor), (exact - exact.mean()) / exact.std(), atol=1e-5)
    np.testing.assert_array_equal(tensor, before)


@pytest.mark.parametrize("value", [0, 0.1, 1e30])
def test_a_constant_tensor_becomes_zeros_even_through_resizing(value):
    prepare = preparer(Preprocessing((37, 23), resize=True, normalise=True)).prepare
    assert not prepare(np.full((90, 11), value)).any()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_what_is_not_finite_is_refused(value):
    tensor = np.ones((37, 23))
    tensor[-1, -1] = value
    with pytest.raises(TvmsegError, match="NaN or infinity"):
        NORMALISE(tensor)


@pytest.mark.parametrize("shape", [(4,), (4, 0), (4, 2.5), (2**20, 2**20), (1, 2**20 + 1)])
def test_a_shape_beyond_the_limits_is_refused(shape):
    with pytest.raises(TvmsegError, match=r"cannot resize|beyond the limits"):
        preparer(Preprocessing((4, 4), resize=True)).resize(np.ones((4, 4)), shape)
