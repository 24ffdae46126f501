"""The built-in model for c = 512, from the command to real sweeps."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tvmseg
from tvmseg.data import read_samples, simulated_samples

ROOT = Path(__file__).parents[1]
SWEEPS = ROOT.parent / "shared/data/sweeps"
OTHERS = {
    "host": {},
    "host-int8": {"precision": "int8"},
    "a76": {"target": "cortex-a76"},
    "a76-int8": {"target": "cortex-a76", "precision": "int8"},
    "hexagon-ros": {"target": "hexagon", "input": "ros"},
}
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
        compiled = {
            name: tvmseg.compile(out=folder / name, **options) for name, options in OTHERS.items()
        }
    return compiled | {"hexagon": folder / "build/c512-hexagon"}


@pytest.mark.parametrize("name", ["host", "a76-int8", "hexagon"])
def test_it_passes_verify_and_few_cells_differ(name, bundles):
    report = tvmseg.verify(bundles[name])
    scenes = report.checks[0]
    assert report.passed
    # Twice as many of their cells are positive as in the real sweeps.
    assert scenes.flipped_cells <= 0.0004 * scenes.cells
    assert scenes.flip_distance < 0.001 or report.precision == "int8"


@pytest.mark.parametrize(
    ("name", "budget"),
    [("a76", 800_000), ("a76-int8", 450_000), ("hexagon", 100_000), ("hexagon-ros", 60_000)],
)
def test_one_inference_stays_within_its_budget(name, budget, bundles):
    report = tvmseg.bench(bundles[name])
    assert report.count.median <= budget
    assert report.workspace_bytes < (256 - 8) * 1024


@needs_sweeps
def test_int8_costs_little_on_real_sweeps(bundles):
    cost = tvmseg.verify(bundles["host-int8"], SWEEPS).cost
    assert cost.flipped_share <= 0.0002
    assert cost.average_precision_change >= -0.005


@needs_sweeps
def test_it_finds_the_vehicles_in_real_sweeps(bundles):
    report = tvmseg.evaluate(bundles["host"], SWEEPS)
    assert report.samples == 517
    assert report.average_precision >= 0.72
    sources = [(each.name, each.samples, each.average_precision > 0.5) for each in report.sources]
    assert sources == [("astyx", 315, True), ("kitti_0005", 77, True), ("lyft_a005", 125, True)]
    assert tvmseg.evaluate(bundles["host"], SWEEPS.with_name("av2")).average_precision >= 0.6


@needs_sweeps
def test_evaluate_says_so_when_every_vehicle_is_beyond_the_grid(bundles, command):
    status, _, complaint = command(
        "evaluate", bundles["host"].folder, SWEEPS.with_name("kitti_object")
    )
    assert status == 1
    assert "no vehicle in" in complaint and "kitti_object" in complaint and "35 m away" in complaint


def test_the_shipped_weights_suit_todays_simulator_and_grid(bundles):
    assert tvmseg.evaluate(bundles["host"], simulated_samples(300)).average_precision > 0.7


@needs_sweeps
def test_a_sweeps_points_go_straight_to_a_mask(bundles):
    path = SWEEPS / "lyft_a005/0045.npz"
    sweep, (sample,) = np.load(path), read_samples([path])
    model = tvmseg.load(bundles["host"])
    mask = model(model.grid(sweep["points"], sweep["origin"]))
    assert mask[sample.truth].mean() > 0.7
    assert mask[~sample.truth].mean() < 0.1
