from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import fft, special

from tvmseg.model import lattice
from tvmseg.model.loss import CrossEntropy, SquaredError

GAIN = 2 * special.logit(0.94)


def divergence(scores, truth):
    wanted = np.where(truth, 0.94, 0.06)
    yes, no = (special.expit(sign * GAIN * (scores - 0.5)) for sign in (1, -1))
    return special.rel_entr(wanted, yes) + special.rel_entr(1 - wanted, no)


def squared_error(scores, truth):
    return (scores - truth) ** 2


ERRORS = {CrossEntropy: divergence, SquaredError: squared_error}


@pytest.mark.parametrize("kind", [CrossEntropy, SquaredError])
@pytest.mark.parametrize("shape", [(16, 20), (5, 9, 7), (311,)])
@pytest.mark.parametrize("labelled_share", [0.6, 1])
def test_over_all_lattices_it_is_the_mean_over_the_labelled_cells(
    kind, shape, labelled_share, discs, compressed, monkeypatch
):
    monkeypatch.setattr(lattice, "MOST_CELLS", 50)
    rng, axes = np.random.default_rng(0), range(1, len(shape) + 1)
    truths, labelled = (rng.random((20, *shape)) < share for share in (0.3, labelled_share))
    labelled[::3] = True
    data, _ = compressed(
        replace(sample, tensor=rng.random(shape), truth=truth, labelled=counted)
        for sample, truth, counted in zip(discs(20), truths, labelled, strict=True)
    )
    loss = CrossEntropy(data, 0.06) if kind is CrossEntropy else SquaredError(data)
    rows, every = np.arange(20), range(len(data.lattices))
    assert len(every) >= 8

    def measured(predicted):
        spectra = np.zeros((20, np.prod(shape)))
        spectra[:, data.frequencies] = predicted
        scores = fft.idctn(spectra.reshape(20, *shape), axes=axes, norm="ortho")
        rise = ERRORS[kind](scores + 1e-5, truths) - ERRORS[kind](scores - 1e-5, truths)
        slopes = fft.dctn(rise / 2e-5 * labelled, axes=axes, norm="ortho")
        gradient = sum(loss.gradient(predicted, rows, n) for n in every) / len(every)
        expected = slopes.reshape(20, -1)[:, data.frequencies] / truths.size
        np.testing.assert_allclose(gradient, expected, atol=1e-7)
        value = np.mean([loss.value(predicted, rows, n) for n in every])
        return value - np.mean(ERRORS[kind](scores, truths) * labelled)

    # The paper's loss leaves out what no prediction can change.
    first, second = (
        measured(torch.tensor(rng.normal(0, size, (20, 30))).float()) for size in (1, 3)
    )
    assert first == pytest.approx(second, abs=1e-5)
    assert first == pytest.approx(0, abs=1e-5) or (kind, labelled_share) == (SquaredError, 1)
