"""Dask's multiprocessing scheduler on this machine's cores.

The workers are forked. They start in milliseconds with the libraries loaded, need no
`__main__` guard and no port, and hold the store's lock for as long as they live.
"""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait

from threadpoolctl import threadpool_limits

from tvmseg.data.readers.reader import extra
from tvmseg.data.store.tasks import Task
from tvmseg.errors import TvmsegError
from tvmseg.interrupts import deferred_interrupts


@dataclass(frozen=True)
class LocalWorkers:
    pool: ProcessPoolExecutor
    count: int

    def run(self, tasks: Sequence[Task]) -> None:
        # Dask starts at the highest key, and the data is best read in its own order.
        graph = {f"chunks-{len(tasks) - at:09}": (task,) for at, task in enumerate(tasks)}
        scheduler = extra("dask.multiprocessing", "scale", "prepare")
        try:
            scheduler.get(graph, list(graph), pool=self.pool, chunksize=1, optimize_graph=False)
        except BrokenProcessPool as error:
            raise TvmsegError(
                "a worker was killed, perhaps for want of memory; "
                "run prepare again to resume, with fewer workers"
            ) from error


@contextmanager
def local_workers(count: int) -> Iterator[LocalWorkers]:
    extra("dask.multiprocessing", "scale", "prepare")  # Once, rather than in each worker.
    stopped, stop = multiprocessing.Pipe(duplex=False)
    context = multiprocessing.get_context("fork")
    with stopped, stop, ProcessPoolExecutor(count, context, _become_worker, (stopped,)) as pool:
        try:
            # The first call forks them all, before the progress bar has a thread.
            with deferred_interrupts(), warnings.catch_warnings(action="ignore"):
                pool.submit(int)
            yield LocalWorkers(pool, count)
        except BaseException:
            stop.send(None)
            raise


def _become_worker(stopped: Connection) -> None:
    def leave_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        wait([stopped, parent.sentinel])
        os._exit(1)

    # A terminal signals the whole group, and the parent decides what follows.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # The pool ends its workers with this.
    threadpool_limits(1)
    threading.Thread(target=leave_with_parent, daemon=True).start()
