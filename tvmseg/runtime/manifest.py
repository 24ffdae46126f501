"""manifest.json: what a bundle holds."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from tvmseg.encodings import InputEncoding, MaskEncoding
from tvmseg.preprocessing import Preprocessing
from tvmseg.runtime.interface import MAX_OUTPUTS, TensorSpec
from tvmseg.target import Precision, Target


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    format: Literal[1] = 1
    target: Target
    precision: Precision
    inputs: Annotated[list[TensorSpec], Field(min_length=1, max_length=1)]
    outputs: Annotated[list[TensorSpec], Field(min_length=1, max_length=MAX_OUTPUTS)]
    main_output: int = 0
    """The number of the first output that is a threshold; without one, 0."""
    scores: TensorSpec | None
    threshold: float | None
    """The main output is `scores > threshold`, where it is such a comparison."""
    input_encoding: InputEncoding = "float32"
    mask_encoding: MaskEncoding = "bytes"
    """Of every output that the graph gives as booleans."""
    batch: int = 1
    """How many of the graph's inputs one call takes. The tensors above include them all."""
    threads: int = 1
    preprocessing: Preprocessing | None = None
    """What the model says of it. The bundle then exports the code for it."""
    c: int | None
    prefix: str
    """Of the names in model.h."""
    weight_bytes: int
    workspace_bytes: int
    sha256: dict[str, str] = {}
