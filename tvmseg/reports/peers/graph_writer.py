"""Writes an ONNX graph one node at a time."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

INPUT = "input"
_OPSET = 17
_IR_VERSION = 8


class GraphWriter:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, operator: str, *operands: str | np.ndarray, **attributes: int) -> str:
        """Append a node, whose operands are names or constants, and return its result's name."""
        domain, _, operator = operator.rpartition(".")
        names = [name if isinstance(name, str) else self._constant(name) for name in operands]
        result = f"{operator.lower()}_{len(self._nodes)}"
        node = helper.make_node(operator, names, [result], domain=domain)
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        self._nodes.append(node)
        return result

    def _constant(self, array: np.ndarray) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def model(
        self, input_shape: tuple[int, ...], mask: str, mask_shape: tuple[int, ...]
    ) -> onnx.ModelProto:
        inputs = [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, input_shape)]
        outputs = [helper.make_tensor_value_info(mask, TensorProto.BOOL, mask_shape)]
        domains = sorted({node.domain for node in self._nodes})
        return helper.make_model(
            helper.make_graph(self._nodes, "hand_pruned", inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid(name, 1 if name else _OPSET) for name in domains],
            ir_version=_IR_VERSION,
        )
