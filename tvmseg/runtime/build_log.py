"""build.json: what each pass left, and what each kernel costs."""

from typing import Literal

from pydantic import BaseModel

from tvmseg.choices import Site

Operands = Literal["float32", "int16", "int8"]


class PassResult(BaseModel):
    name: str
    operators: int
    multiplies: int
    constant_bytes: int
    tensor_bytes: int
    """Of all the tensors that the operators make."""
    ir: str


class KernelCost(BaseModel):
    name: str
    multiplies: int
    input_bytes: int
    constant_bytes: int
    output_bytes: int
    scratch_bytes: int
    general: bool
    """Whether it came from TVM's operators and our general rules, not from one of our kernels."""
    operands: Operands = "float32"
    """What it multiplies, which decides the peak that `bench` holds it against."""


class Use(BaseModel):
    """Where a workload's choices came from."""

    site: Site
    kernel: str | None = None
    """None for the order of a transform's axes."""
    source: Literal["exact", "nearest", "default"]
    reason: str
    """Which record; or why none."""


class TuningLog(BaseModel):
    model_key: str
    weights_key: str
    uses: list[Use]
    unreadable: list[str]
    """For each record that could not be read, why."""


class BuildLog(BaseModel):
    format: Literal[1] = 1
    passes: list[PassResult]
    kernels: list[KernelCost]
    has_general: bool = False
    """Whether any kernel is `general`, counting those that only `scores` calls."""
    has_mask: bool = True
    findings: list[str] = []
    """What pruning did to each transform, or why it could not."""
    tuning: TuningLog | None = None
