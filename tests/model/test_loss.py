from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import fft

from tvmseg.data import Samples
from tvmseg.data.split import split_by_sequence
from tvmseg.model import expansion
from tvmseg.model.compression import compress
from tvmseg.model.loss import Loss


@pytest.mark.parametrize("cells_at_once", [1000, 10**6])
def test_the_gradient_is_that_of_the_error_over_labelled_cells(discs, monkeypatch, cells_at_once):
    monkeypatch.setattr(expansion, "CELLS_AT_ONCE", cells_at_once)
    rng = np.random.default_rng(0)
    labelled = rng.random((20, 16, 20)) < 0.6
    labelled[::2] = True
    samples = Samples.of(replace(s, labelled=m) for s, m in zip(discs(20), labelled, strict=True))
    data = compress(samples, split_by_sequence(samples.sequences, 0), 30, "Reading")
    predicted = torch.tensor(rng.normal(size=(20, 30)), dtype=torch.float32, requires_grad=True)

    Loss(data)(predicted, torch.arange(20)).backward()

    for row, sample in enumerate(samples):
        spectrum = np.zeros((16, 20))
        spectrum.flat[data.frequencies] = predicted[row].detach().numpy()
        error = (fft.idctn(spectrum, norm="ortho") - sample.truth) * labelled[row]
        expected = 2 * fft.dctn(error, norm="ortho").ravel()[data.frequencies] / (20 * 30)
        np.testing.assert_allclose(predicted.grad[row], expected, atol=1e-6)
