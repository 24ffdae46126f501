"""What a bundle's code takes and returns, in whatever language it is called."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from math import prod

import numpy as np

from tvmseg.encodings import BYTE_GRIDS, InputEncoding
from tvmseg.errors import TvmsegError
from tvmseg.preparation.settings import (
    MAX_POINTS,
    MAX_RANGE,
    MAX_RESIZED_CELLS,
    MAX_SIDE,
    MAX_STRIDE,
)

WORKSPACE_ALIGNMENT = 128
"""The widest vector of any target."""
MESSAGE_BYTES = 1024
MAX_OUTPUTS = 64
"""Each is an argument of a C function, whose stack is limited."""
DEFAULT_PREFIX = "tvmseg"
NOT_FINITE = "the input holds NaN or infinity, or overflows float32; replace those values"


class Status(IntEnum):
    OK = 0
    INPUT_NOT_FINITE = 1
    WORKSPACE_MISALIGNED = 2
    PROCESSOR_UNSUPPORTED = 3
    BAD_POINTER = 4
    INPUT_OUT_OF_RANGE = 5
    BAD_POINTS = 6
    BAD_ORIGIN = 7
    BAD_SIZE = 8


PREPARATION_ERRORS = {
    Status.BAD_POINTS: (
        f"'points' holds NaN, infinity or a value too large (over {MAX_RANGE:,.0f} m); "
        "give metres in the vehicle's own frame, and leave out the rays that did not return"
    ),
    Status.BAD_ORIGIN: (
        "'origin' is NaN, infinity or beyond the grid's reach; "
        "give metres in the vehicle's own frame"
    ),
    Status.BAD_SIZE: (
        f"a size is beyond the limits; give at most {MAX_POINTS:,} points with a stride of 3 to "
        f"{MAX_STRIDE}, or a tensor of at most {MAX_SIDE:,} cells a side and "
        f"{MAX_RESIZED_CELLS:,} in all"
    ),
}


def out_of_range(encoding: InputEncoding) -> str:
    grid = BYTE_GRIDS.get(encoding)
    allowed = f"other than {grid.description}" if grid else "that its encoding lacks"
    return f"the input holds a value {allowed}; replace those values"


@dataclass(frozen=True)
class TensorSpec:
    name: str
    shape: tuple[int, ...]
    dtype: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"bool|float(16|32|64)|u?int(8|16|32|64)", self.dtype):
            raise TvmsegError(f"{self.name!r} has the type {self.dtype}; cast it to float32")
        if min(self.shape, default=1) < 1:
            raise TvmsegError(f"{self.name!r} has the empty shape {self.shape}; export it again")

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.elements * np.dtype(self.dtype).itemsize

    @property
    def sample_shape(self) -> tuple[int, ...]:
        """The shape without a batch axis of one."""
        return self.shape[1:] if len(self.shape) > 1 and self.shape[0] == 1 else self.shape


@dataclass(frozen=True)
class Interface:
    input: TensorSpec
    results: dict[str, tuple[TensorSpec, ...]]
    """By entry point: `run` and, if an output is a threshold, `scores`."""
    main: int
    """The number of the output that `scores` belongs to; without scores, 0."""
    encoding: InputEncoding
    batch: int
    """Above 1, it is the first axis of every tensor."""

    @staticmethod
    def of(
        source: TensorSpec,
        outputs: Iterable[TensorSpec],
        scores: TensorSpec | None,
        main: int,
        encoding: InputEncoding = "float32",
        batch: int = 1,
    ) -> "Interface":
        results = {"run": tuple(outputs)} | ({"scores": (scores,)} if scores else {})
        return Interface(source, results, main, encoding, batch)

    @property
    def invalid_byte(self) -> int | None:
        """One that the compiled code refuses, if the input has such."""
        return BYTE_GRIDS[self.encoding].invalid_byte if self.encoding in BYTE_GRIDS else None

    @property
    def refusal(self) -> tuple[Status, str]:
        """What the compiled code says of bad input. To its kernels, an invalid byte is NaN."""
        if self.invalid_byte is None:
            return Status.INPUT_NOT_FINITE, NOT_FINITE
        return Status.INPUT_OUT_OF_RANGE, out_of_range(self.encoding)

    def arguments(self, entry: str) -> dict[str, TensorSpec]:
        """An entry point's tensors in their order, by their names in C."""
        results = self.results[entry]
        return {"input": self.input} | dict(zip(output_labels(len(results)), results, strict=True))


def output_labels(count: int) -> list[str]:
    return ["output"] if count == 1 else [f"output{number}" for number in range(count)]


def check_prefix(prefix: str) -> None:
    # C keeps names with a leading or doubled underscore for itself, and POSIX has R_OK.
    is_name = isinstance(prefix, str) and re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])+", prefix)
    if not is_name or len(prefix) > 32:
        raise TvmsegError(
            f"the prefix {prefix!r} cannot start a C name; use a letter, then 1 to 31 letters, "
            "digits and single underscores, as in front_lidar"
        )
