"""What ONNX's own libraries say of one node: its results' types, and their values."""

from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tvmseg.compiler.frontend.node import Node, Value, element_type, is_constant, shape, size
from tvmseg.onnx_file import SHAPE_DATA, declared_shape


class Type(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype


def infer(node: Node) -> list[Type | None]:
    """None for a result whose shape does not follow from the inputs' types and short constants."""
    inputs, proto = node.named_inputs(), node.to_proto()
    if node.schema is None or any(isinstance(value, list) for value in inputs.values()):
        return [None] * node.outputs
    data = {
        name: numpy_helper.from_array(value, name)
        for name, value in inputs.items()
        if is_constant(value) and size(value) <= SHAPE_DATA
    }
    opsets = [helper.make_opsetid("", node.opset)]
    types = {name: type_proto(value) for name, value in inputs.items()}
    results = onnx.shape_inference.infer_node_outputs(node.schema, proto, types, data, None, opsets)
    return [_static(results.get(name, onnx.TypeProto())) for name in proto.output]


def evaluate(node: Node) -> list[Value]:
    """The results of a node whose inputs are all constant."""
    proto = node.to_proto()
    alone = helper.make_graph([proto], "alone", [], [])
    with np.errstate(all="ignore"):
        evaluator = ReferenceEvaluator(alone, opsets={"": node.opset})
        results = evaluator.run(list(proto.output), node.named_inputs())
    return [value if isinstance(value, list) else np.asarray(value) for value in results]


def type_proto(value: Value) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(element_type(value), shape(value))


def _static(proto: onnx.TypeProto) -> Type | None:
    tensor = proto.tensor_type
    if not tensor.HasField("shape") or not all(a.HasField("dim_value") for a in tensor.shape.dim):
        return None
    lengths = declared_shape(onnx.ValueInfoProto(type=proto))
    return Type(lengths, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
