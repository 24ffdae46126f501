"""One ONNX node to Relax, through the converters of TVM's importer."""

import numpy as np
from tvm import relax
from tvm.relax.frontend.onnx import onnx_frontend

from tvmseg.compiler.frontend.node import Node, Refusal, Value, is_constant
from tvmseg.compiler.rewriting import has_static_shape

CONVERTERS = onnx_frontend._get_convert_map()
# TVM goes by an operator's name alone, and would take anyone's `Relu` for ONNX's.
MICROSOFT = {"Gelu", "FastGelu", "BiasGelu", "SkipLayerNormalization"}
DYNAMIC = "gives a tensor whose shape depends on the input's values; export it with fixed shapes"


def has_converter(node: Node) -> bool:
    if node.domain:
        return node.domain == "com.microsoft" and node.operator in MICROSOFT
    return node.operator in CONVERTERS


def convert(blocks: relax.BlockBuilder, node: Node) -> list[Value]:
    inputs = onnx_frontend.onnx_input(map(to_relax, node.inputs))
    attributes = {k: tuple(v) if isinstance(v, list) else v for k, v in node.attributes.items()}
    attributes["tvm_custom"] = {"name": node.operator, "num_outputs": node.outputs}
    converter = CONVERTERS[node.operator].get_converter(node.opset)
    result = blocks.normalize(converter(blocks, inputs, attributes, [{}, {}]))
    if isinstance(result, relax.Tuple):
        results = list(result.fields)
    elif isinstance(result.ty, relax.TupleType):
        result = blocks.emit(result)
        results = [relax.TupleGetItem(result, n) for n in range(len(result.ty.fields))]
    else:
        results = [result]
    if len(results) < node.outputs:
        raise Refusal(f"has {node.outputs} outputs, more than TVM makes; export it with fewer")
    return [bind(blocks, each) for each in results[: node.outputs]]


def bind(blocks: relax.BlockBuilder, expr: relax.Expr) -> Value:
    variable = expr if isinstance(expr, relax.Var) else blocks.emit(expr)
    if not isinstance(variable.ty, relax.TensorType) or not has_static_shape(variable):
        raise Refusal(DYNAMIC)
    return variable


def to_relax(value: Value) -> relax.Expr | None:
    if isinstance(value, list):
        return relax.Tuple([to_relax(item) for item in value])
    if value is None or not is_constant(value):
        return value
    return relax.const(np.asarray(value, order="C"), value.dtype.name)
