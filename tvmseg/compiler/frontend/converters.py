"""One ONNX node to Relax, through the converters of TVM's importer."""

from typing import Any

import numpy as np
from onnx import helper
from tvm import relax
from tvm.relax.frontend.onnx import onnx_frontend

from tvmseg.compiler.frontend.node import Node, Refusal, Value, check_size, is_constant, shape
from tvmseg.compiler.functions import has_static_shape
from tvmseg.onnx_names import quoted

CONVERTERS = onnx_frontend._get_convert_map()
# TVM goes by an operator's name alone, and would take anyone's `Relu` for ONNX's.
MICROSOFT = {"Gelu", "FastGelu", "BiasGelu"}
DYNAMIC = "gives a tensor whose shape depends on the input's values; export it with fixed shapes"
# They choose a float8's rounding or a sum's precision, or repeat what the shapes say.
HARMLESS = {"saturate", "round_mode", "stash_type", "kernel_shape"}


class _Attributes(dict[str, Any]):
    """Notes which ones a converter looks at, since many ignore what later opsets added."""

    def __init__(self, node: Node) -> None:
        given, known = node.attributes, node.schema.attributes if node.schema else {}
        super().__init__({k: tuple(v) if isinstance(v, list) else v for k, v in given.items()})
        defaults = {k: helper.get_attribute_value(v.default_value) for k, v in known.items()}
        self.unread = {name for name in given if given[name] != defaults.get(name)} - HARMLESS

    def __getitem__(self, name: str) -> Any:
        self.unread.discard(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def has_converter(node: Node) -> bool:
    if node.domain:
        return node.domain == "com.microsoft" and node.operator in MICROSOFT
    return node.operator in CONVERTERS


def convert(blocks: relax.BlockBuilder, node: Node) -> list[Value]:
    inputs = onnx_frontend.onnx_input(map(to_relax, node.inputs))
    attributes = _Attributes(node)
    attributes["tvm_custom"] = {"name": node.operator, "num_outputs": node.outputs}
    converter = CONVERTERS[node.operator].get_converter(node.opset)
    result = blocks.normalize(converter(blocks, inputs, attributes, [{}, {}]))
    if attributes.unread:
        raise Refusal(
            f"has the attribute {quoted(min(attributes.unread))}, which TVM would ignore; "
            "export it without that, or with other operators"
        )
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
    check_size(shape(variable))
    return variable


def to_relax(value: Value) -> relax.Expr | None:
    if isinstance(value, list):
        return relax.Tuple([to_relax(item) for item in value])
    if value is None or not is_constant(value):
        return value
    return relax.const(np.asarray(value, order="C"), value.dtype.name)
