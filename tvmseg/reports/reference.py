"""The source model under ONNX Runtime, which shares no code with the compiler."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import onnx

from tvmseg.errors import TvmsegError, first_line
from tvmseg.onnx_file import input_spec
from tvmseg.reports.onnx_session import open_session
from tvmseg.runtime.interface import NOT_FINITE, Interface, TensorSpec
from tvmseg.runtime.model import Model

LARGER_SIDE = {"Greater": 0, "GreaterOrEqual": 0, "Less": 1, "LessOrEqual": 1}
KEEP_CELL_ORDER = {"Identity", "Cast", "Not", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}


@dataclass(frozen=True)
class Expectation:
    """One output on a stack of inputs."""

    values: np.ndarray
    sides: np.ndarray | None
    """If the output is `a > b` cell for cell, however cast or reshaped: [a, b], flat."""


class ReferenceModel(Model):
    def __init__(self, model: onnx.ModelProto) -> None:
        source, outputs = input_spec(model), [value.name for value in model.graph.output]
        self._sides = _compared(model, through=KEEP_CELL_ORDER)
        self._names = [*dict.fromkeys(chain(outputs, *self._sides))]
        exposed = onnx.ModelProto()
        exposed.CopyFrom(model)
        declared = {value.name: value for value in model.graph.output}
        del exposed.graph.output[:]
        exposed.graph.output.extend(
            declared.get(name, onnx.ValueInfoProto(name=name)) for name in self._names
        )
        try:
            self._session = open_session(exposed)
            values = self._run({source.name: np.zeros(source.shape, np.float32)})
        except Exception as error:  # ONNX Runtime's errors share no other base class.
            raise TvmsegError(
                f"ONNX Runtime cannot run the model ({first_line(error)}); export it again"
            ) from error
        specs = {name: TensorSpec(name, v.shape, v.dtype.name) for name, v in values.items()}
        main, scores = _main_output(model, specs)
        interface = Interface.of(source, (specs[name] for name in outputs), scores, main)
        super().__init__(interface, "ONNX Runtime")

    def expect(self, inputs: np.ndarray) -> list[Expectation]:
        """For each output."""
        runs = [self._run({self.input.name: each.reshape(self.input.shape)}) for each in inputs]

        def sides(names: list[str]) -> np.ndarray:
            pairs = [np.broadcast_arrays(*(run[name] for name in names)) for run in runs]
            return np.stack(pairs, axis=1).reshape(2, -1).astype(np.float64)

        return [
            Expectation(np.stack([run[spec.name] for run in runs]), sides(names) if names else None)
            for spec, names in zip(self.results["run"], self._sides, strict=True)
        ]

    def _execute(self, entry: str, inputs: np.ndarray, outputs: Sequence[np.ndarray]) -> None:
        if not np.isfinite(inputs).all():
            raise TvmsegError(NOT_FINITE)
        for number, tensor in enumerate(inputs):
            values = self._run({self.input.name: tensor})
            for result, output in zip(self.results[entry], outputs, strict=True):
                output[number] = values[result.name]

    def _run(self, feed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(self._names, self._session.run(self._names, feed), strict=True))


def _main_output(
    model: onnx.ModelProto, specs: dict[str, TensorSpec]
) -> tuple[int, TensorSpec | None]:
    """The first output that compares scores with one number, and those scores."""
    varying = {input_spec(model).name}
    for node in model.graph.node:
        if varying.intersection(node.input) and node.op_type not in ("Shape", "Size"):
            varying.update(node.output)
    # As in a bundle, a constant limit goes before one that the graph computes.
    thresholds = [
        (sides[1] in varying, number, sides[0])
        for number, sides in enumerate(_compared(model, through={"Identity"}))
        if sides and sides[0] in varying and specs[sides[1]].elements == 1
    ]
    if not thresholds:
        return 0, None
    _, number, scores = min(thresholds)
    return number, specs[scores]


def _compared(model: onnx.ModelProto, through: set[str]) -> list[list[str]]:
    """For each output, the names `a` and `b` if only the operators `through` follow `a > b`."""
    producers = {name: node for node in model.graph.node for name in node.output}

    def sides(name: str) -> list[str]:
        node = producers.get(name)
        while node and node.op_type in through:
            node = producers.get(node.input[0])
        if not node or node.op_type not in LARGER_SIDE:
            return []
        side = LARGER_SIDE[node.op_type]
        return [node.input[side], node.input[1 - side]]

    return [sides(output.name) for output in model.graph.output]
