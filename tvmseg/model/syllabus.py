"""The samples that `train` and `study` are given, in whatever form."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from tvmseg.data import Sample, Samples, read_samples, simulated_samples
from tvmseg.data.dataset import Dataset
from tvmseg.data.simulator import DEFAULT_SCENES
from tvmseg.data.split import Split, split_by_sequence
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
    own = preprocessing_in(samples)
    if isinstance(wanted, Wishes) and own:
        wanted.check(own, "the data")
    elif isinstance(wanted, Wishes) and wanted != Wishes():
        raise TvmsegError("Sample objects are taken as they are; give paths, or no preprocessing")
    elif isinstance(wanted, Preprocessing) and len(samples):
        found = own or Preprocessing(next(iter(samples)).tensor.shape)
        if (found != wanted) if own else (found.shape != wanted.shape):
            raise TvmsegError(f"the samples are {found}; give the model's, which are {wanted}")
    return samples


def preprocessing_in(samples: Samples) -> Preprocessing | None:
    """None if they are of a caller's own making."""
    if isinstance(samples, Dataset):
        return samples.preprocessing
    origin = next((sample.origin for sample in samples), None)
    return origin.preprocessing if origin else None


def is_simulated(samples: Samples) -> bool:
    return isinstance(samples, Dataset) and all(each.part.is_simulated for each in samples.entries)


def split_aloud(samples: Samples, seed: int) -> Split:
    split = split_by_sequence(samples, seed)
    if split.cuts_a_sequence:
        note(
            "The data has fewer than three sequences, so its last stretches are held out; "
            "scores may be optimistic."
        )
    return split
