"""Runs one trial on one device, and reads the verdicts and the costs from its outputs."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tvmseg.errors import TvmsegError
from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.devices import choose_device, open_model
from tvmseg.runtime.devices.emulated import EmulatedModel
from tvmseg.runtime.devices.step_counter import Block
from tvmseg.runtime.interface import DEFAULT_PREFIX
from tvmseg.tuning.exam import Exam
from tvmseg.tuning.isolated import call_isolated
from tvmseg.tuning.trial import Trial, entry_name

STACK_BYTES = 7 * 1024
"""A bundle promises 8 KiB, and its entry points take some."""
WRONG, DEEP = "its output is wrong", "it takes too much stack"


class AbsentError(TvmsegError):
    """The device could not be opened, which no candidate is to blame for."""


@dataclass(frozen=True)
class Measurement:
    costs: np.ndarray
    """[candidates, slots], of a mean call: microseconds or, under an emulator, steps."""
    faults: list[str | None]


def measure(folder: str, exam: Exam, device: str | None) -> Measurement:
    bundle, trial, tensor = Bundle.open(folder), Trial.read(folder), exam.tensor
    costs = None
    if choose_device(bundle.manifest.target, device).kind == "local":
        results, stacks, times = call_isolated(bundle, tensor)
    else:
        try:
            model = open_model(bundle, device)
        except TvmsegError as error:
            raise AbsentError(str(error)) from error
        with model:
            results, stacks, times = model.outputs(tensor)
            if isinstance(model, EmulatedModel):
                costs = _counted(model.executed_blocks(tensor), trial) / len(tensor)
    faults = [
        WRONG if not exam.is_right(own) else DEEP if stack > max(STACK_BYTES, stacks[0]) else None
        for own, stack in zip(results, stacks, strict=True)
    ]
    return Measurement(_timed(times) if costs is None else costs, faults)


def _timed(times: np.ndarray) -> np.ndarray:
    """The median drops interruptions, and the mean keeps what the inputs differ by."""
    rounds = times[times[..., -1].any(axis=(1, 2))]
    return np.median(rounds, axis=0).mean(axis=1) / 1000


def _counted(blocks: Iterable[Block], trial: Trial) -> np.ndarray:
    """A helper such as memset counts for the function that ran last before it."""
    entries = {
        f"{DEFAULT_PREFIX}_{entry_name(number)}_{ending}": number
        for number in range(len(trial.entrants))
        for ending in ("kernels", "task")
    }
    kernels = {call.function for entrant in trial.entrants for call in entrant.calls}
    counts: Counter[tuple[int | None, str | None]] = Counter()
    candidate, kernel = None, None
    for function, steps in blocks:
        if function in kernels:
            kernel = function
        elif function in entries:
            candidate, kernel = entries[function], None
        elif function == f"{DEFAULT_PREFIX}_run_kernels":
            candidate = None
        counts[candidate, kernel] += steps
    costs = np.zeros((len(trial.entrants), trial.slots))
    for number, entrant in enumerate(trial.entrants):
        costs[number, -1] = sum(steps for (own, _), steps in counts.items() if own == number)
        for slot, call in enumerate(entrant.calls):
            costs[number, slot] = counts.pop((number, call.function), 0)
    return costs
