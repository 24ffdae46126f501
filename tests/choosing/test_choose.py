import json
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import Graph, segmenter
from PIL import Image

import tvmseg
from tvmseg import TvmsegError
from tvmseg.choosing import lineup, scoring
from tvmseg.choosing.rig import Rig
from tvmseg.cli import main
from tvmseg.reports import race
from tvmseg.runtime.bundle import Bundle

SHAPE = 16, 24


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Two models, and data whose truths are the masks of the second."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(race, "TURN_NANOSECONDS", 0)
    monkeypatch.setattr(lineup, "builtin_model", lambda *_: pytest.fail("it trained a model"))
    right = segmenter(SHAPE, c=16)
    onnx.save(segmenter(SHAPE, c=8, seed=1).model, "wrong.onnx")
    onnx.save(right.model, "the right.onnx")
    inputs = right.inputs(40)
    truths = right.scores(inputs) > right.threshold
    np.savez("data.npz", inputs=inputs, truths=truths, sequences=np.arange(40) // 2)


@pytest.fixture
def command(capfd):
    def run(line):
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(line)[1:])
        return ended.value.code or 0, *capfd.readouterr()

    return run


def listing(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def test_the_accurate_model_is_chosen_and_its_command_makes_the_same_code(command):
    status, text, progress = command(
        "tvmseg choose data.npz --models wrong.onnx 'the right.onnx' --precision INT8 "
        "--latency 100s --memory 1MB --mask bits --out o"
    )
    assert (status, "[2/2]" in progress, "[2/2]" in text) == (0, True, False)
    assert "The best within 100,000,000 µs and 977 KiB is the right-int8" in text
    assert listing("o") == ["choice.json", "choice.png", "the right-int8"]
    report = json.loads(Path("o/choice.json").read_text())
    best, bundle = report["best"], Bundle.open(report["bundle"])
    assert best["memory_bytes"] == bundle.manifest.weight_bytes + bundle.manifest.workspace_bytes
    scored = tvmseg.evaluate(bundle, "data.npz")
    assert best["measured"]["average_precision"] == scored.average_precision > 0.95
    assert command(report["command"] + " --out again")[0] == 0
    again = Bundle.open("again").manifest
    assert again.model_dump(exclude={"sha256"}) == bundle.manifest.model_dump(exclude={"sha256"})


def test_under_emulation_the_budget_is_in_packets_and_a_miss_names_the_nearest(command):
    status, text, progress = command(
        "tvmseg choose data.npz --models wrong.onnx --target hexagon --steps 10 --out o --json"
    )
    report = json.loads(text)
    (only,) = report["candidates"]
    assert (status, report["unit"], report["best"]) == (1, "packets", None)
    assert (only["precision"], only["too_slow"], only["too_large"]) == ("int8", True, False)
    assert progress.splitlines()[-1].startswith(
        "error: nothing fits 10 packets; the nearest is wrong-int8, which needs "
        f"{only['measured']['slowest']:,} packets"
    )
    assert listing("o") == ["choice.json", "choice.png"]


def test_weights_that_cannot_fit_are_listed_but_never_trained(command, monkeypatch):
    monkeypatch.setattr(lineup, "SIMULATED_SCENES", 2)
    status, text, progress = command("tvmseg choose --memory 4KiB")
    assert (status, text.count("too large")) == (1, 36)
    assert "2 held-out simulated LiDAR scenes" in text
    assert "the nearest is c64-layers2-int8, which needs at least 8,192 B" in progress
    with Image.open("build/choice-host/choice.png") as plot:
        assert plot.format == "PNG"


def test_trained_models_are_scored_on_sequences_that_training_never_saw(monkeypatch):
    monkeypatch.setattr(scoring, "HELD_BYTES", 0)
    choice = tvmseg.choose(
        "data.npz", train=True, c=[256, 8], layers=2, precision="f32", memory="400kB", out="o"
    )
    small, large = choice.candidates
    assert (choice.best, large.measured, listing("o/models")) == (small, None, ["c8-layers2.onnx"])
    assert small.measured.weight_bytes >= 2 * 8 * 8 * 4
    assert "o/models/c8-layers2.onnx" in choice.command
    scored = tvmseg.evaluate(choice.bundle, "data.npz", split="test")
    assert (scored.samples, scored.average_precision) == (4, small.measured.average_precision)


def test_a_failure_midway_names_its_candidate_and_leaves_nothing(monkeypatch):
    def fail(*_):
        raise TvmsegError("the board is silent")

    before = listing()
    monkeypatch.setattr(Rig, "measure", fail)
    with pytest.raises(TvmsegError, match="wrong-f32: the board is silent"):
        tvmseg.choose("data.npz", models="wrong.onnx")
    assert listing() == before


def test_models_with_one_name_are_numbered():
    Path("other").mkdir()
    Path("the right.onnx").rename("other/wrong.onnx")
    field = lineup.own(["data.npz"], ["wrong.onnx", "other/wrong.onnx", "./wrong.onnx"])
    assert [each.name for each in field.entrants] == ["wrong-1", "wrong-2"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--latency 200", "has no unit"),
        ("--target hexagon --latency 200us", "--device, or budget packets with --steps"),
        ("--device qemu --latency 200us", "budget instructions with --steps"),
        ("--steps 80k", "only an emulator counts"),
        ("--target hexagon --precision int8,f16", "no vectors of floats"),
        ("--target hexagon --device local", "hexagon"),
        ("--precision f32,f8", "no precision 'f8'"),
        ("--c 64,5000", "from 1 to 4096"),
        ("--layers 2,4", "choose 2 or 3"),
        ("--tie nan", "from 0 to 1"),
        ("--out data.npz", "not a folder"),
        ("--train", "no data to train on"),
        ("data.npz --train --c 8,512", "have 384 frequencies"),
        ("data.npz", "shape"),
        ("--models wrong.onnx", "give labelled data"),
        ("data.npz --models wrong.onnx --c 8", "leave out --c"),
        ("data.npz --models wrong.onnx missing.onnx", "cannot read missing.onnx"),
        ("data.npz --models wrong.onnx wide.onnx", "inputs differ"),
        ("data.npz --models wrong.onnx scores.onnx", "scores.onnx does not end in a threshold"),
        ("bare.npy --models wrong.onnx", "has no truth"),
    ],
)
def test_what_can_be_refused_is_before_the_first_trial(arguments, words, command):
    graph = Graph((1, *SHAPE))
    onnx.save(graph.model(graph.Relu(graph.input), [1, *SHAPE]), "scores.onnx")
    onnx.save(segmenter((16, 32), c=8).model, "wide.onnx")
    np.save("bare.npy", np.zeros(SHAPE))
    before = listing()
    status, text, complaint = command(f"tvmseg choose {arguments}")
    assert (status, text, "[1/" in complaint, listing()) == (1, "", False, before)
    assert complaint.splitlines()[-1].startswith("error: ")
    assert words in complaint.splitlines()[-1]
