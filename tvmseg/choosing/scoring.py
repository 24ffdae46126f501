"""The labelled samples that every candidate is scored on."""

from itertools import compress

import numpy as np

from tvmseg.data import Sample, Samples
from tvmseg.encodings import InputEncoding
from tvmseg.errors import TvmsegError
from tvmseg.model.split import split_by_sequence
from tvmseg.progress import note, track
from tvmseg.reports.evaluation import NO_POSITIVES, check_labels
from tvmseg.reports.layout import encoded_samples
from tvmseg.reports.score_counts import labelled_cells

HELD_BYTES = 512 << 20


def split_off_test(samples: Samples) -> tuple[Samples, Samples]:
    """What `train` may see, for fitting and validation, and the test split."""
    split = split_by_sequence(samples.sequences, seed=0)
    if len(set(samples.sequences)) == 1:
        note("The data is one sequence, so its last tenth tests; scores may be optimistic.")
    return _subset(samples, split.training), _subset(samples, split.validation)


def checked(samples: Samples, encoding: InputEncoding) -> Samples:
    """Refuse now what `evaluate` would refuse after the first training.

    Samples that fit in memory stay there, since making a grid takes longer than segmenting it.
    """
    held: list[Sample] = []
    size, has_positives = 0, False
    for sample in track(samples, "Reading the labelled samples"):
        check_labels(sample, sample.tensor.shape)
        (encoded,) = encoded_samples(Samples.of([sample]), encoding)
        has_positives |= bool(labelled_cells(sample, encoded.tensor)[0].any())
        size += sample.tensor.nbytes
        if size <= HELD_BYTES:
            held.append(sample)
    if not has_positives:
        raise TvmsegError(NO_POSITIVES)
    return Samples.of(held) if size <= HELD_BYTES else samples


def _subset(samples: Samples, flags: np.ndarray) -> Samples:
    return Samples(tuple(compress(samples.sequences, flags)), lambda: compress(samples, flags))
