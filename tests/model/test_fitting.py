from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import fft, special
from sklearn.metrics import average_precision_score

from tvmseg.model import Segmenter
from tvmseg.model.fitting import fit, mirror_signs
from tvmseg.model.recipe import TrainingOptions
from tvmseg.model.scoring import tally_mean_mask


def test_overfitting_stops_early_and_leaves_the_best_epoch_with_its_scaling_folded_in(
    discs, compressed, tmp_path
):
    rng = np.random.default_rng(0)
    noise = [replace(s, tensor=np.float32(rng.normal(50, 9, (16, 20)))) for s in discs(100)]
    data, split = compressed(noise)
    torch.manual_seed(0)
    segmenter = Segmenter(data.shape, data.frequencies)
    recipe = replace(TrainingOptions(epochs=200).recipe_for(30, 2, 80, is_grid=False), patience=5)

    fitted = fit(segmenter.dense, data, split, recipe, 0, tmp_path / "saved.npz")

    assert fitted.epochs == fitted.best_epoch + 5 < 200
    held_out = [noise[row] for row in np.flatnonzero(split.validation)]
    scores = segmenter.scores(torch.tensor(np.array([s.tensor for s in held_out]))).detach()
    wanted = np.where([sample.truth for sample in held_out], 0.995, 0.005)
    found = special.expit(2 * special.logit(0.995) * (scores.double().numpy() - 0.5))
    loss = np.mean(special.rel_entr(wanted, found) + special.rel_entr(1 - wanted, 1 - found))
    assert loss == pytest.approx(fitted.validation_loss, rel=1e-4)


def test_the_mirror_signs_mirror_a_tensor(discs, compressed):
    samples = discs(10)
    data, _ = compressed(samples)
    for signs, axes in zip(mirror_signs(data), [(), 1, 0, (0, 1)], strict=True):
        spectrum = fft.dctn(np.flip(samples[0].tensor, axes), norm="ortho").ravel()
        np.testing.assert_allclose(
            data.inputs[0] * signs.numpy(), spectrum[data.frequencies], atol=1e-5
        )


def test_the_baseline_is_each_cells_share_of_positives_where_it_was_labelled(discs, compressed):
    labelled = np.random.default_rng(0).random((100, 16, 20)) < 0.7
    samples = [replace(s, labelled=m) for s, m in zip(discs(100), labelled, strict=True)]
    data, split = compressed(samples)
    truths = np.array([sample.truth for sample in samples])
    shares = truths[split.training].mean(axis=0, where=labelled[split.training])
    counted = labelled[split.test]
    scores = np.broadcast_to(shares, counted.shape)[counted]
    expected = average_precision_score(truths[split.test][counted], scores)
    found = tally_mean_mask(data, split.training, split.test).average_precision()
    assert found == pytest.approx(expected, abs=1e-4)
