"""The source model under ONNX Runtime, which shares no code with the compiler."""

import numpy as np
import onnx

from tvmseg.errors import TvmsegError, first_line
from tvmseg.onnx_file import input_spec
from tvmseg.reports.onnx_session import open_session
from tvmseg.runtime.interface import NOT_FINITE, Interface, TensorSpec
from tvmseg.runtime.model import Model

LARGER_SIDE = {"Greater": 0, "GreaterOrEqual": 0, "Less": 1, "LessOrEqual": 1}
KEEP_CELL_ORDER = {"Identity", "Cast", "Not", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}


class ReferenceModel(Model):
    def __init__(self, model: onnx.ModelProto) -> None:
        source = input_spec(model)
        self._sides = _compared(model, through=KEEP_CELL_ORDER)
        names = [model.graph.output[0].name, *self._sides]
        exposed = onnx.ModelProto()
        exposed.CopyFrom(model)
        exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in self._sides)
        try:
            self._session = open_session(exposed)
            values = self._session.run(names, {source.name: np.zeros(source.shape, np.float32)})
        except Exception as error:  # ONNX Runtime's errors share no other base class.
            raise TvmsegError(
                f"ONNX Runtime cannot run the model ({first_line(error)}); export it again"
            ) from error
        output, *sides = (
            TensorSpec(name=name, shape=value.shape, dtype=value.dtype.name)
            for name, value in zip(names, values, strict=True)
        )
        has_scores = _compared(model, through={"Identity"}) and values[2].size == 1
        interface = Interface.of(source, output, sides[0] if has_scores else None)
        super().__init__(interface, "ONNX Runtime")

    def compared(self, inputs: np.ndarray) -> np.ndarray | None:
        """If the output is `a > b` cell for cell, however cast or reshaped: [a, b], flat."""
        if not self._sides:
            return None
        feeds = ({self.input.name: tensor.reshape(self.input.shape)} for tensor in inputs)
        pairs = [np.broadcast_arrays(*self._session.run(self._sides, feed)) for feed in feeds]
        return np.stack(pairs, axis=1).reshape(2, -1).astype(np.float64)

    def _execute(self, entry: str, inputs: np.ndarray, outputs: np.ndarray) -> None:
        if not np.isfinite(inputs).all():
            raise TvmsegError(NOT_FINITE)
        for number, tensor in enumerate(inputs):
            feed = {self.input.name: tensor}
            (outputs[number],) = self._session.run([self.results[entry].name], feed)


def _compared(model: onnx.ModelProto, through: set[str]) -> list[str]:
    """The names of `a` and `b`, if only the operators `through` follow a last `a > b`."""
    producers = {name: node for node in model.graph.node for name in node.output}
    node = producers.get(model.graph.output[0].name)
    while node and node.op_type in through:
        node = producers.get(node.input[0])
    if not node or node.op_type not in LARGER_SIDE:
        return []
    side = LARGER_SIDE[node.op_type]
    return [node.input[side], node.input[1 - side]]
