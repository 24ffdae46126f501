import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import segmenter

from tvmseg.reports import race
from tvmseg.runtime.bundle import SOURCE, seal

TOOLS = Path(__file__).parents[2] / "tools"


def test_from_arrays_to_masks_with_text_and_json(command, monkeypatch):
    monkeypatch.setattr(race, "TURN_NANOSECONDS", 0)
    random = np.random.default_rng(0)
    truths = np.arange(16)[None, :, None] < random.integers(2, 14, (200, 1, 1)).repeat(24, axis=2)
    np.savez("my data.npz", inputs=truths + random.normal(0, 0.3, truths.shape), truths=truths)
    steps = {
        ("train", "my data.npz", "--c", 16, "--out", "é [m].onnx"): ("Kept epoch", "threshold"),
        ("compile", "é [m].onnx", "--c", 16, "--out", "b"): ("c = 16, f32 for host", "bundle"),
        ("verify", "b"): ("Passed", "passed"),
        ("run", "b", "my data.npz", "--out", "o", "--no-pictures"): ("masks 200", "masks"),
        ("bench", "b"): ("99th percentile", "timing"),
        ("inspect", "b"): ("FoldSymmetry", "kernels"),
        ("inspect", "b", "--ir"): ("T.prim_func", "ir"),
        ("inspect", "b", "--after", "prune"): ("tvmseg.transform", "ir"),
        ("evaluate", "b", "my data.npz"): ("Average precision", "average_precision"),
    }
    for arguments, (words, key) in steps.items():
        status, text, _ = command(*arguments)
        assert (status, words in text) == (0, True), arguments
        status, text, _ = command(*arguments, "--json")
        assert (status, key in json.loads(text)) == (0, True), arguments
    assert json.loads(text)["average_precision"] > 0.9


def test_targets_are_listed(command):
    assert "qemu-hexagon" in command("targets")[1]
    assert len(json.loads(command("targets", "--json")[1])) == 12


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("compile --target hexgon", "did you mean 'hexagon'"),
        ("compile --c 0", "from 1 to 4096"),
        ("compile --c 70000", "from 1 to 4096"),
        ("compile --c many", "valid integer"),
        ("compile --precision f8", "choose f32, f16 or int8"),
        ("compile missing.onnx", "cannot read missing.onnx"),
        ("compile missing.onnx --layers 3", "built-in models"),
        ("train --layers 4", "choose 2 or 3"),
        ("verify .", "is not a bundle"),
        ("evaluate missing.onnx data", "cannot read missing.onnx"),
        ("run", "Missing"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(arguments, words, command, tmp_path):
    status, text, complaint = command(*arguments.split())
    assert (status != 0, text, complaint.count("\n")) == (True, "", 1)
    assert complaint.startswith("error: ")
    assert words in complaint
    assert not list(tmp_path.iterdir())


def test_verify_exits_with_an_error_on_a_mismatch(command, small_bundle, tmp_path):
    folder = shutil.copytree(small_bundle.folder, tmp_path / "bundle")
    onnx.save(segmenter((48, 64), c=40, seed=1).model, folder / SOURCE)
    seal(folder, small_bundle.manifest)
    status, text, complaint = command("verify", folder, "--json")
    assert (status, json.loads(text)["passed"]) == (1, False)
    assert "does not match its source model" in complaint


def test_help_imports_neither_pytorch_nor_tvm():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tvmseg", "--help"],
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "tvm", "tvm_ffi", "numpy"}


@pytest.mark.parametrize("script", sorted(TOOLS.glob("[a-z]*.py")), ids=lambda path: path.name)
def test_each_tool_is_its_command(script):
    done = subprocess.run([sys.executable, script, "--help"], capture_output=True, text=True)
    command = {"benchmark": "bench", "autotune": "tune"}.get(script.stem, script.stem)
    assert f"Usage: tvmseg {command}" in done.stdout
