"""Bring a store from whatever state it is in to finished."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tvmseg.data.dataset import Dataset, read_entries
from tvmseg.data.store.arrays import sample_arrays
from tvmseg.data.store.cluster import ClusterWorkers, cluster_workers
from tvmseg.data.store.header import Header, is_store, read_header, write_header
from tvmseg.data.store.index import Index, write_index
from tvmseg.data.store.journal import Journal, Request
from tvmseg.data.store.local import LocalWorkers, local_workers
from tvmseg.data.store.tasks import Task, chunk_fingerprints, shares
from tvmseg.errors import TvmsegError
from tvmseg.files import RESULT_MARK, locked, staging_folder, writing
from tvmseg.progress import track, working

POLL_SECONDS = 0.25


class Outcome(NamedTuple):
    already_there: int
    workers: int


def check_place(store: Path) -> None:
    if not store.is_dir():
        return
    # A run that was killed before its header leaves a staging folder at most.
    is_empty = all(entry.name.startswith(RESULT_MARK) for entry in store.iterdir())
    if not is_empty and not is_store(store):
        raise TvmsegError(f"{store} holds files and is not a store; choose an empty folder")


def write_store(
    store: Path,
    dataset: Dataset,
    header: Header,
    request: Request,
    workers: int,
    scheduler: str | None,
) -> Outcome:
    journal = Journal(store)
    with ExitStack() as stack:
        with writing(store), working(f"Waiting for another prepare to leave {store}"):
            store.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(store))
        if _is_finished(store, header, request):
            journal.clear(keep_journal=False)
            return Outcome(header.samples, 0)
        # This builds the compiled preparation once, rather than in every worker.
        next(read_entries(dataset.entries[:1], header.preprocessing))
        with writing(store):
            journal.clear(keep_journal=True)
        outcome = _fill(store, dataset, header, request, workers, scheduler)
        journal.clear(keep_journal=False)
        return outcome


def _is_finished(store: Path, header: Header, request: Request) -> bool:
    """Refuses a folder that holds anything but this job."""
    check_place(store)
    if not is_store(store):
        return False
    found = read_header(store)
    if found.fingerprint == header.fingerprint:
        return found.finished
    earlier = None if found.finished else Journal(store).request()
    if (
        earlier
        and request.has_sources_of(earlier)
        # Where the data decides the shape, a mended file may change it.
        and (found.preprocessing == header.preprocessing or request.options == earlier.options)
    ):
        return False
    raise TvmsegError(
        f"{store} holds {found.samples:,} samples of {found.preprocessing} from other data, "
        "other options or files that have since changed; choose another place, or delete it"
    )


def _fill(
    store: Path,
    dataset: Dataset,
    header: Header,
    request: Request,
    cores: int,
    scheduler: str | None,
) -> Outcome:
    journal, fingerprints = Journal(store), chunk_fingerprints(dataset, header)
    with staging_folder(store) as staging:
        with ExitStack() as stack:
            workers: ClusterWorkers | LocalWorkers
            # A cluster is checked first, so that a wrong address starts no store.
            if scheduler:
                workers = stack.enter_context(cluster_workers(scheduler, store, staging))
            write_header(store, header)
            journal.begin(request)
            sound = journal.keep_sound(header, fingerprints)
            missing = [chunk for chunk in range(header.chunks) if chunk not in sound]
            if not scheduler:
                workers = stack.enter_context(local_workers(max(min(cores, len(missing)), 1)))
            tasks = [
                Task(
                    *(store, staging, header),
                    {chunk: fingerprints[chunk] for chunk in share},
                    [entry for chunk in share for entry in dataset.entries[header.rows_of(chunk)]],
                )
                for share in shares(dataset, header, missing, workers.count)
            ]
            _run(workers.run, tasks, journal, header)
        _finish(store, header, fingerprints, staging)
    there = sum(len(dataset.entries[header.rows_of(chunk)]) for chunk in sound)
    return Outcome(there, workers.count)


def _run(
    run: Callable[[Sequence[Task]], None], tasks: Sequence[Task], journal: Journal, header: Header
) -> None:
    """A task may take minutes, so the receipts show the progress."""

    def chunks_done(job: Future[None]) -> Iterator[int]:
        shown = 0
        while not wait([job], POLL_SECONDS).done:
            yield from range(shown, shown := max(shown, journal.count()))
        job.result()
        yield from range(shown, header.chunks)

    thread = ThreadPoolExecutor(1)
    job = thread.submit(run, tasks)
    thread.shutdown(wait=False)  # After Ctrl-C, it ends when the workers are let go.
    for _ in track(chunks_done(job), f"Preparing {header.samples:,} samples", header.chunks):
        pass


def _finish(store: Path, header: Header, fingerprints: Sequence[str], staging: Path) -> None:
    journal, finished = Journal(store), replace(header, finished=True)
    index = Index.joined(journal.receipt(*each) for each in enumerate(fingerprints))
    with writing(store):
        for array in sample_arrays(store, header):
            array.describe(header.samples, staging)
        write_index(store, finished, index, staging)
    write_header(store, finished)
