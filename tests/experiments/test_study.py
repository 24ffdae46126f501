import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import fft, ndimage
from sklearn.metrics import average_precision_score

import tvmseg
from tvmseg import TvmsegError
from tvmseg.data import read_samples
from tvmseg.data.split import split_by_sequence
from tvmseg.experiments import report
from tvmseg.model.trainer import Trainer

OPTIONS = {"c": [8, 30], "layers": [2], "epochs": 10}


def save_blobs(path, shape, count=120):
    """Smoother down the first axis, so that a square is not the best mask."""
    noise = np.random.default_rng(0).normal(size=(count, *shape))
    inputs = ndimage.gaussian_filter(noise, (0, 5, *[1] * (len(shape) - 1))).astype("f4") + 1
    np.savez(path, inputs=inputs, truths=inputs > 1.05, sequences=np.arange(count))
    return inputs


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    inputs = save_blobs(data := folder / "<b>[a]_*.npz", (20, 24))
    found = tvmseg.study(data, out=folder / "out", **OPTIONS)
    return found, data, inputs, split_by_sequence(read_samples(data), 0)


def test_table_one_is_the_error_of_real_reconstructions(studied):
    found, _, inputs, split = studied
    spectra = fft.dctn(np.float64(inputs), axes=(1, 2), norm="ortho")
    sizes = np.abs(spectra[split.training])
    mean = (sizes / sizes.sum(axis=(1, 2), keepdims=True)).mean(axis=0)
    assert [row.c for row in found.masks] == [64, 256]
    for row in found.masks:
        square = np.indices(mean.shape).max(axis=0) < row.c**0.5
        for mask, error in (
            (square, row.square),
            (mean >= np.sort(mean, None)[-row.c], row.tailored),
        ):
            rebuilt = fft.idctn(spectra[split.test] * mask, axes=(1, 2), norm="ortho")
            assert error == pytest.approx(np.mean((rebuilt - inputs[split.test]) ** 2), rel=0.01)
        assert row.tailored < row.square


def test_table_two_scores_the_saved_models_and_the_baseline_on_the_test_split(studied):
    found, data, inputs, split = studied
    with (found.report.parent / "table2.csv").open() as file:
        *models, baseline = csv.DictReader(file)
    for row, c in zip(models, OPTIONS["c"], strict=True):
        scored = tvmseg.evaluate(
            found.report.parent / f"models/{row['model']}.onnx", data, split="test"
        )
        assert float(row["average_precision"]) == pytest.approx(scored.average_precision, abs=1e-3)
        assert int(row["weights"]) == 2 * c * (c + 1) and float(row["time_us"]) > 0
    truths = inputs > 1.05
    shares = np.broadcast_to(truths[split.training].mean(axis=0), truths[split.test].shape)
    expected = average_precision_score(truths[split.test].ravel(), shares.ravel())
    assert float(baseline["average_precision"]) == pytest.approx(expected, abs=1e-4)
    assert f"{expected:.3f}" in found.report.read_text()


def test_a_path_stays_text_and_nothing_else_is_left(studied):
    found = studied[0]
    assert "&#60;b&#62;&#91;a&#93;&#95;&#42;.npz" in found.report.read_text()
    names = ["figure2.png", "figure3.png", "models", "report.md", "table1.csv", "table2.csv"]
    assert sorted(path.name for path in found.report.parent.iterdir()) == names
    assert np.asarray(Image.open(found.report.with_name("figure3.png"))).std() > 20


def test_a_stopped_study_keeps_its_finished_models(studied, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    found, data, *_ = studied
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(report, "write_report", interrupt)
        tvmseg.study(data, out=tmp_path, **OPTIONS)
    monkeypatch.setattr(Trainer, "train", None)
    resumed = tvmseg.study(data, out=tmp_path, **OPTIONS)
    assert [replace(row, time_us=0) for row in resumed.models] == [
        replace(row, time_us=0) for row in found.models
    ]


@pytest.mark.parametrize("shape", [(40,), (9, 6, 5)])
def test_the_command_takes_any_rank(shape, command, tmp_path):
    save_blobs(tmp_path / "a.npz", shape, 30)
    status, out, _ = command("study", "a.npz", "--c", 6, "--layers", 3, "--epochs", 2, "--json")
    assert (status, json.loads(out)["shape"]) == (0, list(shape))
    assert (tmp_path / "study/figure2.png").is_file()


def test_a_users_own_report_is_not_replaced(studied, tmp_path):
    (tmp_path / "report.md").write_text("mine")
    with pytest.raises(TvmsegError, match="no part of a study"):
        tvmseg.study(studied[1], out=tmp_path, **OPTIONS)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
