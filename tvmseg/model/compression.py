"""Streams samples into their compressed vectors and labels, with no full tensor kept."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
from scipy import fft

from tvmseg.data import Sample, Samples
from tvmseg.data.checks import binary_mask, check_shape, finite_float32
from tvmseg.data.split import Split
from tvmseg.errors import TvmsegError
from tvmseg.model.compressed import LABELLED, SHORTLISTED, SUMMARY, TRUTHS, Compressed
from tvmseg.model.lattice import Lattices
from tvmseg.model.limits import check_spectrum
from tvmseg.model.mask import MagnitudeTally
from tvmseg.progress import track

# The mask is first guessed from the samples that fit both limits, which are held whole.
PREVIEW_SAMPLES, PREVIEW_CELLS = 512, 2**25
SHORTLIST_FACTOR, SHORTLIST_EXTRA = 1.5, 64


def compress(samples: Samples, split: Split, mask: int | np.ndarray, folder: Path) -> Compressed:
    """Compress every sample with `mask`: its frequencies, or how many to choose on the training
    split. What `folder` holds of the same job is taken as it is.

    A mask is known only after the last sample, and reading twice would double the time. So one
    pass keeps a shortlist guessed from the first samples; only if the true mask is not within it
    are the samples read again. The result is the same either way.
    """
    if (folder / SUMMARY).is_file():
        return Compressed.load(folder)
    if isinstance(mask, np.ndarray):
        data = _read(samples, split, mask, folder)
    else:
        data = _read_with_a_guess(samples, split, mask, folder).keeping(mask)
        if not np.isin(data.frequencies, data.shortlist).all():
            data = _read(samples, split, data.frequencies, folder)
    data.save()
    return data


def _read(samples: Samples, split: Split, frequencies: np.ndarray, folder: Path) -> Compressed:
    with _reading(samples, len(frequencies)) as stream:
        first = next(stream)
        return _keep(chain([first], stream), split, first.tensor.shape, frequencies, folder)


def _read_with_a_guess(samples: Samples, split: Split, c: int, folder: Path) -> Compressed:
    with _reading(samples, c) as stream:
        preview = [replace(next(stream), origin=None)]
        shape = preview[0].tensor.shape
        more = islice(stream, min(PREVIEW_SAMPLES, PREVIEW_CELLS // math.prod(shape)))
        preview += (replace(sample, origin=None) for sample in more)  # Recordings may be large.
        guess = MagnitudeTally(math.prod(shape))
        for sample in preview:
            guess.add(_spectrum(sample))
        shortlist = np.sort(guess.ranking()[: int(SHORTLIST_FACTOR * c) + SHORTLIST_EXTRA])
        return _keep(chain(preview, stream), split, shape, shortlist, folder)


def _keep(
    samples: Iterable[Sample],
    split: Split,
    shape: tuple[int, ...],
    shortlist: np.ndarray,
    folder: Path,
) -> Compressed:
    count, cells, lattices = len(split.training), math.prod(shape), Lattices.of(shape)
    tally, energy = MagnitudeTally(cells), np.zeros(cells)
    label_rows, has_positives = np.zeros(count, np.int32), np.zeros(count, bool)
    with ExitStack() as files:
        inputs, truths, labelled = (
            files.enter_context((folder / name).open("wb"))
            for name in (SHORTLISTED, TRUTHS, LABELLED)
        )
        labelled.write(lattices.pack(last := np.ones(shape, bool)).data)
        last_row, lowest, highest = 0, np.inf, -np.inf
        for row, sample in enumerate(samples):
            assert sample.truth is not None
            spectrum, truth = _spectrum(sample), sample.truth
            if split.training[row]:
                tally.add(spectrum)
            elif split.test[row]:
                energy += np.square(spectrum, dtype=np.float64)
            if sample.labelled is not None and not sample.labelled.all():
                if not np.array_equal(sample.labelled, last):  # Neighbours mostly share a view.
                    labelled.write(lattices.pack(last := sample.labelled).data)
                    last_row += 1
                label_rows[row], truth = last_row, truth & sample.labelled
            lowest, highest = min(lowest, sample.tensor.min()), max(highest, sample.tensor.max())
            has_positives[row] = truth.any()
            inputs.write(spectrum[shortlist].data)
            truths.write(lattices.pack(truth).data)
    energy /= split.test.sum()
    return Compressed(
        *(folder, shape, tally.ranking(), energy, shortlist, label_rows, has_positives),
        np.array([lowest, highest]),
        shortlist,
    )


def _spectrum(sample: Sample) -> np.ndarray:
    spectrum = fft.dctn(sample.tensor, norm="ortho").ravel()
    if not np.isfinite(spectrum).all():
        raise TvmsegError(f"the DCT of {sample.place} overflows float32; scale it down")
    return spectrum


@contextmanager
def _reading(samples: Samples, c: int) -> Iterator[Iterator[Sample]]:
    """Checked samples under a progress bar, which is gone before any error is shown."""
    tracked = (sample for sample in track(samples, "Compressing the samples", len(samples)))
    with closing(tracked):
        yield _checked(tracked, c)


def _checked(samples: Iterable[Sample], c: int) -> Iterator[Sample]:
    """Samples that have truths and the first one's shape; a caller's own may be anything."""
    shape = None
    for sample in samples:
        what = sample.place
        if sample.truth is None:
            raise TvmsegError(
                f"{what} has no truth to train on; give labelled data, as docs/data.md shows"
            )
        tensor = finite_float32(sample.tensor, what)
        check_shape(tensor.shape, shape, what)
        shape = tensor.shape
        check_spectrum(shape, c)
        truth = binary_mask(sample.truth, shape, f"the truth of {what}")
        labelled = sample.labelled
        if labelled is not None:
            labelled = binary_mask(labelled, shape, f"'labelled' of {what}")
        yield replace(sample, tensor=tensor, truth=truth, labelled=labelled)
