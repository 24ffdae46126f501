"""From samples to the compressed vectors that training needs, with no full tensor kept."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from scipy import fft

from tvmseg.data import Sample, Samples
from tvmseg.data.checks import binary_mask, check_shape, finite_float32
from tvmseg.data.split import Split
from tvmseg.errors import TvmsegError
from tvmseg.model.limits import check_spectrum
from tvmseg.model.mask import MagnitudeTally
from tvmseg.progress import track

# The mask is first guessed from the samples that fit both limits, which are held whole.
PREVIEW_SAMPLES, PREVIEW_CELLS = 512, 2**25
SHORTLIST_FACTOR, SHORTLIST_EXTRA = 1.5, 64


@dataclass(frozen=True, eq=False)
class Compressed:
    shape: tuple[int, ...]
    frequencies: np.ndarray
    inputs: np.ndarray
    """float32 [samples, c]."""
    targets: np.ndarray
    """float32 [samples, c]: the truths, with unlabelled cells as zeros."""
    truth_bits: dict[int, np.ndarray]
    """Packed truths of the samples that validate or are partly labelled."""
    labelled_bits: dict[int, np.ndarray]
    """Packed labelled cells of the samples that are partly labelled."""

    def cells(self, rows: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        """The truths and labelled cells of samples that have `truth_bits`: bool [N, *shape]."""
        pairs = [(self.truth_bits[row], self.labelled_bits.get(row)) for row in rows]
        everything = np.full_like(pairs[0][0], 255)
        bits = np.array([(truth, everything if some is None else some) for truth, some in pairs])
        flags = np.unpackbits(bits, axis=2, count=math.prod(self.shape)).view(bool)
        return flags[:, 0].reshape(-1, *self.shape), flags[:, 1].reshape(-1, *self.shape)


def compress(samples: Samples, split: Split, c: int, description: str) -> Compressed:
    """Choose the mask on the training split, and compress every sample with it.

    The mask is known only after the last sample, and reading twice would double the time. So
    one pass keeps a shortlist guessed from the first samples; only if the true mask is not
    within it are the samples read again. The result is the same either way.
    """
    with _reading(samples, c, description) as stream:
        preview = [next(stream)]
        shape = preview[0].tensor.shape
        preview += islice(stream, min(PREVIEW_SAMPLES, PREVIEW_CELLS // math.prod(shape)))
        guess = MagnitudeTally(math.prod(shape))
        for sample in preview:
            guess.add(_spectrum(sample.tensor, sample.name))
        shortlist = guess.strongest(int(SHORTLIST_FACTOR * c) + SHORTLIST_EXTRA)
        data, tally = _keep(chain(preview, stream), split, shape, shortlist)
    frequencies = tally.strongest(c)
    if not np.isin(frequencies, shortlist).all():
        del data
        with _reading(samples, c, f"{description} again") as stream:
            return _keep(stream, split, shape, frequencies)[0]
    columns = np.searchsorted(shortlist, frequencies)
    inputs, targets = data.inputs.take(columns, axis=1), data.targets.take(columns, axis=1)
    return Compressed(shape, frequencies, inputs, targets, data.truth_bits, data.labelled_bits)


def _keep(
    samples: Iterable[Sample], split: Split, shape: tuple[int, ...], frequencies: np.ndarray
) -> tuple[Compressed, MagnitudeTally]:
    inputs, targets = np.empty((2, len(split.training), len(frequencies)), dtype=np.float32)
    data = Compressed(shape, frequencies, inputs, targets, {}, {})
    tally = MagnitudeTally(math.prod(shape))
    for row, sample in enumerate(samples):
        assert sample.truth is not None
        spectrum, truth = _spectrum(sample.tensor, sample.name), sample.truth
        if split.training[row]:
            tally.add(spectrum)
        if sample.labelled is not None and not sample.labelled.all():
            truth = truth & sample.labelled
            data.labelled_bits[row] = np.packbits(sample.labelled)
        if split.validation[row] or row in data.labelled_bits:
            data.truth_bits[row] = np.packbits(truth)
        inputs[row] = spectrum[frequencies]
        targets[row] = _spectrum(truth, sample.name)[frequencies]
    return data, tally


def _spectrum(tensor: np.ndarray, name: str) -> np.ndarray:
    spectrum = fft.dctn(tensor.astype(np.float32, copy=False), norm="ortho").ravel()
    if not np.isfinite(spectrum).all():
        raise TvmsegError(f"the DCT of sample {name} overflows float32; scale it down")
    return spectrum


@contextmanager
def _reading(samples: Samples, c: int, description: str) -> Iterator[Iterator[Sample]]:
    """Checked samples under a progress bar, which is gone before any error is shown."""
    tracked = (sample for sample in track(samples, description, len(samples)))
    with closing(tracked):
        yield _checked(tracked, c)


def _checked(samples: Iterable[Sample], c: int) -> Iterator[Sample]:
    """Samples that have truths and the first one's shape; a caller's own may be anything."""
    shape = None
    for sample in samples:
        what = f"sample {sample.name}"
        if sample.truth is None:
            raise TvmsegError(
                f"{what} has no truth to train on; give sweeps with 'boxes', "
                "or .npz files with 'input' and 'truth' (or 'inputs' and 'truths')"
            )
        tensor = finite_float32(sample.tensor, what)
        check_shape(tensor.shape, shape, what)
        shape = tensor.shape
        check_spectrum(shape, c)
        truth = binary_mask(sample.truth, shape, f"the truth of {what}")
        labelled = sample.labelled
        if labelled is not None:
            labelled = binary_mask(labelled, shape, f"'labelled' of {what}")
        yield Sample(sample.name, sample.sequence, tensor, truth, labelled)
