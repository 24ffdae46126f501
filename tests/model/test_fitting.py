from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import fft

from tvmseg.data import Samples
from tvmseg.data.split import split_by_sequence
from tvmseg.model import Segmenter
from tvmseg.model.compression import compress
from tvmseg.model.fitting import fit, mirror_signs
from tvmseg.model.recipe import Recipe


def compressed(samples):
    samples = Samples.of(samples)
    split = split_by_sequence(samples.sequences, 0)
    return compress(samples, split, 30, "Reading"), split


def test_overfitting_stops_early_and_leaves_the_best_epoch_with_its_scaling_folded_in(discs):
    rng = np.random.default_rng(0)
    noise = [replace(s, tensor=rng.normal(50, 9, (16, 20))) for s in discs(100)]
    data, split = compressed(noise)
    torch.manual_seed(0)
    dense = Segmenter(data.shape, data.frequencies).dense

    fitted = fit(dense, data, split, Recipe(max_epochs=200, patience=5))

    assert fitted.epochs == fitted.best_epoch + 5 < 200
    predicted = dense(torch.tensor(data.inputs[split.validation])).detach().numpy()
    loss = np.mean((predicted - data.targets[split.validation]) ** 2)
    assert loss == pytest.approx(fitted.validation_loss, rel=1e-4)


def test_the_mirror_signs_mirror_a_tensor(discs):
    samples = discs(10)
    data, _ = compressed(samples)
    for signs, axes in zip(mirror_signs(data), [(), 1, 0, (0, 1)], strict=True):
        spectrum = fft.dctn(np.flip(samples[0].tensor, axes), norm="ortho").ravel()
        np.testing.assert_allclose(
            data.inputs[0] * signs.numpy(), spectrum[data.frequencies], atol=1e-5
        )
