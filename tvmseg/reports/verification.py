"""Executes a bundle's machine code and compares it with the model that it was compiled from."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from tvmseg.encodings import BYTE_GRIDS, UNKNOWN
from tvmseg.errors import TvmsegError
from tvmseg.onnx_file import read_model
from tvmseg.progress import track
from tvmseg.reports.batching import whole_inputs
from tvmseg.reports.comparison import Difference, compare
from tvmseg.reports.inputs import Inputs, Paths, byte_extremes, extreme_inputs, in_batches
from tvmseg.reports.layout import GraphView, decoded, encoded, graph_interface
from tvmseg.reports.precision_cost import CostTally, PrecisionCost
from tvmseg.reports.reference import ReferenceModel
from tvmseg.runtime.bundle import SOURCE, Bundle
from tvmseg.runtime.devices import open_model
from tvmseg.runtime.interface import Interface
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
    cost: PrecisionCost | None
    """On the typical inputs; None unless the main output is a mask."""
    invalid_inputs: str | None
    """What the code has to refuse, in words; None if every input is valid."""
    refuses_invalid: bool

    @property
    def has_several_outputs(self) -> bool:
        return len({check.output for check in self.checks}) > 1


def verify(
    bundle: str | Path | Bundle, data: Paths = (), *, device: str | None = None
) -> Verification:
    """Raises if the code cannot be executed; a mismatch is a result that has not `passed`."""
    bundle = Bundle.open(bundle)
    manifest, interface = bundle.manifest, graph_interface(bundle)
    shape, onnx_file = interface.input.sample_shape, bundle.folder / SOURCE
    # A sigmoid or a softmax would blow the rounding of huge values up to its whole range.
    size = 1 if bundle.build_log.has_general else HUGE
    grid = BYTE_GRIDS.get(interface.encoding)
    extremes = [byte_extremes(shape, grid)] if grid else extreme_inputs(shape, size)
    # Every place in a batch gets a sample of its own.
    typical = whole_inputs(data, interface, onnx_file, max(TYPICAL_INPUTS, manifest.batch))
    reference, tally = ReferenceModel(read_model(onnx_file)), CostTally()
    with open_model(bundle, device) as model:
        view = GraphView(model, interface)
        checks = [*_checks(view, reference, typical, manifest.precision, tally)]
        for group in extremes:
            checks += _checks(view, reference, group, manifest.precision)
        invalid, values = _invalid_values(interface)
        refuses = _refuses(model, values, bundle.interface)
    return Verification(
        passed=refuses and all(check.passed for check in checks),
        target=manifest.target.name,
        precision=manifest.precision,
        executed_on=model.place,
        checks=checks,
        cost=tally.cost(),
        invalid_inputs=invalid,
        refuses_invalid=refuses,
    )


def _checks(
    model: GraphView,
    reference: ReferenceModel,
    inputs: Inputs,
    precision: Precision,
    tally: CostTally | None = None,
) -> Iterator[Check]:
    totals = [Difference() for _ in model.results["run"]]
    tracked = track(inputs.samples, f"Verifying on {inputs.description}")
    for samples, batch in in_batches(tracked, model.full_call):
        scores = {model.main: model.scores(batch)} if "scores" in model.results else {}
        expected, outputs = reference.expect(decoded(batch, model.encoding)), model.outputs(batch)
        for number, pair in enumerate(zip(expected, outputs, strict=True)):
            totals[number] += compare(*pair, scores.get(number))
        if tally:
            tally.add(samples, expected[model.main], outputs[model.main], scores.get(model.main))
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


def _invalid_values(interface: Interface) -> tuple[str | None, list[float]]:
    grid = BYTE_GRIDS.get(interface.encoding)
    if grid is None:
        return "NaN and infinity", [np.nan, np.inf, -np.inf]
    limits = np.iinfo(grid.dtype)
    edges = np.array([grid.full + 1, min(0, grid.unknown or 0) - 1, limits.min, limits.max])
    invalid = edges[(limits.min <= edges) & (edges <= limits.max) & ~grid.accepts(edges)]
    return f"bytes other than {grid.description}" if invalid.size else None, invalid.tolist()


def _refuses(model: Model, values: list[float], interface: Interface) -> bool:
    """Each value in one cell of a whole call, so that the compiled code is what refuses it."""
    source, (_, message) = interface.input, interface.refusal
    places = 0, -1, source.elements // 3, source.elements // 2
    for place, value in zip(places, values, strict=False):
        tensor = encoded(np.full(source.shape, UNKNOWN, np.float32), interface.encoding)
        tensor.flat[place] = value
        try:
            model(tensor)
        except TvmsegError as error:
            if str(error) != message:
                raise
        else:
            return False
    return True
