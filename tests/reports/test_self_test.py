import os
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from graphs import Graph, lopsided
from onnx import TensorProto, numpy_helper

import tvmseg
from tvmseg import TvmsegError
from tvmseg.runtime.bundle import SOURCE, seal


def execute(program, *emulator):
    """With no environment, and away from the bundle."""
    command = [*map(shutil.which, emulator[:1]), *emulator[1:], program]
    return subprocess.run(command, env={}, cwd="/", capture_output=True, text=True)


@pytest.mark.parametrize("target", ["x86", "android", "cortex-a7", "hexagon"])
def test_it_passes_and_prints_the_latency(target, small, tmp_path):
    bundle = small.compile(tmp_path, target)
    report = tvmseg.selftest(bundle)
    assert report.program == tmp_path / "bundle-selftest"
    assert report.bytes < 300_000
    assert b"ld-" not in report.program.read_bytes()[:1024]
    shutil.rmtree(bundle.folder)
    emulator = bundle.manifest.target.emulator
    done = execute(report.program, emulator.program, "-cpu", emulator.cpu)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(f"Passed: code for {target} ")
    assert float(re.search(r"median ([\d.]+) us", done.stdout)[1]) > 0


def test_it_names_the_instructions_that_the_board_lacks(small, tmp_path):
    program = tvmseg.selftest(small.compile(tmp_path, "cortex-a76")).program
    done = execute(program, "qemu-aarch64", "-cpu", "cortex-a53")
    assert (done.returncode, done.stdout) == (1, "")
    assert "lacks asimddp" in done.stderr


@pytest.mark.parametrize(("shape", "entry"), [((), "run"), ((40,), "scores")])
def test_it_fails_when_the_code_is_not_the_source_model(shape, entry, small_bundle, tmp_path):
    """The threshold is a scalar, and the last bias has 40 elements."""
    folder = shutil.copytree(small_bundle.folder, tmp_path / "bundle")
    model = onnx.load(folder / SOURCE)
    floats = [t for t in model.graph.initializer if t.data_type == TensorProto.FLOAT]
    tensor = [t for t in floats if tuple(t.dims) == shape][-1]
    changed = numpy_helper.to_array(tensor) + np.float32(1e-3)
    tensor.CopyFrom(numpy_helper.from_array(changed, tensor.name))
    onnx.save(model, folder / SOURCE)
    seal(folder, small_bundle.manifest)
    done = execute(tvmseg.selftest(folder).program)
    assert done.returncode == 1
    assert re.search(rf"Vector \d, {entry}: \d+ of 3072 cells are wrong", done.stdout)
    assert "Latency" not in done.stdout
    assert done.stderr.startswith("error: ")


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT32])
def test_it_checks_an_output_that_is_no_mask_on_the_users_data(dtype, tmp_path):
    def model(matrix):
        graph = Graph((1, 5, 7))
        output = graph.Cast(graph.MatMul(graph.Mul("x", 9.0), matrix), to=dtype)
        return graph.model(output, [1, 5, 7], dtype)

    onnx.save(model(lopsided(7)), tmp_path / "model.onnx")
    bundle = tvmseg.compile(tmp_path / "model.onnx", out=tmp_path / "bundle")
    np.save(tmp_path / "one.npy", np.random.default_rng(0).random((5, 7)))
    report = tvmseg.selftest(bundle, tmp_path / "one.npy", out=tmp_path / "a test")
    assert (report.inputs, report.vectors) == ("your data", 1)
    assert execute(report.program).returncode == 0
    onnx.save(model(lopsided(7).T), bundle.folder / SOURCE)
    seal(bundle.folder, bundle.manifest)
    assert execute(tvmseg.selftest(bundle).program).returncode == 1


def test_it_never_replaces_a_file_of_the_bundle(small_bundle):
    with pytest.raises(TvmsegError, match="is a file of the bundle"):
        tvmseg.selftest(small_bundle, out=small_bundle.folder / "model.so")


def test_it_never_replaces_a_pipe(small_bundle, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(TvmsegError, match="is a device or a pipe"):
        tvmseg.selftest(small_bundle, out=tmp_path / "pipe")
