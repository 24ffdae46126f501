"""Executes a bundle's machine code and compares it with the model that it was compiled from."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from tvmseg.errors import TvmsegError
from tvmseg.onnx_file import read_model
from tvmseg.progress import track
from tvmseg.reports.batching import whole_inputs
from tvmseg.reports.comparison import Difference, compare
from tvmseg.reports.inputs import Inputs, Paths, extreme_inputs, in_batches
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
    """Of the group of inputs."""
    output: str
    """Its name in the ONNX file."""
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
    """For each group of inputs, one for each output."""
    refuses_not_finite: bool

    @property
    def has_several_outputs(self) -> bool:
        return len({check.output for check in self.checks}) > 1


def verify(
    bundle: str | Path | Bundle, data: Paths = (), *, device: str | None = None
) -> Verification:
    """Raises if the code cannot be executed; a mismatch is a result that has not `passed`."""
    bundle = Bundle.open(bundle)
    manifest = bundle.manifest
    source, onnx_file = manifest.inputs[0], bundle.folder / SOURCE
    # A sigmoid or a softmax would blow the rounding of huge values up to its whole range.
    size = 1 if any(kernel.general for kernel in bundle.build_log.kernels) else HUGE
    typical = whole_inputs(data, source, onnx_file, TYPICAL_INPUTS)
    reference = ReferenceModel(read_model(onnx_file))
    with open_model(bundle, device) as model:
        checks = [
            check
            for group in (typical, *extreme_inputs(source.sample_shape, size))
            for check in _checks(model, reference, group, manifest.precision)
        ]
        refuses = _refuses_not_finite(model)
    return Verification(
        passed=refuses and all(check.passed for check in checks),
        target=manifest.target.name,
        precision=manifest.precision,
        executed_on=model.place,
        checks=checks,
        refuses_not_finite=refuses,
    )


def _checks(
    model: Model, reference: ReferenceModel, inputs: Inputs, precision: Precision
) -> Iterator[Check]:
    totals = [Difference() for _ in model.results["run"]]
    for _, batch in in_batches(track(inputs.samples, f"Verifying on {inputs.description}")):
        scores = {model.main: model.scores(batch)} if "scores" in model.results else {}
        pairs = zip(reference.expect(batch), model.outputs(batch), strict=True)
        for number, (expected, output) in enumerate(pairs):
            totals[number] += compare(expected, output, scores.get(number))
    for result, total in zip(model.results["run"], totals, strict=True):
        allowed, allowed_rms = total.tolerances(precision)
        yield Check(
            **asdict(total),
            name=inputs.description,
            output=result.name,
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
