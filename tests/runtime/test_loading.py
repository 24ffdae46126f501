import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graphs import Graph, segmenter

import tvmseg
from tvmseg import TvmsegError


@pytest.fixture(scope="module")
def segment(small_bundle):
    return tvmseg.load(str(small_bundle.folder))


def misaligned(tensor, offset):
    memory = np.empty(tensor.nbytes + offset, np.uint8)
    memory[offset:] = tensor.view(np.uint8).ravel()
    return memory[offset:].view(np.float32).reshape(tensor.shape)


LAYOUTS = {
    "off the vector boundary": lambda tensor: misaligned(tensor, 4),
    "off the element boundary": lambda tensor: misaligned(tensor, 1),
    "strided": lambda tensor: np.repeat(tensor, 2, axis=1)[:, ::2],
    "reversed strides": lambda tensor: tensor[::-1].copy()[::-1],
    "Fortran order": np.asfortranarray,
    "read-only": lambda tensor: np.frombuffer(tensor.tobytes(), np.float32).reshape(tensor.shape),
    "float64": lambda tensor: tensor.astype(np.float64),
    "big-endian": lambda tensor: tensor.astype(">f4"),
    "lists": lambda tensor: tensor.tolist(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_of_an_array_simply_works(layout, segment, small):
    tensor = small.inputs(1)[0]
    np.testing.assert_array_equal(segment(LAYOUTS[layout](tensor)), segment(tensor))
    expected = small.scores(tensor[None])[0]
    np.testing.assert_allclose(segment.scores(LAYOUTS[layout](tensor)), expected, atol=1e-5)


def test_the_usual_call_leaks_nothing_and_outlives_its_model(small_bundle, small):
    call, tensor = tvmseg.load(small_bundle).__call__, small.inputs(1)[0]
    broken = np.full_like(tensor, np.nan)
    before = sys.getrefcount(tensor), sys.getrefcount(np.dtype(bool))
    for _ in range(100):
        np.testing.assert_equal(call(tensor).tobytes(), call(tensor=tensor).tobytes())
        with pytest.raises(TvmsegError, match="NaN"):
            call(broken)
    assert (sys.getrefcount(tensor), sys.getrefcount(np.dtype(bool))) == before
    small.check_masks(call(tensor), tensor[None])


@pytest.mark.parametrize("leading", [(), (1,), (0,), (4,), (4, 1)])
def test_the_result_has_the_batch_axes_that_the_input_has(leading, segment, small):
    tensors = small.inputs(int(np.prod(leading))).reshape(*leading, *small.shape)
    mask, scores = segment(tensors), segment.scores(tensors)
    assert (mask.shape, mask.dtype, scores.shape) == (tensors.shape, bool, tensors.shape)
    np.testing.assert_array_equal(mask, scores > small.threshold)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (np.zeros((64, 48), np.float32), r"shape \(64, 48\); this model takes \(48, 64\)"),
        (np.zeros(48 * 64), "this model takes"),
        (None, "not an array of real numbers"),
        (np.zeros((48, 64), complex), "not an array of real numbers"),
        (np.full((48, 64), "1"), "not an array of real numbers"),
        (np.full((48, 64), 1e300), "overflows float32"),
        (np.full((48, 64), 3e38, np.float32), "overflows float32"),
    ],
)
def test_bad_input_is_named(tensor, message, segment):
    with pytest.raises(TvmsegError, match=message):
        segment(tensor)


def test_a_result_is_not_overwritten_by_the_next_call(segment, small):
    first, second = small.inputs(2)
    mask = segment(first)
    kept = mask.copy()
    assert not np.array_equal(segment(second), kept)
    np.testing.assert_array_equal(mask, kept)


def test_eight_threads_can_share_a_model(segment, small):
    tensors = small.inputs(2000)
    with ThreadPoolExecutor(8) as pool:
        masks = np.concatenate(list(pool.map(segment, np.split(tensors, 40))))
        small.check_masks(masks, tensors)
        np.testing.assert_array_equal(list(pool.map(segment, tensors)), masks)


GROWTH = """
import os, resource, sys, numpy, tvmseg
def peak(calls, loads):
    for _ in range(loads):
        segment = tvmseg.load(sys.argv[1])
    for _ in range(calls):
        segment(grid)
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
grid = numpy.ones((8, 8), numpy.float32)
before, files = peak(1000, 100), len(os.listdir("/proc/self/fd"))
print(peak(1_000_000, 300) - before, len(os.listdir("/proc/self/fd")) - files)
print(*{"pydantic", "rich", "torch", "tvm", "tvm_ffi", "onnx"} & set(sys.modules))
"""


def test_a_million_calls_do_not_grow_memory_and_need_only_numpy(tmp_path):
    bundle = segmenter((8, 8), c=4).compile(tmp_path)
    printed = subprocess.check_output([sys.executable, "-c", GROWTH, bundle.folder], text=True)
    grown_bytes, open_files, *imported = printed.split()
    assert int(grown_bytes) < 1_000_000
    assert (open_files, imported) == ("0", [])


def test_compiling_again_into_one_folder_loads_the_new_code(tmp_path):
    old, new = segmenter((16, 16), c=8, seed=1), segmenter((16, 16), c=8, seed=2)
    first = tvmseg.load(old.compile(tmp_path))
    second = tvmseg.load(new.compile(tmp_path))
    for case, model in ((old, first), (new, second)):
        np.testing.assert_allclose(model.scores(old.inputs()), case.scores(old.inputs()), atol=1e-5)


def test_a_loaded_model_survives_its_file_being_overwritten(tmp_path):
    case = segmenter((16, 16), c=8, seed=5)
    bundle = case.compile(tmp_path)
    model = tvmseg.load(bundle)
    (bundle.folder / "model.so").write_bytes(b"")
    np.testing.assert_allclose(model.scores(case.inputs()), case.scores(case.inputs()), atol=1e-5)


def test_code_for_another_processor_is_not_loaded(small, tmp_path):
    with pytest.raises(TvmsegError, match=r"for hexagon, and this \w+ machine lacks hexagon"):
        tvmseg.load(small.compile(tmp_path, "hexagon"))


def test_a_model_without_a_threshold_has_no_scores(tmp_path):
    graph = Graph((1, 4))
    (tmp_path / "m.onnx").write_bytes(graph.model(graph.Relu("x"), [1, 4]).SerializeToString())
    model = tvmseg.load(tvmseg.compile(tmp_path / "m.onnx", out=tmp_path / "bundle"))
    assert model([-1, 2, -3, 4]).tolist() == [0, 2, 0, 4]
    with pytest.raises(TvmsegError, match="does not end in a threshold"):
        model.scores([0, 0, 0, 0])
