"""The model that is being tuned, with its default bundle to hold the others against."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from time import monotonic, sleep

import onnx

from tvmseg.call_options import CallOptions
from tvmseg.choices import Site
from tvmseg.compiler.build import build_bundle
from tvmseg.compiler.machine import Machine
from tvmseg.errors import TvmsegError
from tvmseg.records.store import Record, Shelf, Unit
from tvmseg.reports.counting import step_unit
from tvmseg.reports.verification import Verification, verify
from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.devices import choose_device, open_model
from tvmseg.runtime.devices.address import Address
from tvmseg.runtime.interface import DEFAULT_PREFIX
from tvmseg.tuning.runner import ABSENCES, RETRY_SECONDS
from tvmseg.tuning.traces import Candidate


@dataclass
class Subject:
    name: str
    graph: onnx.ModelProto
    c: int | None
    machine: Machine
    options: CallOptions
    device: str | None
    scratch: Path

    def __post_init__(self) -> None:
        start = monotonic()
        self.default = self._compile("default", Shelf())
        log = self.default.build_log.tuning
        if not (log and log.uses):
            raise TvmsegError(
                f"{self.name} has no transform or dense layer, which are what tuning works on; "
                "compile it as it is"
            )
        self.log = log
        compiling = monotonic() - start
        # The first program for an architecture waits a minute for its C library, but only once.
        with open_model(self.default, self.device):
            start = monotonic()
        self._verified = self._verify(self.default)
        self.check_seconds = compiling + monotonic() - start
        """What `passes` is likely to take."""

    @property
    def address(self) -> Address:
        return choose_device(self.machine.target, self.device)

    @property
    def is_timed(self) -> bool:
        return self.address.kind != "qemu"

    @property
    def unit(self) -> Unit:
        return "µs" if self.is_timed else step_unit(self.machine.target)

    @property
    def place(self) -> str:
        return self._verified.executed_on

    def record(self, candidate: Candidate, cost: float = 1, share: float = 1) -> Record:
        """`cost` is the default's. Workloads that `candidate` leaves out may borrow its choices."""
        workloads = "".join(use.site.workload.model_dump_json() for use in self.log.uses)
        return Record(
            model=self.name,
            model_key=self.log.model_key,
            kernels_key=sha256(workloads.encode()).hexdigest()[:12],
            weights_key=self.log.weights_key,
            target=self.machine.target,
            precision=self.machine.precision,
            threads=self.machine.threads,
            measured_on=self.place,
            unit=self.unit,
            default_cost=cost,
            tuned_cost=cost * share,
            sites=[Site(workload=w, choices=choices) for w, choices in candidate.items()],
        )

    def passes(self, candidate: Candidate) -> bool:
        """Whether the bundle that `compile` would make passes every check that the default does."""
        tuned = self._compile("tuned", Shelf(self.scratch, [self.record(candidate)]))
        ours, defaults = _passed(self._verify(tuned)), _passed(self._verified)
        return all(ok or not before for ok, before in zip(ours, defaults, strict=True))

    def _verify(self, bundle: Bundle) -> Verification:
        """Again if a board drops out, for as long as a trial would wait."""
        deadline = monotonic() + ABSENCES * self.address.patience
        while True:
            try:
                return verify(bundle, device=self.device)
            except TvmsegError:
                if not self.address.is_board or monotonic() > deadline:
                    raise
                sleep(RETRY_SECONDS)

    def _compile(self, name: str, shelf: Shelf) -> Bundle:
        out = self.scratch / name
        return build_bundle(
            self.graph, self.machine, out, self.c, DEFAULT_PREFIX, self.options, shelf
        )


def _passed(report: Verification) -> list[bool]:
    return [report.refuses_invalid, *(check.passed for check in report.checks)]
