"""A call's instructions under emulation, where a time would say nothing of a device."""

from dataclasses import asdict, dataclass
from statistics import median_high
from typing import Literal

from tvmseg.progress import track
from tvmseg.reports.roofline.work import Work
from tvmseg.reports.workload import Workload
from tvmseg.runtime.devices.emulated import EmulatedModel
from tvmseg.target import Target

COUNTED_INPUTS = 5


@dataclass(frozen=True)
class KernelCount(Work):
    steps: int
    multiplies_per_step: float


@dataclass(frozen=True)
class Count:
    unit: str
    """What a step is: `packets` on Hexagon, and `instructions` elsewhere."""
    median: int
    largest: int
    slowest: int
    """The largest count once the input built to be slow is among them."""
    by_function: dict[str, int]
    kernels: list[KernelCount]
    """These two are of the median input."""


def step_unit(target: Target) -> Literal["packets", "instructions"]:
    return "packets" if target.architecture == "hexagon" else "instructions"


def count_steps(model: EmulatedModel, workload: Workload) -> Count:
    manifest = workload.bundle.manifest
    unit = step_unit(manifest.target)
    typical = workload.tensors[: -(-COUNTED_INPUTS // manifest.batch)]
    tensors = typical if workload.busy is None else [*typical, workload.busy]
    counts = [model.count_steps(tensor) for tensor in track(tensors, f"Counting {unit}")]
    totals = [count.total() for count in counts]
    middle = totals.index(median_high(totals[: len(typical)]))
    kernels = [
        KernelCount(**asdict(work), steps=steps, multiplies_per_step=work.multiplies / steps)
        for work in workload.work([tensors[middle]])
        if (steps := counts[middle][work.function])
    ]
    largest = max(totals[: len(typical)])
    return Count(unit, totals[middle], largest, max(totals), dict(counts[middle]), kernels)
