"""Whether a race has shown one schedule to be faster than the default."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

CONFIDENCE = 0.99
LEAST_TIMED_GAIN = 0.015
"""Where a build's code and tensors happen to lie moves its time by about this much."""
LEAST_COUNTED_GAIN = 0.005


@dataclass(frozen=True)
class Verdict:
    share: float
    """Of the default's cost."""
    is_beyond_noise: bool


def judge(shares: Sequence[float], is_timed: bool) -> Verdict:
    """Each share is from a new process, so that they are independent."""
    logs = np.log(shares)
    if not is_timed:
        return Verdict(shares[0], shares[0] < 1 - LEAST_COUNTED_GAIN)
    margin = np.inf
    if len(logs) > 1:
        margin = stats.t.ppf(CONFIDENCE, len(logs) - 1) * logs.std(ddof=1) / len(logs) ** 0.5
    bound = np.exp(logs.mean() + margin)
    return Verdict(float(np.exp(logs.mean())), bool(bound < 1 - LEAST_TIMED_GAIN))
