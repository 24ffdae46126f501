"""MetaSchedule's runner, for every kind of device.

Its own runners feed random inputs, never look at an output, and wait for ever on a silent board.
"""

import threading
from collections import Counter
from concurrent.futures import Future
from time import monotonic

from tvm.ir.utils import derived_object
from tvm.s_tir.meta_schedule.runner import (
    PyRunner,
    PyRunnerFuture,
    RPCConfig,
    RunnerFuture,
    RunnerInput,
    RunnerResult,
)

from tvmseg.errors import TvmsegError, first_line
from tvmseg.runtime.devices.address import Address
from tvmseg.tuning.builder import cores
from tvmseg.tuning.exam import Exam
from tvmseg.tuning.history import FAILED
from tvmseg.tuning.measuring import AbsentError, Measurement, measure

ABSENCES = 8
"""How many of its timeouts a board may be gone for, which is enough to restart."""
RETRY_SECONDS = 1


def lanes_of(address: Address) -> int:
    """How many trials the device runs at once."""
    if address.kind != "tracker":
        return cores() if address.kind == "qemu" else 1
    try:
        tracker = RPCConfig(address.host, address.port, address.key).connect_tracker()
        servers = tracker.summary()["server_info"]
    except (OSError, RuntimeError, ValueError) as error:
        raise TvmsegError(
            f"{address.name} is gone ({first_line(error)}); start it again"
        ) from error
    tracker.close()
    return max(1, sum(server["key"].partition(":")[2] == address.key for server in servers))


@derived_object
class TrialFuture(PyRunnerFuture):
    def __init__(self, result: "Future[RunnerResult]") -> None:
        self.future = result

    def done(self) -> bool:
        return self.future.done()

    def result(self) -> RunnerResult:
        return self.future.result()


@derived_object
class TrialRunner(PyRunner):
    """A result has `Measurement.costs`, flat, with FAILED for the candidates that may not win."""

    def __init__(self, exam: Exam, device: str | None, address: Address, lanes: int) -> None:
        self.exam, self.device, self.patience = exam, device, address.patience
        self.free_lanes, self.stopped = threading.Semaphore(lanes), threading.Event()
        self.faults = Counter[str]()
        self.absence: str | None = None
        """Why the device cannot be opened, while it cannot."""
        self.is_lost = False

    def run(self, runner_inputs: list[RunnerInput]) -> list[RunnerFuture]:
        futures = [Future[RunnerResult]() for _ in runner_inputs]
        for each, future in zip(runner_inputs, futures, strict=True):
            # Not a pool, whose threads Ctrl-C would have to wait for.
            arguments = str(each.artifact_path), future
            threading.Thread(target=self._run, args=arguments, daemon=True).start()
        return [*map(TrialFuture, futures)]

    def _run(self, folder: str, future: "Future[RunnerResult]") -> None:
        try:
            with self.free_lanes:
                found = self._when_present(folder)
            self.faults.update(filter(None, found.faults))
            found.costs[[fault is not None for fault in found.faults]] = FAILED
            future.set_result(RunnerResult(found.costs.ravel().tolist(), None))
        except (TvmsegError, OSError) as error:
            future.set_result(RunnerResult(None, first_line(error, 400)))
        except BaseException as error:
            future.set_exception(error)

    def _when_present(self, folder: str) -> Measurement:
        deadline = monotonic() + ABSENCES * self.patience
        while not self.stopped.is_set():
            try:
                found = measure(folder, self.exam, self.device)
            except AbsentError as error:
                self.absence = str(error)
                if monotonic() > deadline:
                    self.is_lost = True
                    raise
                self.stopped.wait(RETRY_SECONDS)
            else:
                self.absence = None
                return found
        raise TvmsegError("the run has ended")
