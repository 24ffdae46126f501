"""What a model remembers of its training data, so that it is never scored on that."""

import zlib

import numpy as np

from tvmseg.model.compressed import Compressed

MOST_MARKS = 8192
"""Of a larger set the least are kept, which finds a sequence by any one of its frames."""
DROPPED_BITS = 12
"""Another processor rounds the coefficients differently."""


def marks_of(data: Compressed) -> np.ndarray:
    """A hash of each sample. Under one mask, it is the same wherever the sample is stored."""
    rows = (row.view(np.uint32) >> DROPPED_BITS for row in data.inputs)
    return np.fromiter((zlib.crc32(row.data) for row in rows), np.uint32, len(data.inputs))


def remembered(marks: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    return np.union1d(marks, earlier)[:MOST_MARKS]
