"""Holds each kernel's measured time against the time that the measured peaks allow."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np

from tvmseg.reports.roofline.sampling import time_shares
from tvmseg.reports.roofline.work import Work
from tvmseg.runtime.build_log import Operands
from tvmseg.runtime.bundle import Bundle


@dataclass(frozen=True)
class Peaks:
    multiplies_per_us: dict[Operands, float]
    bytes_per_us: float
    working_set_bytes: int
    """The weights, the workspace, the input and the outputs: what the bandwidth is measured on."""


@dataclass(frozen=True)
class KernelLimit(Work):
    time_us: float
    limit_us: float
    bound_by: Literal["multiplies", "bytes"]
    share_of_limit: float | None
    """None for a kernel so short that no sample fell in it."""


@dataclass(frozen=True)
class Roofline:
    peaks: Peaks
    kernels: list[KernelLimit]
    other_us: float
    """Outside the kernels: Python, the checks of a call, and waiting for other threads."""


def measure_roofline(
    bundle: Bundle,
    call: Callable[[np.ndarray], object],
    tensors: Sequence[np.ndarray],
    work: Sequence[Work],
    median_us: float,
) -> Roofline:
    """Sampling slows calls a little, so it only says how to divide their `median_us`."""
    shares, peaks = time_shares(bundle, call, tensors), _measure_peaks(bundle, work)
    kernels = [against(peaks, each, median_us * shares.get(each.function, 0)) for each in work]
    return Roofline(peaks, kernels, median_us - sum(kernel.time_us for kernel in kernels))


def against(peaks: Peaks, work: Work, time_us: float) -> KernelLimit:
    multiplying = work.multiplies and work.multiplies / peaks.multiplies_per_us[work.operands]
    limit = max(multiplying, work.bytes / peaks.bytes_per_us)
    return KernelLimit(
        **asdict(work),
        time_us=time_us,
        limit_us=limit,
        bound_by="multiplies" if limit == multiplying else "bytes",
        share_of_limit=limit / time_us if time_us else None,
    )


def _measure_peaks(bundle: Bundle, work: Sequence[Work]) -> Peaks:
    from tvmseg.compiler.machine import Machine
    from tvmseg.reports.roofline.peaks import bytes_per_second, multiplies_per_second

    manifest = bundle.manifest
    machine, threads = Machine(manifest.target, manifest.precision), manifest.threads
    tensors = sum(tensor.bytes for tensor in (*manifest.inputs, *manifest.outputs))
    size = manifest.weight_bytes + manifest.workspace_bytes + tensors
    used = sorted({each.operands for each in work if each.multiplies})
    rates = {each: multiplies_per_second(machine, each, threads) / 1e6 for each in used}
    return Peaks(rates, bytes_per_second(machine, size, threads) / 1e6, size)
