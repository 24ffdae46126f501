"""manifest.json: what a bundle holds."""

from math import prod
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from tvmseg.target import Precision, Target

FORMAT = 1
NOT_FINITE = "the input holds NaN or infinity, or overflows float32; replace those values"


class TensorSpec(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    shape: tuple[PositiveInt, ...]
    dtype: Annotated[str, Field(pattern=r"^(bool|float(16|32|64)|u?int(8|16|32|64))$")]

    @property
    def bytes(self) -> int:
        return prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def sample_shape(self) -> tuple[int, ...]:
        """The shape without a batch axis of one."""
        return self.shape[1:] if len(self.shape) > 1 and self.shape[0] == 1 else self.shape


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    format: Literal[1] = 1
    target: Target
    precision: Precision
    inputs: Annotated[list[TensorSpec], Field(min_length=1, max_length=1)]
    outputs: Annotated[list[TensorSpec], Field(min_length=1, max_length=1)]
    scores: TensorSpec | None
    threshold: float | None
    """The output is `scores > threshold`, where the graph ends in such a comparison."""
    c: int | None
    weight_bytes: int
    workspace_bytes: int
    sha256: dict[str, str] = {}
