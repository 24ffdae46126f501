"""The processor and the device, and what is measured on them for each candidate."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from onnx import parser

import tvmseg
from tvmseg.call_options import PLAIN, CallOptions
from tvmseg.choosing.budget import Budget
from tvmseg.choosing.report import Measurement
from tvmseg.data import Samples
from tvmseg.errors import TvmsegError
from tvmseg.progress import working
from tvmseg.records.store import Shelf
from tvmseg.reports.benchmark import Benchmark, bench
from tvmseg.reports.counting import step_unit
from tvmseg.reports.evaluation import evaluate
from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.devices import choose_device, open_model
from tvmseg.runtime.interface import DEFAULT_PREFIX
from tvmseg.target import Precision, Target

PROBE = """<ir_version: 9, opset_import: ["": 17]>
probe (float[1, 8] x) => (float[1, 8] y) { y = Relu(x) }"""


@dataclass(frozen=True)
class Rig:
    target: str | Path
    """As typed."""
    processor: Target
    device: str | None
    options: CallOptions
    records: str | Path | None

    @property
    def is_emulated(self) -> bool:
        return choose_device(self.processor, self.device).kind == "qemu"

    @property
    def unit(self) -> str:
        return step_unit(self.processor) if self.is_emulated else "µs"

    def check_budget(self, budget: Budget) -> None:
        name, steps = self.processor.name, step_unit(self.processor)
        if self.is_emulated and budget.latency_us:
            raise TvmsegError(
                f"{name} code would run under an emulator, which says nothing of a device's time; "
                f"give a board as --device, or budget {steps} with --steps in place of --latency"
            )
        if not self.is_emulated and budget.steps:
            raise TvmsegError(
                f"only an emulator counts {steps}; budget with --latency, or add --device qemu"
            )

    def precisions(self, wanted: Sequence[Precision]) -> list[Precision]:
        """By default, those that the processor has vectors for."""
        with working("Loading TVM"):
            from tvmseg.compiler.machine import Machine
            from tvmseg.compiler.target_check import check_target
        if not wanted:
            has_floats = Machine(self.processor, "int8").backend.has_vector_floats
            wanted = get_args(Precision) if has_floats else ["int8"]
        for precision in wanted:
            check_target(Machine(self.processor, precision))
        return list(dict.fromkeys(wanted))

    def reach(self, folder: Path) -> str:
        """Name the place where code runs. An absent board fails here, before any training."""
        from tvmseg.compiler.build import build_bundle
        from tvmseg.compiler.machine import Machine

        with working("Reaching the device"):
            model, machine = parser.parse_model(PROBE), Machine.of(self.processor)
            bundle = build_bundle(model, machine, folder, None, DEFAULT_PREFIX, PLAIN, Shelf())
            with open_model(bundle, self.device) as opened:
                return opened.place

    def compile(self, model: Path, precision: Precision, out: Path) -> Bundle:
        return tvmseg.compile(
            *(model, self.target, precision, out),
            input=self.options.input,
            mask=self.options.mask,
            threads=self.options.threads,
            records=self.records,
        )

    def command(self, model: Sequence[str], precision: Precision) -> str:
        """What does the same as `compile`."""
        words = ["tvmseg", "compile", *model, "--target", self.target, "--precision", precision]
        for name in "input", "mask", "threads":
            if (value := getattr(self.options, name)) != getattr(PLAIN, name):
                words += [f"--{name}", value]
        if self.records is not None:
            words += ["--records", self.records]
        return shlex.join(map(str, words))

    def measure(self, bundle: Bundle, data: Sequence[str | Path], samples: Samples) -> Measurement:
        """Timed on `data`, as `bench` would, and scored on `samples`."""
        median, slowest = costs(
            bench(bundle, data, roofline=False, sweeps=False, device=self.device)
        )
        manifest, tuning = bundle.manifest, bundle.build_log.tuning
        return Measurement(
            average_precision=evaluate(bundle, samples, device=self.device).average_precision,
            slowest=slowest,
            median=median,
            weight_bytes=manifest.weight_bytes,
            workspace_bytes=manifest.workspace_bytes,
            tensor_bytes=sum(tensor.bytes for tensor in (*manifest.inputs, *manifest.outputs)),
            is_tuned=bool(tuning and any(use.site.choices.made for use in tuning.uses)),
        )


def costs(report: Benchmark) -> tuple[float, float]:
    """A call's median, and the figure to budget for."""
    if report.count:
        return report.count.median, report.count.slowest
    assert report.timing
    # A board names no slowest input unless one could be built, and that one may be fast.
    slowest = report.slowest.median_us if report.slowest else report.timing.p99_us
    return report.timing.median_us, max(slowest, report.timing.median_us)
