"""`tvmseg.prepare`."""

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

from tvmseg.data.readers import read_samples
from tvmseg.data.readers.reader import extra
from tvmseg.data.readers.zarr_store import passing_over
from tvmseg.data.simulator import DEFAULT_SCENES, simulated_samples
from tvmseg.data.store.cluster import check_address
from tvmseg.data.store.header import Header, chunk_rows_for
from tvmseg.data.store.journal import Request
from tvmseg.data.store.writer import check_place, write_store
from tvmseg.data.wishes import Wishes, preprocessing_for
from tvmseg.errors import TvmsegError
from tvmseg.files import check_folder
from tvmseg.preprocessing import Preprocessing
from tvmseg.progress import note, working

MOST_WORKERS = 1024


@dataclass(frozen=True)
class PreparationReport:
    store: Path
    samples: int
    sequences: int
    preprocessing: Preprocessing
    simulated: bool
    bytes: int
    already_there: int
    """How many of the samples an earlier run had written."""
    workers: int
    """On a cluster, their threads. 0 if the store was finished already."""
    seconds: float
    samples_per_second: float
    """Of the samples that this run wrote, over the whole call."""


def prepare(
    data: Iterable[str | Path] | str | Path = (),
    *,
    out: str | Path,
    simulated: int | None = None,
    seed: int = 0,
    shape: Sequence[int] | None = None,
    cell_size: float | None = None,
    normalise: bool | None = None,
    like: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> PreparationReport:
    """Write the samples of `data`, or else simulated ones, to the Zarr store `out`.

    `like` is an ONNX model whose preprocessing to use. The work goes to `workers` processes, one
    a core by default, or to the Dask cluster at `scheduler`. The same call again resumes.
    """
    start = time.perf_counter()
    _check_workers(workers, scheduler)
    extra("zarr", "scale", "prepare")  # Missed now, rather than after the work.
    store = Path(os.path.normpath(Path(out).absolute()))
    check_folder(store)
    check_place(store)
    wishes = Wishes.of(shape, cell_size, normalise)
    wanted = wishes if like is None else wishes.check(_preprocessing_like(like), like)
    if paths := _paths_beside(data, store):
        if simulated is not None:
            raise TvmsegError("there is data, and a number of scenes to simulate; give one of them")
        with passing_over(store), working("Reading the headers"):
            dataset = read_samples(paths, wanted)
        simulator, sources = None, [os.path.normpath(Path(path).absolute()) for path in paths]
    else:
        count = DEFAULT_SCENES if simulated is None else simulated
        if isinstance(wanted, Wishes):
            wanted = preprocessing_for([simulated_samples(1).entries[0].part], wanted)
        dataset = simulated_samples(count, seed, training=True, grid=wanted)
        simulator = str(dataset.entries[0].part.path)
        sources = [f"{count} scenes of {simulator}"]
        note(f"No data was given, so the store holds {count:,} simulated LiDAR scenes.")

    preprocessing, samples = dataset.preprocessing, len(dataset)
    rows = chunk_rows_for(preprocessing)
    header = Header(preprocessing, samples, rows, simulator, dataset.fingerprint())
    cores = workers or len(os.sched_getaffinity(0))
    outcome = write_store(store, dataset, header, Request(sources, repr(wanted)), cores, scheduler)
    size = sum(file.stat().st_size for file in store.rglob("*") if file.is_file())
    seconds = time.perf_counter() - start
    return PreparationReport(
        *(Path(out), samples, len(set(dataset.sequences)), preprocessing, simulator is not None),
        *(size, outcome.already_there, outcome.workers, seconds),
        samples_per_second=(samples - outcome.already_there) / seconds,
    )


def _check_workers(workers: int | None, scheduler: str | None) -> None:
    if scheduler is not None:
        check_address(scheduler)
        if workers is not None:
            raise TvmsegError(
                "a cluster has its own workers; give workers or a scheduler, not both"
            )
    if workers is not None and not (isinstance(workers, Integral) and 1 <= workers <= MOST_WORKERS):
        raise TvmsegError(f"cannot use {workers!r} workers; give 1 to {MOST_WORKERS:,}")


def _paths_beside(data: Iterable[str | Path] | str | Path, store: Path) -> list[str | Path]:
    """On resuming, a shell's `data/*` names a store in that folder too."""
    paths = [data] if isinstance(data, str | os.PathLike) else list(data)
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        return paths  # For read_samples to refuse.
    real = os.path.realpath(store)
    others = [path for path in paths if os.path.realpath(path) != real]
    if paths and not others:
        raise TvmsegError(f"{store} is both the data and the store; choose another place")
    return others


def _preprocessing_like(path: str | Path) -> Preprocessing:
    from tvmseg.onnx_file import declared_shape, inputs_of, read_model
    from tvmseg.onnx_metadata import read_metadata
    from tvmseg.runtime.interface import TensorSpec

    model = read_model(path)
    if metadata := read_metadata(model):
        return metadata.preprocessing
    [source] = inputs_of(model)
    return Preprocessing.assumed(
        TensorSpec(source.name, declared_shape(source), "float32").sample_shape
    )
