"""Byte grids in and bit masks out, by every way of calling a bundle."""

import os
import sys

import numpy as np
import onnx
import pytest
import tvm_ffi
from c_calls import call_c
from graphs import Graph, segmenter
from onnx import TensorProto, helper
from servers import LOOPBACK, free_port, is_listening, running, wait_until

import tvmseg
from tvmseg import TvmsegError
from tvmseg.cli import main
from tvmseg.runtime.devices import open_model

CASE = segmenter((24, 43), c=20)
GRIDS = np.random.default_rng(0).integers(-1, 101, (3, 24, 43), np.int8)
OUT_OF_RANGE = "a value other than 0 to 100 or -1 for unknown"


def from_ros(grids):
    return np.where(grids == -1, 0.5, grids / 100)


def spoilt(grids, byte):
    grids = grids.copy()
    grids.flat[-1] = byte
    return grids


def check(model, precision="f32"):
    cells = np.unpackbits(model(GRIDS), axis=-1, bitorder="little")
    CASE.check_masks(cells[..., :43], from_ros(GRIDS), precision)
    assert not cells[..., 43:].any()
    for byte in (101, -2):
        with pytest.raises(TvmsegError, match=OUT_OF_RANGE):
            model(spoilt(GRIDS, byte))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ros")
    return tvmseg.compile(CASE.save(folder), out=folder / "bundle", input="ROS", mask="Bits")


def test_a_ros_grid_gives_a_packed_mask(bundle):
    tensors = *bundle.manifest.inputs, *bundle.manifest.outputs, bundle.manifest.scores
    assert [(tensor.dtype, tensor.shape) for tensor in tensors] == [
        ("int8", (1, 24, 43)),
        ("uint8", (1, 24, 6)),
        ("float32", (1, 24, 43)),
    ]
    model = tvmseg.load(bundle)
    check(model)
    np.testing.assert_allclose(model.scores(GRIDS), CASE.scores(from_ros(GRIDS)), atol=1e-5)
    for same in (GRIDS[0], GRIDS[0].tolist(), GRIDS[0].astype(">i2"), np.asfortranarray(GRIDS[0])):
        np.testing.assert_array_equal(model(same), model(GRIDS)[0])


def test_c_and_tvm_callers_are_told_of_every_invalid_byte(bundle):
    statuses = [call_c(bundle, spoilt(GRIDS[:1], byte))[0] for byte in range(-128, 128)]
    assert statuses == [0 if -1 <= byte <= 100 else 5 for byte in range(-128, 128)]
    assert b"#define TVMSEG_INPUT_OUT_OF_RANGE 5\n" in bundle.read("model.h")
    run = tvm_ffi.load_module(str(bundle.folder / "model.so"))["run"]
    with pytest.raises(ValueError, match=OUT_OF_RANGE):
        run(spoilt(GRIDS[:1], 101), np.zeros((1, 24, 6), np.uint8))


@pytest.mark.parametrize(
    ("grids", "message"),
    [
        (GRIDS.astype(np.float32), "is float32, and this model takes integers, 0 to 100"),
        (GRIDS > 50, "is bool"),
        (GRIDS.view(np.uint8), OUT_OF_RANGE),
        (spoilt(GRIDS.astype(int), 256), OUT_OF_RANGE),
    ],
)
def test_python_neither_truncates_nor_wraps(grids, message, bundle):
    with pytest.raises(TvmsegError, match=message):
        tvmseg.load(bundle)(grids)


def test_an_rpc_server_takes_bytes_and_refuses_invalid_ones(bundle, tmp_path):
    port = free_port()
    (tmp_path / "torch.py").write_text("raise ImportError")  # TVM starts faster without it.
    server = sys.executable, "-m", "tvm.exec.rpc_server", "--host", LOOPBACK
    server += "--port", port, "--port-end", port + 1
    with running(*server, env=os.environ | {"PYTHONPATH": str(tmp_path), "TMPDIR": str(tmp_path)}):
        wait_until(lambda: is_listening(port))
        with open_model(bundle, f"rpc://{LOOPBACK}:{port}?timeout=120") as model:
            check(model)


@pytest.mark.parametrize("target", ["hexagon", "cortex-a7"])
def test_every_option_at_once_on_another_processor(target, tmp_path):
    options = {"input": "ros", "mask": "bits", "batch": 5, "threads": 2}
    bundle = tvmseg.compile(CASE.save(tmp_path), target, out=tmp_path / "bundle", **options)
    with open_model(bundle) as model:
        check(model, bundle.manifest.precision)
    assert b"__aeabi_unwind" not in bundle.read("model.so")  # No C library has these.


def test_each_byte_is_exact_and_masks_of_any_shape_are_packed(tmp_path, monkeypatch):
    graph = Graph((256,))
    above = graph.Greater("x", 0.3)
    masks = {
        above: [256],
        graph.Reshape(above, [64, 4]): [64, 4],
        graph.Gather(above, np.array(200)): [],
    }
    model = graph.model(graph.Identity("x"), [256])
    model.graph.output.extend(
        helper.make_tensor_value_info(name, TensorProto.BOOL, shape)
        for name, shape in masks.items()
    )
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "m.onnx")
    with pytest.raises(SystemExit):
        main(["compile", "m.onnx", "--input", "uint8", "--mask", "bits", "--batch", "2"])
    segment = tvmseg.load("build/m-host-uint8-bits-batch2")
    values, *bits = segment(np.arange(256))
    np.testing.assert_array_equal(values, np.arange(256, dtype=np.float32) / np.float32(255))
    for packed, cells in zip(bits, (values, values.reshape(64, 4), values[200:201]), strict=True):
        expected = np.packbits(cells > 0.3, axis=-1, bitorder="little")
        np.testing.assert_array_equal(packed, expected, strict=True)
    with pytest.raises(TvmsegError, match="a value other than 0 to 255;"):
        segment(np.full(256, -1, np.int8))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input": "int8"}, "no input encoding 'int8'; choose float32, ros or uint8"),
        ({"mask": None}, "no mask encoding None; choose bytes or bits"),
        ({"mask": "bits"}, "no boolean output"),
        ({"batch": 0}, "batch is 0; choose a whole number from 1 to 4096"),
        ({"batch": 2.0}, "batch is 2.0"),
        ({"batch": 512}, "2 GiB or more; choose a batch of at most 511"),
        ({"threads": 65}, "threads is 65; choose a whole number from 1 to 64"),
        ({"threads": True}, "threads is True"),
    ],
)
def test_a_bad_choice_is_named(options, message, tmp_path):
    graph = Graph((1024, 1024))
    onnx.save(graph.model(graph.Relu("x"), [1024, 1024]), tmp_path / "m.onnx")
    with pytest.raises(TvmsegError, match=message):
        tvmseg.compile(tmp_path / "m.onnx", out=tmp_path / "bundle", **options)
