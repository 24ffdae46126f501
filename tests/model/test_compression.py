from dataclasses import replace

import numpy as np
import pytest
from scipy import fft

from tvmseg.data import Samples
from tvmseg.data.split import split_by_sequence
from tvmseg.model import compression


def spectra(tensors):
    return np.array([fft.dctn(np.float64(tensor), norm="ortho").ravel() for tensor in tensors])


def papers_mask(tensors, c):
    magnitudes = np.abs(spectra(tensors))
    mean = (magnitudes / magnitudes.sum(axis=1, keepdims=True)).mean(axis=0)
    return np.flatnonzero(mean >= np.sort(mean)[-c])


@pytest.mark.parametrize("misleading_start", [False, True])
def test_the_mask_is_the_papers_on_the_training_split(
    discs, monkeypatch, misleading_start, tmp_path
):
    samples = discs(100)
    split = split_by_sequence(Samples.of(samples), 0)
    checkers = np.float32(np.indices((16, 20)).sum(axis=0) % 2 - 0.5)
    # Either would sway the mask: a loud sample unless normalised, held-out ones unless left out.
    samples[7] = replace(samples[7], tensor=samples[7].tensor * 1e6)
    for row in np.flatnonzero(~split.training):
        samples[row] = replace(samples[row], tensor=checkers)
    if misleading_start:
        samples[0] = replace(samples[0], tensor=checkers + 1e-3)
        monkeypatch.setattr(compression, "PREVIEW_CELLS", 0)
    reads = []
    source = Samples(Samples.of(samples).sequences, lambda: reads.append(1) or iter(samples))

    data = compression.compress(source, split, 30, tmp_path)

    tensors = np.array([sample.tensor for sample in samples])
    kept = papers_mask(tensors[split.training], 30)
    np.testing.assert_array_equal(data.frequencies, kept)
    np.testing.assert_allclose(data.inputs, spectra(tensors)[:, kept], rtol=1e-3, atol=1e-5)
    truths, _ = data.cells(np.arange(100), 0)
    np.testing.assert_array_equal(truths, [sample.truth.ravel() for sample in samples])
    assert len(reads) == 1 + misleading_start


def test_inputs_of_mean_zero_keep_the_constant_term_that_their_truths_need(discs, compressed):
    data, _ = compressed(replace(s, tensor=s.tensor - s.tensor.mean()) for s in discs(20))
    assert data.frequencies[0] == 0
