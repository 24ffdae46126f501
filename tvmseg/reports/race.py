"""Times contenders in alternating rounds, so that a noisy moment hits them all alike."""

import gc
from collections.abc import Callable, Sequence
from itertools import cycle
from time import perf_counter_ns

import numpy as np

from tvmseg.progress import track

ROUNDS = 25
TURN_NANOSECONDS = 40_000_000
WARM_UP_CALLS = 3
"""Untimed calls at the start of a turn: the last contender left the caches full of its own."""


def race(
    contenders: Sequence[Callable[[np.ndarray], object]], inputs: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """For each contender, the microseconds of every call. Each call gets the next input."""
    feeds = [cycle(inputs) for _ in contenders]
    times: list[list[int]] = [[] for _ in contenders]
    gc.disable()
    try:
        for _ in track(range(ROUNDS), "Timing"):
            for call, feed, record in zip(contenders, feeds, times, strict=True):
                for _ in range(WARM_UP_CALLS):
                    call(next(feed))
                deadline = perf_counter_ns() + TURN_NANOSECONDS
                for tensor in feed:
                    start = perf_counter_ns()
                    call(tensor)
                    end = perf_counter_ns()
                    record.append(end - start)
                    if end > deadline:
                        break
    finally:
        gc.enable()
    return [np.array(record) / 1000 for record in times]
