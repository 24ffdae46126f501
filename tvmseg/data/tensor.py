"""A tensor as it was stored, and the sample that it makes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tvmseg.data.checks import MAX_STORED_CELLS, check_shape
from tvmseg.data.recording import Frame, Recording
from tvmseg.data.samples import Sample
from tvmseg.errors import TvmsegError
from tvmseg.preparation.host import preparer
from tvmseg.preprocessing import Preprocessing


@dataclass(frozen=True, eq=False)
class Tensor(Recording):
    """The fields are those of a `Sample`, in the file's own shape and units."""

    values: np.ndarray
    truth: np.ndarray | None = None
    labelled: np.ndarray | None = None
    stored_as: str = "float32"

    @staticmethod
    def count(frame: Frame, preprocessing: Preprocessing) -> int:
        if preprocessing.resize:
            check_shape(frame.shape, None, "a sample", MAX_STORED_CELLS)
        else:
            check_shape(frame.shape, preprocessing.shape, "a sample")
        if len(frame.shape) != len(preprocessing.shape):
            raise TvmsegError(
                f"a sample has shape {frame.shape}; "
                f"give tensors of {len(preprocessing.shape)} axes, as in {preprocessing.shape}"
            )
        return 1

    def samples(self, frame: Frame, preprocessing: Preprocessing) -> Iterator[Sample]:
        values, truth, labelled, stored_as = self.values, self.truth, self.labelled, self.stored_as
        if preprocessing.resize or preprocessing.normalise:
            values = preparer(preprocessing).prepare(values)
        if preprocessing.normalise or self.is_reshaped(preprocessing):
            stored_as = "float32"
        if self.is_reshaped(preprocessing):
            truth, labelled = (_resized(mask, preprocessing) for mask in (truth, labelled))
        yield Sample(frame.name, frame.sequence, values, truth, labelled, stored_as)

    def restore(self, results: Sequence[np.ndarray], preprocessing: Preprocessing) -> np.ndarray:
        return preparer(preprocessing).resize(results[0], self.values.shape)

    def is_reshaped(self, preprocessing: Preprocessing) -> bool:
        return self.values.shape != preprocessing.shape


class Prepared(Tensor):
    """One that has been through the preprocessing already."""

    def samples(self, frame: Frame, preprocessing: Preprocessing) -> Iterator[Sample]:
        return super().samples(frame, Preprocessing(preprocessing.shape))


def _resized(mask: np.ndarray | None, preprocessing: Preprocessing) -> np.ndarray | None:
    if mask is None:
        return None
    shares = preparer(preprocessing).resize(mask, preprocessing.shape)
    # Where shrinking leaves no cell half covered, as with a crack, the best covered ones stay.
    return shares > (0.5 if (most := shares.max()) > 0.5 else most / 2)
