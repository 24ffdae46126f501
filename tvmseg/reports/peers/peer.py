"""A peer that can race, or the reason why it cannot."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tvmseg.runtime.model import Outputs

Graph = Literal["plain", "hand-pruned"]
Call = Callable[[np.ndarray], np.ndarray | Outputs]


@dataclass(frozen=True)
class Peer:
    name: str
    graph: Graph
    call: Call
    """The model's float32 input to its output or outputs, which the next call may overwrite.

    An input that is contiguous, writable and 64-byte aligned is never copied.
    """


@dataclass(frozen=True)
class Absent:
    name: str
    graph: Graph
    reason: str
