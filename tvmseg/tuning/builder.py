"""MetaSchedule's builder, for trials.

Its own starts new processes for every batch. These live on, and so import TVM and prune the model
only once. A crash in LLVM costs one trial.
"""

import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from threadpoolctl import threadpool_limits
from tvm.ir.utils import derived_object
from tvm.s_tir.meta_schedule.builder import BuilderInput, BuilderResult, PyBuilder
from tvm.support.popen_pool import PopenPoolExecutor

from tvmseg.errors import first_line
from tvmseg.tuning.traces import candidates_in
from tvmseg.tuning.trial_writer import write_trial

MOST_WORKERS = 8
"""Each holds TVM and the model's weights."""
LONGEST_BUILD_SECONDS = 600


def cores() -> int:
    return min(len(os.sched_getaffinity(0)), MOST_WORKERS)


@contextmanager
def workers() -> Iterator[PopenPoolExecutor]:
    quiet = subprocess.DEVNULL
    pool = PopenPoolExecutor(cores(), LONGEST_BUILD_SECONDS, _prepare, stdout=quiet, stderr=quiet)
    for _ in range(cores()):
        pool.submit(int)  # They import TVM while the default is compiled.
    try:
        yield pool
    finally:
        pool.shutdown(wait=False)


def _prepare() -> None:
    threadpool_limits(1)  # Every core has a worker of its own.


@derived_object
class TrialBuilder(PyBuilder):
    def __init__(
        self, pool: PopenPoolExecutor, default: Path, inputs: int, is_timed: bool, scratch: Path
    ) -> None:
        self.pool, self.default, self.scratch = pool, default, scratch
        self.inputs, self.is_timed = inputs, is_timed

    def build(self, build_inputs: list[BuilderInput]) -> list[BuilderResult]:
        jobs = []
        for each in build_inputs:
            folder = Path(mkdtemp(dir=self.scratch))
            arguments = self.default, candidates_in(each.mod), self.inputs, self.is_timed, folder
            jobs.append((folder, self.pool.submit(write_trial, *arguments)))
        return [_result(*job) for job in jobs]


def _result(folder: Path, job: "Future[None]") -> BuilderResult:
    if (error := job.exception()) is None:
        return BuilderResult(str(folder), None)
    # The pool's message is the worker's whole traceback.
    cause = str(error).strip().rpartition("\n")[2] or type(error).__name__
    return BuilderResult(str(folder), f"it does not compile: {first_line(cause)}")
