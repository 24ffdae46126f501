"""The model that is being tuned, with its default bundle to hold the others against."""

from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import onnx

from tvmseg.call_options import CallOptions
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
        self.model_key = log.model_key
        compiling = monotonic() - start
        # The first program for an architecture waits a minute for its C library, but only once.
        with open_model(self.default, self.device):
            start = monotonic()
        self._verified = verify(self.default, device=self.device)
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

    def passes(self, record: Record) -> bool:
        """Whether the bundle that `compile` would make passes every check that the default does."""
        tuned = self._compile("tuned", Shelf(self.scratch, [record]))
        ours, defaults = _passed(verify(tuned, device=self.device)), _passed(self._verified)
        return all(ok or not before for ok, before in zip(ours, defaults, strict=True))

    def _compile(self, name: str, shelf: Shelf) -> Bundle:
        out = self.scratch / name
        return build_bundle(
            self.graph, self.machine, out, self.c, DEFAULT_PREFIX, self.options, shelf
        )


def _passed(report: Verification) -> list[bool]:
    return [report.refuses_invalid, *(check.passed for check in report.checks)]
