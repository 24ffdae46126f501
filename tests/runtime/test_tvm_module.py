"""model.so called through TVM, with nothing of ours in between."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tvm_ffi

GRID, MASK = np.zeros((1, 48, 64), np.float32), np.zeros((1, 48, 64), bool)
MISALIGNED = np.zeros(GRID.nbytes + 1, np.uint8)[1:].view(np.float32).reshape(GRID.shape)


@pytest.fixture(scope="module")
def module(small_bundle):
    return tvm_ffi.load_module(str(small_bundle.folder / "model.so"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "takes the input, then"),
        ((GRID,), "takes the input, then"),
        ((GRID, MASK, MASK), "takes the input, then"),
        ((None, MASK), "the input is not a tensor"),
        ((GRID, 7), "the output is not a tensor"),
        (("a string of some length", MASK), "the input is not a tensor"),
        ((MASK, GRID), "the input must have the type float32"),
        ((GRID.astype(np.float64), MASK), "the input must have the type float32"),
        ((GRID, GRID.copy()), "the output must have the type bool"),
        ((GRID[0], MASK), r"the input must have the shape \(1, 48, 64\)"),
        ((GRID, MASK[:, :47]), "the output must have the shape"),
        ((GRID[:, ::-1], MASK), "the input is strided"),
        ((GRID, np.asfortranarray(MASK)), "the output is strided"),
        ((MISALIGNED, MASK), "misaligned"),
        ((GRID, GRID.view(bool).ravel()[: MASK.size].reshape(MASK.shape)), "overlaps"),
        ((GRID + np.nan, MASK), "NaN or infinity"),
    ],
)
def test_a_wrong_tensor_is_an_error(arguments, message, module):
    with pytest.raises((TypeError, ValueError), match=message):
        module["run"](*arguments)


def test_eight_threads_share_the_module(module, small):
    def segment(tensor):
        mask = np.empty_like(MASK)
        module["run"](tensor[None], mask)
        return mask

    inputs = small.inputs(400)
    with ThreadPoolExecutor(8) as pool:
        small.check_masks(np.stack(list(pool.map(segment, inputs))), inputs)
