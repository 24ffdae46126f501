"""The samples that `train` and `study` are given, in whatever form."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

import numpy as np

from tvmseg.data import Sample, Samples, read_samples, simulated_samples
from tvmseg.data.dataset import Dataset, check_suit
from tvmseg.data.simulator import DEFAULT_SCENES
from tvmseg.data.split import Split
from tvmseg.data.wishes import Wishes
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import CELL_SIZE, GRID_SHAPE, Preprocessing
from tvmseg.progress import note

Data: TypeAlias = Iterable[str | Path] | Iterable[Sample] | str | Path


def samples_in(data: Data, wanted: Wishes | Preprocessing, seed: int) -> Samples:
    """With no data, they are simulated."""
    if isinstance(data, Samples):
        return _as_they_are(data, wanted)
    items = [data] if isinstance(data, str | Path) else list(data)
    paths = [item for item in items if isinstance(item, str | Path)]
    samples = [item for item in items if isinstance(item, Sample)]
    if len(items) not in (len(paths), len(samples)):
        raise TvmsegError("the data is not a list of paths or of Sample objects; give one of those")
    if paths:
        return read_samples(paths, wanted)
    if samples:
        return _as_they_are(Samples.of(samples), wanted)
    if isinstance(wanted, Wishes):
        cell_size = CELL_SIZE if wanted.cell_size is None else wanted.cell_size
        wanted = Preprocessing(wanted.shape or GRID_SHAPE, cell_size, False, bool(wanted.normalise))
    note("No data was given, so the samples are simulated LiDAR scenes.")
    return simulated_samples(DEFAULT_SCENES, seed, training=True, grid=wanted)


def _as_they_are(samples: Samples, wanted: Wishes | Preprocessing) -> Samples:
    if isinstance(wanted, Preprocessing):
        return check_suit(samples, wanted)
    if wanted != Wishes():
        raise TvmsegError("samples are taken as they are; give paths, or ask for no preprocessing")
    return samples


def is_simulated(samples: Samples) -> bool:
    return isinstance(samples, Dataset) and all(each.part.is_simulated for each in samples.entries)


def note_gaps(split: Split) -> None:
    if split.cuts_a_sequence:
        note(
            "The data has fewer than three sequences, so its last stretches are held out, and "
            f"{np.sum(split.codes == 0):,} samples are unused; scores may be optimistic."
        )
