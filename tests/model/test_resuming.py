"""Going on from a training that was stopped, or from a finished model."""

import json

import numpy as np
import onnx
import pytest
from graphs import segmenter

import tvmseg
from tvmseg import TvmsegError
from tvmseg.data import Samples
from tvmseg.model import checkpoint, compression, fitting, trainer
from tvmseg.model.starting import Start
from tvmseg.model.work_folder import work_folder
from tvmseg.onnx_metadata import read_metadata, unpacked


@pytest.fixture
def disc_file(discs, tmp_path):
    def save(name, count=100, skipped=0, **options):
        samples = discs(skipped + count, **options)[skipped:]
        inputs, truths = ([getattr(s, key) for s in samples] for key in ("tensor", "truth"))
        np.savez(tmp_path / name, inputs=inputs, truths=truths, sequences=np.arange(count))
        return tmp_path / name

    return save


def stop_after(last, monkeypatch, data, out, **options):
    def save(path, progress, *rest, save=checkpoint.save):
        save(path, progress, *rest)
        if progress.epoch == last:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitting, "SECONDS_BETWEEN_SAVES", -1)
        patch.setattr(checkpoint, "save", save)
        tvmseg.train(data, out=out, **options)
    assert not out.exists()


def test_a_stopped_training_goes_on_to_the_same_bytes_without_reading_again(
    disc_file, tmp_path, monkeypatch, capsys
):
    data, options = disc_file("a.npz"), {"c": 20, "epochs": 8, "mirror": True}
    tvmseg.train(data, out=tmp_path / "whole.onnx", **options)
    stop_after(3, monkeypatch, data, tmp_path / "resumed.onnx", **options)
    monkeypatch.setattr(compression, "_reading", None)
    tvmseg.train(data, out=tmp_path / "resumed.onnx", **options)
    assert "after epoch 3" in capsys.readouterr().err
    assert (tmp_path / "resumed.onnx").read_bytes() == (tmp_path / "whole.onnx").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "a.npz",
        "resumed.onnx",
        "whole.onnx",
    ]


@pytest.mark.parametrize("change", [{"seed": 1}, {"c": 21}, {"epochs": 9}, {"layers": 3}, {}])
def test_other_data_or_options_start_afresh(change, disc_file, tmp_path, monkeypatch):
    data, options = disc_file("a.npz"), {"c": 20, "epochs": 8}
    stop_after(3, monkeypatch, data, tmp_path / "second.onnx", **options)
    if not change:
        disc_file("a.npz", radius=3)
    for name in ("second.onnx", "fresh.onnx"):
        tvmseg.train(data, out=tmp_path / name, **options | change)
    assert (tmp_path / "second.onnx").read_bytes() == (tmp_path / "fresh.onnx").read_bytes()


def test_two_trainings_do_not_share_an_output(disc_file, tmp_path):
    with work_folder(tmp_path / "model.onnx", "first") as folder:
        with pytest.raises(TvmsegError, match="another process"):
            tvmseg.train(disc_file("a.npz"), c=5, out=tmp_path / "model.onnx")
        assert folder.is_dir()


def test_a_store_trains_to_the_same_bytes_as_its_files(disc_file, tmp_path):
    tvmseg.prepare(disc_file("a.npz"), out=tmp_path / "store", workers=1)
    for name in ("a.npz", "store"):
        tvmseg.train(tmp_path / name, c=20, epochs=3, out=tmp_path / f"{name}.onnx")
    assert (tmp_path / "store.onnx").read_bytes() == (tmp_path / "a.npz.onnx").read_bytes()
    with pytest.raises(TvmsegError, match="lies among other data"):
        tvmseg.train(tmp_path, c=20, out=tmp_path / "both.onnx")


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_fine_tuning_keeps_the_mask_and_beats_both_the_start_and_a_fresh_model(
    recipe, disc_file, discs, tmp_path, command
):
    tvmseg.train(disc_file("a.npz", 600), c=40, epochs=20, recipe=recipe, out="start.onnx")
    few, others = (
        disc_file("b.npz", 30, radius=5.5, skipped=900),
        Samples.of(discs(900, radius=5.5)[600:]),
    )
    status, out, _ = command("train", few, "--from", "start.onnx", "--out", "tuned.onnx", "--json")
    assert (status, json.loads(out)["c"]) == (0, 40)
    tvmseg.train(few, c=40, out="fresh.onnx")
    start, tuned, fresh = (tmp_path / f"{name}.onnx" for name in ("start", "tuned", "fresh"))
    np.testing.assert_array_equal(Start.read(tuned).frequencies, Start.read(start).frequencies)
    overlaps = [tvmseg.evaluate(model, others).iou for model in (tuned, start, fresh)]
    assert overlaps[0] > max(overlaps[1] + 0.1, overlaps[2])


def test_fine_tuning_holds_out_nothing_that_the_model_has_trained_on(disc_file, tmp_path):
    def splits(model):
        return unpacked(read_metadata(onnx.load(tmp_path / model)).history.splits)

    tvmseg.train(disc_file("a.npz"), c=10, epochs=1, out=tmp_path / "first")
    for start, out, seed in (("first", "second", 1), ("second", "third", 2)):
        more = disc_file("b.npz", 105)
        tvmseg.train(more, start=tmp_path / start, seed=seed, epochs=1, out=tmp_path / out)
        assert (splits(out)[:100][splits(start)[:100] == 1] == 1).all()
        assert np.bincount(splits(out))[2:].tolist() == [10, 10]


def test_an_error_after_the_work_does_not_lose_it(disc_file, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(fitting, "SECONDS_BETWEEN_SAVES", -1)
    monkeypatch.setattr(trainer, "export_onnx", full_disk)
    with pytest.raises(TvmsegError, match=r"cannot write .*model\.onnx: No space"):
        tvmseg.train(disc_file("a.npz"), c=10, epochs=2, out=tmp_path / "model.onnx")
    assert len(list(tmp_path.rglob("*.checkpoint.npz"))) == 1


def test_what_cannot_be_fine_tuned_is_refused(disc_file, tmp_path):
    data, start, out = disc_file("a.npz"), tmp_path / "start.onnx", tmp_path / "out.onnx"
    tvmseg.train(data, c=10, epochs=1, out=start)
    for wrong in ({"c": 11}, {"layers": 3}, {"normalise": True}, {"shape": (8, 8)}):
        with pytest.raises(TvmsegError, match=r"leave .* out"):
            tvmseg.train(data, start=start, out=out, **wrong)
    model = onnx.load(start)
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Tanh"
    onnx.save(model, start)
    for foreign in (start, segmenter((16, 20), 10).save(tmp_path)):
        with pytest.raises(TvmsegError, match="not a model as tvmseg exports it"):
            tvmseg.train(data, start=foreign, out=out)
