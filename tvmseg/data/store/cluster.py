"""The workers of a Dask cluster, which share this machine's file system."""

import asyncio
import logging
import pickle
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

from tvmseg.data.readers.reader import extra
from tvmseg.data.store.tasks import Task
from tvmseg.errors import TvmsegError, first_line

CONNECT_SECONDS = 3
TASKS_A_THREAD = 2


@dataclass(frozen=True)
class ClusterWorkers:
    client: Any
    address: str
    count: int
    """Of their threads."""

    def run(self, tasks: Sequence[Task]) -> None:
        distributed = extra("distributed", "scale", "a scheduler")
        pickler = extra("cloudpickle", "scale", "a scheduler")

        # Nested, so that it travels by value and the scheduler needs no tvmseg.
        def work(pickled: bytes) -> None:
            from tvmseg.data.store.cluster import run_on_worker

            run_on_worker(pickled)

        futures = (self.client.submit(work, pickler.dumps(task), pure=False) for task in tasks)
        with _failures(self.address), self.client.as_current():
            running = set(islice(futures, TASKS_A_THREAD * self.count))
            while running:
                try:
                    done, running = distributed.wait(running, 1, return_when="FIRST_COMPLETED")
                except TimeoutError:
                    _threads(self.client, self.address)  # Dask would wait for ever.
                    continue
                for future in done:
                    future.result()
                running |= set(islice(futures, len(done)))


def check_address(address: object) -> None:
    found = re.fullmatch(r"(?:tcp|tls)://(?:[\w.-]+|\[[\da-fA-F:]+\]):([0-9]{1,5})", str(address))
    if not found or not 0 < int(found[1]) < 2**16:
        raise TvmsegError(f"the scheduler's address is {address!r}; give tcp://HOST:PORT")


@contextmanager
def cluster_workers(address: str, store: Path, staging: Path) -> Iterator[ClusterWorkers]:
    distributed = extra("distributed", "scale", "a scheduler")
    with _quiet():
        try:
            with ThreadPoolExecutor(1) as thread:  # A notebook's own thread has a loop already.
                thread.submit(asyncio.run, _greet(distributed, address)).result()
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # Whatever answers there decides what Dask raises.
            raise TvmsegError(
                f"cannot reach a Dask scheduler at {address} ({first_line(error, 80)}); "
                "check the address, and that it is running"
            ) from error
        with closing(client):
            with _failures(address):
                threads = _threads(client, address)
                _check_workers(client, store, staging)
            yield ClusterWorkers(client, address, threads)


def run_on_worker(pickled: bytes) -> None:
    distributed = extra("distributed", "scale", "a worker")
    worker = distributed.get_worker()
    state = worker.state.tasks[worker.get_current_task()]
    # Dask cannot stop a running task, but marks it once its client has gone.
    pickle.loads(pickled)(lambda: state.state != "cancelled")


async def _greet(distributed: Any, address: str) -> None:
    """A client's timeout does not cover a server of another kind, which accepts and is silent."""
    security = distributed.Security().get_connection_args("client")
    async with (
        asyncio.timeout(CONNECT_SECONDS),
        distributed.rpc(address, connection_args=security) as server,
    ):
        if (kind := (await server.identity())["type"]) != "Scheduler":
            raise ConnectionError(f"it is a {kind}")


def _threads(client: Any, address: str) -> int:
    if client.status != "running":
        raise ConnectionError("the scheduler has gone")
    if not (threads := sum(client.nthreads().values())):
        raise TvmsegError(
            f"the cluster at {address} has no workers; start some with `dask worker {address}`"
        )
    return threads


def _check_workers(client: Any, store: Path, staging: Path) -> None:
    own = version("tvmseg")
    for worker, (theirs, sees_store) in client.run(_inspection(), str(staging)).items():
        if theirs != own:
            raise TvmsegError(
                f"the worker {worker} has {f'tvmseg {theirs}' if theirs else 'no tvmseg'}; "
                f"install tvmseg[scale] {own} on every worker"
            )
        if not sees_store:
            raise TvmsegError(
                f"the worker {worker} cannot write in {store}; "
                "put the store and the data on a file system that all share, under the same paths"
            )


def _inspection() -> Callable[[str], tuple[str | None, bool]]:
    """It travels by value, for a worker that has another tvmseg or none."""

    def inspect(folder: str) -> tuple[str | None, bool]:
        import os
        from importlib.metadata import distributions

        found = next((each.version for each in distributions(name="tvmseg")), None)
        return found, os.access(folder, os.W_OK)

    return inspect


@contextmanager
def _failures(address: str) -> Iterator[None]:
    try:
        yield
    except TvmsegError:
        raise
    except Exception as error:  # Dask passes on whatever a worker or a connection raised.
        raise TvmsegError(
            f"the cluster at {address} failed ({first_line(error, 80)}); "
            "see its logs, then run prepare again to resume"
        ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    loggers = map(logging.getLogger, ("distributed", "distributed.client"))
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        for logger in loggers:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield
