"""The ONNX graph that an expert would give a peer: nothing that the mask throws away.

    products on the touched rows → gather → dense layers → gather → products → threshold

Where several spellings do the same, this is the one that ran fastest.
"""

import math
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tvmseg.method import Method
from tvmseg.reports.peers.products import plan_products

_OPSET = 17
_IR_VERSION = 8


def hand_pruned_model(
    method: Method, input_shape: tuple[int, ...], output_shape: tuple[int, ...]
) -> onnx.ModelProto:
    """Spell `method` in ONNX. The two shapes are the method's own, with any unit axes."""
    forward, inverse = method.forward, method.inverse
    graph = _GraphWriter()

    x = _transform(graph, "input", forward.bases)
    x = _gather(graph, graph.add("Reshape", x, np.array([1, -1])), forward.positions)

    for layer in method.layers:
        x = graph.add("Gemm", x, layer.weight, layer.bias)
        if layer.relu:
            x = graph.add("Relu", x)

    # A scatter into zeros is slower than a gather in which the empty cells read one extra zero.
    x = graph.add("Concat", x, np.zeros((1, 1), np.float32), axis=1)
    count = len(inverse.positions)
    sources = np.full(math.prod(inverse.touched), count)
    sources[inverse.positions] = np.arange(count)
    x = _gather(graph, x, sources)

    x = _transform(graph, x, [basis.T for basis in inverse.bases])
    # Reshaping the output itself would copy it.
    x = graph.add("Reshape", x, np.array(output_shape))
    mask = graph.add("Greater", x, np.array(method.threshold, np.float32))

    inputs = [helper.make_tensor_value_info("input", TensorProto.FLOAT, input_shape)]
    outputs = [helper.make_tensor_value_info(mask, TensorProto.BOOL, output_shape)]
    return helper.make_model(
        helper.make_graph(graph.nodes, "hand_pruned", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )


class _GraphWriter:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *operands: str | np.ndarray, axis: int | None = None) -> str:
        """Append a node, whose operands are names or constants, and return its result's name."""
        names = [name if isinstance(name, str) else self._constant(name) for name in operands]
        result = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], axis=axis))
        return result

    def _constant(self, array: np.ndarray) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def _transform(graph: _GraphWriter, x: str, matrices: Sequence[np.ndarray]) -> str:
    for product in plan_products(matrices):
        x = graph.add("Reshape", x, np.array(product.operand_shape))
        x = graph.add("MatMul", *product.operands(x))
    return x


def _gather(graph: _GraphWriter, row: str, indices: np.ndarray) -> str:
    # ONNX Runtime's Gather copies each element as a block, several times slower than this.
    return graph.add("GatherElements", row, indices[np.newaxis].astype(np.int64), axis=1)
