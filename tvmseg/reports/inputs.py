"""The tensors that a model is checked and timed on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from scipy import ndimage

from tvmseg.data import Sample, Samples, read_samples, simulated_samples
from tvmseg.encodings import UNKNOWN, ByteGrid
from tvmseg.preparation.host import preparer
from tvmseg.preprocessing import Preprocessing

Paths = Sequence[str | Path] | str | Path

BATCH_BYTES = 16 << 20


@dataclass(frozen=True)
class Inputs:
    description: str
    samples: Samples


def typical_inputs(data: Paths, preprocessing: Preprocessing, count: int) -> Inputs:
    """The user's data; without any, `count` made-up tensors that look like a model's usual diet."""
    if not isinstance(data, Sequence) or data:
        return Inputs("your data", read_samples(data, preprocessing))
    if preprocessing.cell_size is not None:
        return Inputs("simulated LiDAR scenes", simulated_samples(count, grid=preprocessing))
    random = np.random.default_rng(0)
    fields = (_smooth_field(random, preprocessing.shape) for _ in range(count))
    if preprocessing.normalise:
        fields = (preparer(preprocessing).prepare(field) for field in fields)
    return Inputs("smooth random fields", _samples(fields))


def extreme_inputs(shape: tuple[int, ...], size: float) -> list[Inputs]:
    """In groups of like magnitude, since errors are judged against a group's largest score."""
    patterns = _patterns(shape)
    signed = [-np.ones(shape), *(2.0 * pattern - 1 for pattern in patterns)]
    near_zero = [tiny * signed[-1] for tiny in (0, 1e-6, 1e-30, 1e-42)]
    return [
        Inputs("extremes from 0 to 1", _samples([*near_zero, *patterns])),
        Inputs(f"extremes of ±{size:,.0f}", _samples(size * pattern for pattern in signed)),
    ]


def byte_extremes(shape: tuple[int, ...], grid: ByteGrid) -> Inputs:
    """Those that the encoding can hold, with all cells unknown, and each valid byte in turn."""
    every = np.arange(256, dtype=np.uint8).view(grid.dtype)
    patterns = np.zeros(shape), np.full(shape, UNKNOWN), *_patterns(shape)
    grids = *map(grid.encode, patterns), np.resize(every[grid.accepts(every)], shape)
    samples = Samples.of(Sample(str(n), "", each) for n, each in enumerate(grids))
    return Inputs("extremes from 0 to 1", samples)


def _patterns(shape: tuple[int, ...]) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    coordinates = np.indices(shape, sparse=True)
    one_cell = np.zeros(shape)
    one_cell.flat[-1] = 1
    # Square waves line up with the signs of a basis row, which is the worst case for a sum.
    waves = [
        np.broadcast_to(np.cos(np.pi * k * (position + 0.5) / length) > 0, shape)
        for position, length in zip(coordinates, shape, strict=True)
        for k in (1, 2)
    ]
    checkerboard = np.broadcast_to(sum(coordinates) % 2, shape)
    return [np.ones(shape), one_cell, checkerboard, random.random(shape), *waves]


def in_batches(
    samples: Iterable[Sample], multiple: int = 1
) -> Iterator[tuple[list[Sample], np.ndarray]]:
    """A round trip to a board for each tensor would take longer than running it.

    All but the last have a `multiple` of samples, so that a bundle's calls are full.
    """
    remaining = iter(samples)
    for first in remaining:
        size = min(64, 1 + BATCH_BYTES // first.nbytes)
        batch = [first, *islice(remaining, max(1, size // multiple) * multiple - 1)]
        yield batch, np.stack([sample.tensor for sample in batch])


def _smooth_field(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    widths = [max(1, length // 16) for length in shape]
    field = ndimage.uniform_filter(
        ndimage.uniform_filter(random.standard_normal(shape), widths), widths
    )
    return np.clip(0.5 + field / (4 * np.sqrt(np.mean(field**2))), 0, 1)


def _samples(tensors: Iterable[np.ndarray]) -> Samples:
    return Samples.of(Sample(str(n), "", t.astype(np.float32)) for n, t in enumerate(tensors))
