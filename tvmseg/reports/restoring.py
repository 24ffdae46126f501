"""From the results of a recording's samples back to the recording's own geometry."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from tvmseg.data import Sample
from tvmseg.errors import TvmsegError
from tvmseg.runtime.model import Outputs


@dataclass(frozen=True)
class Segmented:
    """One recording's samples, which for a map are its tiles, and the results of each."""

    samples: Sequence[Sample]
    results: Sequence[Outputs]

    @property
    def is_reshaped(self) -> bool:
        origin = self.samples[0].origin
        return origin is not None and origin.recording.is_reshaped(origin.preprocessing)

    def restored(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """`values` has an array for each sample."""
        first = self.samples[0]
        if first.origin is None or not self.is_reshaped:
            return values[0]
        if values[0].shape != first.tensor.shape:
            raise TvmsegError(
                f"the model's output has shape {values[0].shape}, which is not its input's, so it "
                f"cannot be laid over {first.place}; give NumPy arrays of the input's shape"
            )
        floats = [each.astype(np.float32, copy=False) for each in values]
        return first.origin.recording.restore(floats, first.origin.preprocessing)

    def result(self, number: int) -> np.ndarray:
        return self.restored([outputs[number] for outputs in self.results])

    def mask(self, main: int) -> np.ndarray:
        mask = self.result(main)
        return mask > 0.5 if self.is_reshaped and self.results[0][main].dtype == bool else mask


def by_recording(segmented: Iterable[tuple[Sample, Outputs]]) -> Iterator[Segmented]:
    for _, pairs in groupby(segmented, lambda pair: pair[0].origin or pair[0]):
        yield Segmented(*zip(*pairs, strict=True))
