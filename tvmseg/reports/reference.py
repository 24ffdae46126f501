"""The source model under ONNX Runtime, which shares no code with the compiler."""

import numpy as np
import onnx

from tvmseg.errors import TvmsegError, first_line
from tvmseg.onnx_file import input_spec
from tvmseg.reports.onnx_session import open_session
from tvmseg.runtime.manifest import NOT_FINITE, TensorSpec
from tvmseg.runtime.model import Model

SCORES_SIDE = {"Greater": 0, "GreaterOrEqual": 0, "Less": 1, "LessOrEqual": 1}


class ReferenceModel(Model):
    def __init__(self, model: onnx.ModelProto) -> None:
        source, comparison = input_spec(model), _final_comparison(model)
        names = [model.graph.output[0].name, *comparison]
        exposed = onnx.ModelProto()
        exposed.CopyFrom(model)
        exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in comparison)
        try:
            self._session = open_session(exposed)
            values = self._session.run(names, {source.name: np.zeros(source.shape, np.float32)})
        except Exception as error:  # ONNX Runtime's errors share no other base class.
            raise TvmsegError(
                f"ONNX Runtime cannot run the model ({first_line(error)}); export it again"
            ) from error
        output, *compared = (
            TensorSpec(name=name, shape=value.shape, dtype=value.dtype.name)
            for name, value in zip(names, values, strict=True)
        )
        has_threshold = bool(compared) and values[2].size == 1
        self.threshold = float(values[2].item()) if has_threshold else None
        super().__init__(source, output, compared[0] if has_threshold else None, "ONNX Runtime")

    def _execute(self, entry: str, inputs: np.ndarray, outputs: np.ndarray) -> None:
        if not np.isfinite(inputs).all():
            raise TvmsegError(NOT_FINITE)
        for number, tensor in enumerate(inputs):
            feed = {self.input.name: tensor}
            (outputs[number],) = self._session.run([self.results[entry].name], feed)


def _final_comparison(model: onnx.ModelProto) -> list[str]:
    """The names of the scores and of the threshold, if the output is `scores > threshold`."""
    producers = {name: node for node in model.graph.node for name in node.output}
    node = producers.get(model.graph.output[0].name)
    while node and node.op_type == "Identity":
        node = producers.get(node.input[0])
    if not node or node.op_type not in SCORES_SIDE:
        return []
    side = SCORES_SIDE[node.op_type]
    return [node.input[side], node.input[1 - side]]
