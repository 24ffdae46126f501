"""manifest.json: what a bundle holds."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from tvmseg.runtime.interface import TensorSpec
from tvmseg.target import Precision, Target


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
    prefix: str
    """Of the names in model.h."""
    weight_bytes: int
    workspace_bytes: int
    sha256: dict[str, str] = {}
