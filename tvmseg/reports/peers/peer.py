"""A peer that can race, or the reason why it cannot."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tvmseg.runtime.model import Outputs
from tvmseg.target import Precision

Graph = Literal["plain", "hand-pruned"]
Call = Callable[[np.ndarray], np.ndarray | Outputs]


@dataclass(frozen=True)
class Engine:
    """One row of the results."""

    name: str
    graph: Graph
    precision: Precision = "f32"
    reduced: str = ""
    """Which part of a peer has that precision, if it is below float32."""


@dataclass(frozen=True)
class Peer:
    """One way to set an engine up. Of several, the fastest right one races."""

    engine: Engine
    call: Call
    """The model's float32 input to its output or outputs, which the next call may overwrite.

    An input that is contiguous, writable and 64-byte aligned is never copied.
    """
    threads: int = 1


@dataclass(frozen=True, kw_only=True)
class Absent(Engine):
    reason: str
