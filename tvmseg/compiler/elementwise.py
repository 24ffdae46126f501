"""The float32 operators that treat each element on its own."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from tvm import relax

from tvmseg.compiler.ops import array_of, dtype_of, operator_name, shape_of


def _names(text: str) -> set[str]:
    return {f"relax.{name}" for name in text.split()}


ZERO_IF_ALL_ARE = _names(
    "add subtract maximum minimum negative abs sign square sqrt sin tanh erf floor ceil round "
    "nn.relu nn.leakyrelu nn.gelu nn.gelu_tanh nn.silu"
)
OTHERS = _names("multiply divide power clip exp log cos rsqrt sigmoid nn.softplus")


def operands_of(call: relax.Expr) -> list[relax.Expr]:
    """The tensors that an elementwise call reads; none for any other call."""
    if operator_name(call) not in ZERO_IF_ALL_ARE | OTHERS or dtype_of(call) != "float32":
        return []
    return [arg for arg in call.args if isinstance(arg.ty, relax.TensorType)]


def vanishes(call: relax.Call, zeros: Sequence[np.ndarray | np.bool_]) -> np.ndarray:
    """Where the result is zero, given where each operand is."""
    name = operator_name(call)
    result: np.ndarray | np.bool_ = np.False_
    if name in ZERO_IF_ALL_ARE:
        result = reduce(np.logical_and, zeros)
    elif name == "relax.multiply":
        result = zeros[0] | zeros[1]
    elif name == "relax.divide" and array_of(call.args[1]) is not None:
        result = zeros[0] & ~zeros[1]
    return np.broadcast_to(result, shape_of(call))
