"""The labelled samples that every candidate is scored on."""

from tvmseg.data import Sample, Samples
from tvmseg.encodings import InputEncoding
from tvmseg.progress import track
from tvmseg.reports.evaluation import check_labels, no_positives
from tvmseg.reports.layout import encoded_samples
from tvmseg.reports.score_counts import labelled_cells

HELD_BYTES = 512 << 20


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
        size += sample.nbytes
        if size <= HELD_BYTES:
            held.append(sample)
    if not has_positives:
        raise no_positives(samples)
    return Samples.of(held) if size <= HELD_BYTES else samples
