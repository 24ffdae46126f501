"""Executes a bundle's machine code and compares it with the model that it was compiled from."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from tvmseg.errors import TvmsegError
from tvmseg.onnx_file import read_model
from tvmseg.progress import track
from tvmseg.reports.comparison import Difference, compare
from tvmseg.reports.inputs import Inputs, Paths, extreme_inputs, in_batches, typical_inputs
from tvmseg.reports.inspection import inspect
from tvmseg.reports.reference import ReferenceModel
from tvmseg.runtime.bundle import SOURCE, Bundle
from tvmseg.runtime.devices import open_model
from tvmseg.runtime.interface import NOT_FINITE
from tvmseg.runtime.model import Model
from tvmseg.target import Precision

TYPICAL_INPUTS = 32
HUGE = 1e6


@dataclass(frozen=True, kw_only=True)
class Check(Difference):
    name: str
    allowed: float
    """The tolerance for both `score_error` and `flip_distance`."""
    allowed_rms: float
    passed: bool


@dataclass(frozen=True)
class Verification:
    passed: bool
    target: str
    precision: Precision
    executed_on: str
    checks: list[Check]
    refuses_not_finite: bool


def verify(
    bundle: str | Path | Bundle, data: Paths = (), *, device: str | None = None
) -> Verification:
    """Raises if the code cannot be executed; a mismatch is a result that has not `passed`."""
    bundle = Bundle.open(bundle)
    manifest = bundle.manifest
    shape = manifest.inputs[0].sample_shape
    # A sigmoid or a softmax would blow the rounding of huge values up to its whole range.
    size = 1 if any(kernel.general for kernel in inspect(bundle).kernels) else HUGE
    groups = [typical_inputs(data, shape, TYPICAL_INPUTS), *extreme_inputs(shape, size)]
    reference = ReferenceModel(read_model(bundle.folder / SOURCE))
    with open_model(bundle, device) as model:
        checks = [_check(model, reference, group, manifest.precision) for group in groups]
        refuses = _refuses_not_finite(model)
    return Verification(
        passed=refuses and all(check.passed for check in checks),
        target=manifest.target.name,
        precision=manifest.precision,
        executed_on=model.place,
        checks=checks,
        refuses_not_finite=refuses,
    )


def _check(model: Model, reference: ReferenceModel, inputs: Inputs, precision: Precision) -> Check:
    total = Difference()
    for _, batch in in_batches(track(inputs.samples, f"Verifying on {inputs.description}")):
        scores = model.scores(batch) if "scores" in model.results else None
        total += compare(reference, batch, model(batch), scores)
    allowed, allowed_rms = total.tolerances(precision)
    return Check(
        **asdict(total),
        name=inputs.description,
        allowed=allowed,
        allowed_rms=allowed_rms,
        passed=total.is_within(precision),
    )


def _refuses_not_finite(model: Model) -> bool:
    for place, value in ((0, np.nan), (-1, np.inf), (model.input.bytes // 12, -np.inf)):
        tensor = np.full(model.input.shape, 0.5, np.float32)
        tensor.flat[place] = value
        try:
            model(tensor)
        except TvmsegError as error:
            if str(error) != NOT_FINITE:
                raise
        else:
            return False
    return True
