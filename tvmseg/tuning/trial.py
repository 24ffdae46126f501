"""A trial: several schedules of the whole model in one bundle, which checks and times them all.

So each kernel is timed in its place, on real inputs and with the caches as its neighbours leave
them. The candidates share their weights, their workspace and the same moments of noise, and each
of them tries a new schedule for several kernels at once.
"""

from itertools import accumulate
from pathlib import Path

from pydantic import BaseModel

from tvmseg.choices import Workload
from tvmseg.runtime.interface import WORKSPACE_ALIGNMENT, TensorSpec

CONTENTS = "trial.json"


class Call(BaseModel):
    function: str
    workload: Workload | None
    """None for a kernel without choices."""


class Entrant(BaseModel):
    calls: list[Call]
    transforms: list[Workload]


class Trial(BaseModel):
    """What a trial's bundle holds."""

    entrants: list[Entrant]

    @staticmethod
    def read(folder: str | Path) -> "Trial":
        return Trial.model_validate_json(Path(folder, CONTENTS).read_bytes())

    @property
    def slots(self) -> int:
        """One for each call of a kernel, and the last for the whole."""
        return 1 + max(len(entrant.calls) for entrant in self.entrants)


def entry_name(number: int) -> str:
    return f"candidate{number}"


def padded_bytes(tensor: TensorSpec) -> int:
    return tensor.bytes + -tensor.bytes % WORKSPACE_ALIGNMENT


def result_offsets(outputs: list[TensorSpec]) -> list[int]:
    """Where each output of a call starts, and then where the last one ends."""
    return [*accumulate(map(padded_bytes, outputs), initial=0)]
