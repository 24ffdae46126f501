"""The built-in model for c = 512, from an empty cache to real sweeps."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tvmseg
from tvmseg.data import read_samples

ROOT = Path(__file__).parents[1]
SWEEPS = ROOT.parent / "shared/data/sweeps"
needs_sweeps = pytest.mark.skipif(
    not (ROOT.parent / "shared").is_dir(), reason="the real sweeps in ../shared are absent"
)


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first_use")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TVMSEG_CACHE", str(folder / "cache"))
        typed = [sys.executable, ROOT / "tools/compile.py", "--target", "hexagon", "--c", "512"]
        done = subprocess.run(typed, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "trained on simulated" in done.stderr
        compiled = {t: tvmseg.compile(target=t, out=folder / t) for t in ("host", "arm")}
    return compiled | {"hexagon": folder / "build/c512-hexagon"}


@pytest.mark.parametrize("target", ["host", "arm", "hexagon"])
def test_it_passes_verify_and_few_cells_differ(target, bundles):
    report = tvmseg.verify(bundles[target])
    scenes = report.checks[0]
    assert report.passed
    assert scenes.flipped_cells <= 0.0005 * scenes.cells
    assert scenes.flip_distance < 0.001 or report.precision == "int8"


@pytest.mark.parametrize(("target", "budget"), [("arm", 900_000), ("hexagon", 115_000)])
def test_one_inference_stays_within_its_budget(target, budget, bundles):
    report = tvmseg.bench(bundles[target])
    assert report.count.largest <= budget
    assert report.workspace_bytes < (256 - 8) * 1024


@needs_sweeps
def test_it_finds_the_vehicles_in_real_sweeps(bundles):
    report = tvmseg.evaluate(bundles["host"], SWEEPS)
    assert report.samples == 517
    assert report.average_precision >= 0.55


@needs_sweeps
def test_a_sweeps_points_go_straight_to_a_mask(bundles):
    path = SWEEPS / "lyft_a005/0045.npz"
    sweep, (sample,) = np.load(path), read_samples([path])
    mask = tvmseg.load(bundles["host"])(tvmseg.occupancy_grid(sweep["points"], sweep["origin"]))
    assert mask[sample.truth].mean() > 0.7
    assert mask[~sample.truth].mean() < 0.1
