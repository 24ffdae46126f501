"""Training on data as it is shipped, through to masks in its own geometry."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tvmseg
from tvmseg import TvmsegError
from tvmseg.data import read_samples
from tvmseg.data.wishes import Wishes
from tvmseg.reports.inputs import in_batches

SHARED = Path(__file__).parents[3] / "shared"


@pytest.fixture
def pairs(discs, tmp_path):
    """Each picture has a size and a range of its own."""
    rng = np.random.default_rng(0)
    for folder in ("images", "masks"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    for number, sample in enumerate(discs(150)):
        size = tuple(rng.integers(18, 30, 2).tolist())
        values, truth = (
            np.asarray(Image.fromarray(np.float32(each)).resize(size, Image.Resampling.BILINEAR))
            for each in (sample.tensor, sample.truth)
        )
        pixels = np.uint8(80 * values + 80) if number % 2 else np.uint16(9000 * values + 20000)
        Image.fromarray(pixels).save(tmp_path / f"data/images/{number}.png")
        Image.fromarray(truth > 0.5).save(tmp_path / f"data/masks/{number}.png")
    return tmp_path / "data"


def test_a_model_remembers_its_preprocessing_and_its_splits(pairs, command):
    status, out, _ = command("train", pairs, "--c", 40, "--seed", 3, "--epochs", 40, "--json")
    trained = json.loads(out)
    assert (status, trained["shape"], trained["test_samples"]) == (0, [24, 24], 15)
    bundle = tvmseg.compile("model.onnx")
    tested = json.loads(command("evaluate", bundle.folder, pairs, "--split", "test", "--json")[1])
    assert tested["samples"] == 15 and tested["average_precision"] > 0.9
    assert tested["average_precision"] == pytest.approx(trained["test_average_precision"], abs=0.02)

    image = np.asarray(Image.open(pairs / "images/7.png"))
    (written,) = tvmseg.run(bundle, pairs / "images/7.png", out="masks").masks
    model = tvmseg.load(bundle)
    own = model.resize(model(model.prepare(image)), image.shape) > 0.5
    np.testing.assert_array_equal(np.asarray(Image.open(written)) > 0, own)
    assert (own == np.asarray(Image.open(pairs / "masks/7.png"))).mean() > 0.9

    assert tvmseg.evaluate(bundle, pairs / "images", split="test").iou == tested["iou"]
    for folder in ("images", "masks"):
        (pairs / folder / "0.png").rename(pairs / folder / "z.png")
    with pytest.raises(TvmsegError, match="not what the model was trained from"):
        tvmseg.evaluate(bundle, pairs, split="test")


def test_a_model_of_raw_pixels_is_not_compiled_for_bytes_that_stand_for_less(pairs, tmp_path):
    tvmseg.train(pairs, c=8, epochs=1, normalise=False, out=tmp_path / "raw.onnx")
    with pytest.raises(TvmsegError, match="bytes stand for 0 to 1"):
        tvmseg.compile(tmp_path / "raw.onnx", input="uint8", out=tmp_path / "bundle")


def test_a_thin_label_survives_shrinking_and_a_large_image_counts_in_a_batch(tmp_path):
    image = np.random.default_rng(0).random((1500, 1500), "f4")
    np.savez(tmp_path / "a.npz", input=image, truth=np.indices(image.shape)[0] == 700)
    (sample,) = read_samples(tmp_path, Wishes((30, 30)))
    assert sample.truth.all(axis=1).tolist() == [row in (13, 14) for row in range(30)]
    assert [len(batch) for batch, _ in in_batches([sample] * 4)] == [2, 2]


def test_too_few_samples_and_no_positives_are_named_with_their_path(pairs, tmp_path):
    for mask in (pairs / "masks").iterdir():
        Image.new("L", Image.open(mask).size).save(mask)
    with pytest.raises(TvmsegError, match=f"of {pairs} has no labelled positive"):
        tvmseg.train(pairs, c=8, out=tmp_path / "new/model.onnx")
    with pytest.raises(TvmsegError, match=f"too few samples in {pairs}/images/7.png"):
        tvmseg.train(pairs / "images/7.png", c=8, out=tmp_path / "new/model.onnx")
    assert list(tmp_path.iterdir()) == [pairs]


@pytest.mark.skipif(not SHARED.is_dir(), reason="the real volumes in ../shared are absent")
def test_a_model_of_real_volumes_compiles_verifies_and_scores(tmp_path):
    data = SHARED / "data/msd_hippocampus"
    tvmseg.train(data, c=256, out=tmp_path / "model.onnx")
    bundle = tvmseg.compile(tmp_path / "model.onnx", out=tmp_path / "bundle")
    assert tvmseg.verify(bundle).passed
    assert tvmseg.evaluate(bundle, data, split="test").average_precision >= 0.88
