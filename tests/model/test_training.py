import json
from dataclasses import asdict, replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from sklearn.metrics import average_precision_score, f1_score, precision_recall_curve

from tvmseg.data import Sample, Samples
from tvmseg.data.split import split_by_sequence
from tvmseg.errors import TvmsegError
from tvmseg.model import train

LEFT = np.indices((16, 20))[1] < 12


def outputs(path, samples):
    """The masks and scores that ONNX Runtime gives."""
    model = onnx.load(path)
    model.graph.output.add(name=model.graph.node[-1].input[0])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    results = [session.run(None, {"grid": sample.tensor[None]}) for sample in samples]
    return [np.concatenate(column) for column in zip(*results, strict=True)]


def test_the_report_gives_the_exported_models_figures_on_labelled_validation_cells(
    tmp_path, discs, capsys
):
    samples = [replace(sample, labelled=LEFT) for sample in discs(100)]
    report = train(samples, c=40, out=tmp_path / "model.onnx")

    split = split_by_sequence(Samples.of(samples), 0)
    held_out = [samples[row] for row in np.flatnonzero(split.validation)]
    masks, scores = (cells[:, LEFT].ravel() for cells in outputs(report.model, held_out))
    truths = np.concatenate([sample.truth[LEFT] for sample in held_out])
    precision, recall, _ = precision_recall_curve(truths, scores)
    best_f1 = np.max(2 * precision * recall / (precision + recall))
    assert f1_score(truths, masks) == pytest.approx(best_f1, abs=2e-3)
    assert report.validation_f1 == pytest.approx(best_f1, abs=2e-3)
    expected = average_precision_score(truths, scores)
    assert report.validation_average_precision == pytest.approx(expected, abs=1e-3)
    assert expected > 0.9
    tested = [samples[row] for row in np.flatnonzero(split.test)]
    truths, scores = np.array([s.truth[LEFT] for s in tested]), outputs(report.model, tested)[1]
    expected = average_precision_score(truths.ravel(), scores[:, LEFT].ravel())
    assert report.test_average_precision == pytest.approx(expected, abs=1e-3)
    assert json.loads(json.dumps(asdict(report)))["weights"] == 2 * 40 * 41
    assert capsys.readouterr().out == ""


def test_the_same_seed_gives_the_same_bytes_and_leaves_the_callers_generator_alone(tmp_path, discs):
    state = torch.get_rng_state()
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(discs(20), c=10, out=tmp_path / name, seed=seed)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert (tmp_path / "a").read_bytes() != (tmp_path / "c").read_bytes()
    assert torch.equal(state, torch.get_rng_state())


def test_truths_outside_the_labelled_cells_change_nothing(tmp_path, discs):
    for name, outside in (("a", False), ("b", True)):
        samples = [
            replace(sample, truth=np.where(LEFT, sample.truth, outside), labelled=LEFT)
            for sample in discs(20)
        ]
        train(samples, c=10, out=tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1000, 30000)])
def test_a_file_of_volumes_trains_whatever_their_units(tmp_path, discs, scale, offset):
    samples = discs(100)
    inputs = np.array([[sample.tensor] * 2 for sample in samples]) * scale + offset
    np.savez(tmp_path / "a.npz", inputs=inputs, truths=[[sample.truth] * 2 for sample in samples])
    report = train([tmp_path / "a.npz"], c=40, layers=3, out=tmp_path / "new/model.onnx")
    assert (report.shape, report.samples, report.simulated) == ((2, 16, 20), 100, False)
    assert report.validation_average_precision > 0.85


def test_the_papers_recipe_stops_when_the_validation_loss_first_rises(tmp_path, discs):
    report = train(discs(400), c=40, recipe="paper", out=tmp_path / "model.onnx")
    assert report.epochs == report.best_epoch + 1 < 1000
    assert report.test_average_precision > 0.9 and 0.2 < report.threshold < 0.8


def test_training_says_so_when_nothing_carries_over_to_validation(tmp_path, discs, capsys):
    rng = np.random.default_rng(0)
    samples = [replace(sample, truth=rng.random((16, 20)) < 0.03) for sample in discs(100)]
    train(samples, c=10, out=tmp_path / "model.onnx")
    assert "model is poor" in capsys.readouterr().err


@pytest.mark.parametrize("c", [1, 6])
def test_c_runs_from_one_to_the_whole_spectrum(tmp_path, c):
    tensors = np.random.default_rng(0).normal(size=(20, 6)).astype(np.float32)
    samples = [Sample("a", "a", tensor, tensor > 0) for tensor in tensors]
    assert train(samples, c=c, out=tmp_path / "model.onnx").c == c


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"c": 0}, "from 1 to 4096"),
        ({"c": 10**6}, "from 1 to 4096"),
        ({"c": 2.5}, "whole number"),
        ({"layers": 4}, "2 or 3"),
        ({"seed": -1}, "seed"),
        ({"recipe": "best"}, "default or paper"),
        ({"epochs": 0}, "epochs is 0"),
        ({"shape": (4, 0)}, "whole numbers above 0"),
        ({"start": "missing.onnx"}, "cannot read"),
        ({"out": "."}, "is a folder"),
        ({"out": "file/model.onnx"}, "not a folder"),
        ({"out": "x" * 300}, "cannot write"),
    ],
)
def test_bad_options_are_refused_before_any_sample_is_read(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    unread = Samples(("a",) * 20, lambda: pytest.fail("the samples were read"))
    with pytest.raises(TvmsegError, match=message):
        train(unread, **{"out": "model.onnx", **options})


def test_the_model_never_replaces_a_data_file(tmp_path):
    np.savez(tmp_path / "a.npz", inputs=np.ones((20, 4)), truths=np.ones((20, 4)))
    with pytest.raises(TvmsegError, match="name of a data file"):
        train([tmp_path], c=2, out=tmp_path / "a.npz")


def changed(samples, **fields):
    return [replace(sample, **fields) for sample in samples]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s[:3], "too few samples"),
        (lambda s: [*s, "a.npz"], "paths or of Sample"),
        (lambda s: s + changed(s[:1], truth=None), "no truth"),
        (lambda s: s + changed(s[:1], tensor=np.ones((20, 16))), r"shape \(20, 16\)"),
        (lambda s: s + changed(s[:1], tensor=np.full((16, 20), np.nan)), "NaN"),
        (lambda s: s + changed(s[:1], tensor=np.full((16, 20), 3e38)), "scale it down"),
        (lambda s: changed(s, truth=np.zeros((16, 20))), "no labelled positive"),
        (lambda s: changed(s, labelled=np.zeros((16, 20))), "no labelled positive"),
        (lambda s: changed(s, tensor=np.ones(9), truth=np.ones(9)), "c from 1 to 9"),
        (lambda s: changed(s, tensor=np.ones(5000), truth=np.ones(5000)), "at most 4096"),
    ],
)
def test_bad_data_is_refused_and_an_older_model_stays(tmp_path, discs, spoil, message):
    (tmp_path / "model.onnx").write_text("older")
    with pytest.raises(TvmsegError, match=message):
        train(spoil(discs(20)), c=10, out=tmp_path / "model.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]
