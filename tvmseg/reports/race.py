"""Times contenders in alternating rounds, so that a noisy moment hits them all alike."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic, perf_counter_ns, process_time, sleep
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from tvmseg.progress import track

ROUNDS = 25
TURN_NANOSECONDS = 40_000_000
WARM_UP_CALLS = 3
"""Untimed calls at the start of a turn: the last contender left the caches full of its own."""
LONGEST_SPIN_SECONDS = 1
IDLE_SECONDS = 0.012
"""Longer than a clock tick, which is when Linux adds up the time of other threads."""


@dataclass(frozen=True)
class Contender:
    call: Callable[[Any], object]
    inputs: Sequence[Any]
    threads: int = 1


def race(
    contenders: Sequence[Contender], rounds: int = ROUNDS, description: str = "Timing"
) -> list[np.ndarray]:
    """For each contender, the microseconds of every call. Call n gets input n, round and round."""
    times: list[list[int]] = [[] for _ in contenders]
    libraries = ThreadpoolController()
    gc.disable()
    try:
        for _ in track(range(rounds), description):
            for contender, record in zip(contenders, times, strict=True):
                # BLAS has one setting for the process, too slow to set for each call.
                with libraries.limit(limits=contender.threads):
                    _take_turn(contender, record)
                if contender.threads > 1 and len(contenders) > 1:
                    wait_for_workers()
    finally:
        gc.enable()
    return [np.array(record) / 1000 for record in times]


def medians_by_input(times: np.ndarray, inputs: int) -> list[float]:
    """Of a contender's times, for each input that had a call."""
    return [float(np.median(times[n::inputs])) for n in range(min(inputs, len(times)))]


def wait_for_workers() -> None:
    """Idle workers spin before they sleep, and would take a core from the next contender.

    Forbidding them to spin would slow their own engine down.
    """
    deadline = monotonic() + LONGEST_SPIN_SECONDS
    while monotonic() < deadline:
        used = process_time()
        sleep(IDLE_SECONDS)
        if process_time() - used < IDLE_SECONDS / 10:
            return


def _take_turn(contender: Contender, record: list[int]) -> None:
    call, inputs = contender.call, contender.inputs
    for number in range(len(record) - WARM_UP_CALLS, len(record)):
        call(inputs[number % len(inputs)])
    deadline = perf_counter_ns() + TURN_NANOSECONDS
    while True:
        tensor = inputs[len(record) % len(inputs)]
        start = perf_counter_ns()
        call(tensor)
        end = perf_counter_ns()
        record.append(end - start)
        if end > deadline:
            return
