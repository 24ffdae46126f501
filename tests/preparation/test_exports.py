"""A bundle makes its own input, as its model's training did, in each language and target."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tvm_ffi
from c_calls import fenced
from graphs import segmenter
from reference_inputs import assert_same_grid, reference_grid, reference_resize

import tvmseg
from tvmseg import TvmsegError
from tvmseg.data.simulator import simulated_sweep
from tvmseg.encodings import BYTE_GRIDS
from tvmseg.onnx_metadata import KEY, Metadata, write_metadata
from tvmseg.preprocessing import Preprocessing
from tvmseg.runtime.interface import Status
from tvmseg.toolchain import c_compiler, zig

GRID, VOLUME = Preprocessing((48, 60), 0.4), Preprocessing((6, 10, 9), resize=True, normalise=True)
SWEEP = simulated_sweep(np.random.default_rng(1), 12)
EXPECTED = reference_grid(SWEEP.points, SWEEP.origin, GRID.shape, GRID.cell_size)
SCAN = np.random.default_rng(0).uniform(500, 900, (13, 7, 9)).astype(np.float32)
RESIZED = reference_resize(SCAN, VOLUME.shape)
PREPARED = (RESIZED - RESIZED.mean()) / RESIZED.std()


def carrying(preprocessing):
    case = segmenter(preprocessing.shape, c=20)
    write_metadata(case.model, Metadata(preprocessing))
    return case


@pytest.fixture(scope="module")
def grid_bundle(tmp_path_factory):
    return carrying(GRID).compile(tmp_path_factory.mktemp("grid"))


@pytest.fixture(scope="module")
def volume_bundle(tmp_path_factory):
    return carrying(VOLUME).compile(tmp_path_factory.mktemp("volume"), prefix="scan", batch=2)


def run_c(bundle, source, *arrays, arguments=()):
    target = bundle.manifest.target
    shutil.copy(source, bundle.folder)
    files = source.name, "libmodel.a", "-o", "program"
    zig(*c_compiler(target), "-std=c99", "-Wall", "-Werror", *files, folder=bundle.folder)
    emulator = [target.emulator.program, "-cpu", target.emulator.cpu] if target.missing_here else []
    fed = b"".join(np.float32(array).tobytes() for array in arrays)
    command = [*emulator, bundle.folder / "program", *map(str, arguments)]
    return subprocess.run(command, input=fed, capture_output=True, check=True).stdout


def test_python_gets_the_same_input_from_a_bundle_as_training_does(grid_bundle, volume_bundle):
    grid = tvmseg.load(grid_bundle).grid(SWEEP.points, SWEEP.origin)
    own = tvmseg.occupancy_grid(SWEEP.points, SWEEP.origin, shape=GRID.shape, cell_size=0.4)
    np.testing.assert_array_equal(grid, own)
    assert_same_grid(grid, EXPECTED)
    model = tvmseg.load(volume_bundle)
    np.testing.assert_allclose(model.prepare(SCAN), PREPARED, atol=1e-4)
    back = model.resize(PREPARED, SCAN.shape)
    np.testing.assert_allclose(back, reference_resize(PREPARED, SCAN.shape), atol=1e-4)


@pytest.mark.parametrize(
    ("target", "encoding"), [("arm", "uint8"), ("cortex-a7", "float32"), ("hexagon", "ros")]
)
def test_c_makes_the_same_inputs_on_other_processors(target, encoding, tmp_path):
    program, codes = Path(__file__).with_name("prepare.c"), BYTE_GRIDS.get(encoding)
    bundle = carrying(GRID).compile(tmp_path / "grid", target, input=encoding)
    made = run_c(bundle, program, SWEEP.origin, SWEEP.points)
    grid = np.frombuffer(made, bundle.interface.input.dtype).reshape(GRID.shape)
    assert_same_grid(codes.decode(grid) if codes else grid, EXPECTED, step=0.0051)
    assert encoding != "ros" or ((grid == -1) == (EXPECTED == 0.5)).mean() > 0.99

    made = run_c(carrying(VOLUME).compile(tmp_path / "volume", target), program, SCAN.shape, SCAN)
    np.testing.assert_allclose(np.frombuffer(made, "f4"), PREPARED.ravel(), atol=1e-4)


def test_the_c_example_goes_from_points_to_a_mask(grid_bundle):
    example = Path(__file__).parents[2] / "examples/c/sweep.c"
    points = np.c_[SWEEP.points, np.full(len(SWEEP.points), np.nan)]
    made = run_c(grid_bundle, example, points, arguments=SWEEP.origin)
    grid = tvmseg.load(grid_bundle).grid(SWEEP.points, SWEEP.origin)
    carrying(GRID).check_masks(np.frombuffer(made, bool), grid[None])


def call_grid(bundle, points, origin, stride=3, at_end=True, count=None):
    """On memory that ends with the last point's z, or starts with the first one's x."""
    library = ctypes.CDLL(bundle.folder / "model.so")
    values = fenced((len(points) - 1) * stride + 3, "f4", at_end)
    for axis in range(3):
        values[axis::stride] = points[:, axis]
    grid, sensor = fenced(GRID.shape, "f4", at_end), np.float32(origin)
    workspace = fenced(library.tvmseg_grid_workspace_bytes(), "u1", at_end)
    first, *rest = (ctypes.c_void_p(a.ctypes.data) for a in (values, sensor, grid, workspace))
    return library.tvmseg_grid(first, count or len(points), stride, *rest), grid


@pytest.mark.parametrize("stride", [3, 4, 8])
@pytest.mark.parametrize("count", [1, 511, 512, 513, 1024, 3000])
def test_no_count_stride_or_origin_reaches_outside_the_callers_memory(grid_bundle, stride, count):
    points = np.random.default_rng(count).normal(0, (9, 9, 1), (count, 3)).astype("f4")
    points[-1] = 1000, -1000, 1000
    for at_end, origin in ((True, (12, -12, 2)), (False, (-12, 12, 12))):
        status, grid = call_grid(grid_bundle, points, origin, stride, at_end)
        assert status == Status.OK
        assert_same_grid(grid, reference_grid(points, origin, GRID.shape, GRID.cell_size))


def test_c_is_told_what_is_wrong(grid_bundle):
    for axis in range(3):
        for value in (np.nan, -np.inf, 1001):
            points, origin = SWEEP.points.copy(), SWEEP.origin.copy()
            points[700, axis] = origin[axis] = value
            assert call_grid(grid_bundle, points, SWEEP.origin)[0] == Status.BAD_POINTS
            assert call_grid(grid_bundle, SWEEP.points, origin)[0] == Status.BAD_ORIGIN
    for wrong in ({"count": -1}, {"count": 10**7 + 1}, {"stride": 65}):
        assert call_grid(grid_bundle, SWEEP.points, SWEEP.origin, **wrong)[0] == Status.BAD_SIZE


def test_tvms_runtime_has_the_same_functions(grid_bundle, volume_bundle):
    grids, volumes = (
        tvm_ffi.load_module(str(each.folder / "model.so")) for each in (grid_bundle, volume_bundle)
    )
    grid, volume = np.empty((1, *GRID.shape), "f4"), np.empty(VOLUME.shape, "f4")
    grids["grid"](SWEEP.points, SWEEP.origin, grid)
    assert_same_grid(grid[0], EXPECTED)
    volumes["resize"](SCAN, volume)
    volumes["normalise"](volume)
    np.testing.assert_allclose(volume, PREPARED, atol=1e-4)
    with pytest.raises(ValueError, match="must have the shape"):
        grids["grid"](SWEEP.points, SWEEP.origin, grid[0, 1:])
    with pytest.raises(ValueError, match="stride of 3"):
        grids["grid"](SWEEP.points[:, :2].copy(), SWEEP.origin, grid)
    with pytest.raises(ValueError, match="must have the shape"):
        volumes["normalise"](SCAN)


def test_commands_read_sweeps_on_the_models_own_grid(grid_bundle, tmp_path):
    np.savez(tmp_path / "a.npz", points=SWEEP.points, origin=SWEEP.origin)
    (mask,) = tvmseg.run(grid_bundle, tmp_path / "a.npz", out=tmp_path, pictures=False).masks
    model = tvmseg.load(grid_bundle)
    np.testing.assert_array_equal(np.load(mask), model(model.grid(SWEEP.points, SWEEP.origin)))
    timed = tvmseg.bench(grid_bundle, roofline=False).sweep
    assert (timed.points, timed.sweeps) == (120_000, "simulated sweeps")


def test_a_bundle_refuses_a_preparation_that_its_model_lacks(small_bundle, volume_bundle):
    with pytest.raises(TvmsegError, match="no cell size"):
        tvmseg.load(volume_bundle).grid(SWEEP.points, SWEEP.origin)
    with pytest.raises(TvmsegError, match="does not carry"):
        tvmseg.load(small_bundle).resize(np.ones((3, 3)), (4, 4))


def test_bytes_cannot_hold_normalised_values(tmp_path):
    with pytest.raises(TvmsegError, match="normalised values"):
        carrying(VOLUME).compile(tmp_path, input="uint8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "damaged"),
        ('{"preprocessing": {"shape": [48, 60], "format": 2}}', "newer format"),
        ('{"preprocessing": {"shape": [48, 60], "rotate": true}}', "newer format"),
        ('{"preprocessing": {"shape": [48, 60], "cell_size": -1}}', "cell size"),
        ('{"preprocessing": {"shape": [60, 48]}}', "metadata describes"),
    ],
)
def test_metadata_that_cannot_be_followed_is_refused(text, message, tmp_path):
    case = segmenter(GRID.shape, c=20)
    case.model.metadata_props.add(key=KEY, value=text)
    with pytest.raises(TvmsegError, match=message):
        case.compile(tmp_path)
