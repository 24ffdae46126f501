"""Composite operators in plain arithmetic, where TVM's spelling is opaque, inexact or wrong."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from tvm import relax

from tvmseg.compiler.frontend.builder import Builder, Lowering
from tvmseg.compiler.frontend.node import Node, Refusal, Value, dtype, is_constant, shape


def _like(number: float, value: Value) -> np.ndarray:
    return np.array(number, dtype(value))


def _scaled(builder: Builder, value: Value, factor: float) -> Value:
    if dtype(value).kind in "iu" and factor % 1:
        raise Refusal("scales integers by a fraction; export it in float32")
    return value if factor == 1 else builder.op("Mul", value, _like(factor, value))


def _gemm(builder: Builder, node: Node) -> list[Value]:
    """TVM puts alpha on the first operand, even where the second could take it for free."""
    operands = list(node.inputs[:2])
    for side, flag in enumerate(("transA", "transB")):
        axes = list(range(len(shape(operands[side]))))
        if node.attributes.get(flag):
            operands[side] = builder.transpose(operands[side], axes[:-2] + axes[-2:][::-1])
    side = 0 if is_constant(operands[0]) else 1
    operands[side] = _scaled(builder, operands[side], node.attributes.get("alpha", 1))
    result, beta = builder.op("MatMul", *operands), node.attributes.get("beta", 1)
    if node.input(2) is None or not beta:
        return [result]
    return [builder.op("Add", result, _scaled(builder, node.input(2), beta))]


def _pairwise(make: Callable[..., relax.Expr], builder: Builder, node: Node) -> list[Value] | None:
    """TVM stacks the operands and reduces them, which does not fuse."""
    if all(map(is_constant, node.inputs)):
        return None
    return [reduce(partial(builder.emit, make), node.inputs)]


def _mean(builder: Builder, node: Node) -> list[Value]:
    total = builder.op("Sum", *node.inputs)
    return [builder.op("Div", total, _like(len(node.inputs), total))]


def _power(builder: Builder, node: Node) -> list[Value] | None:
    """Relax wants the exponent in the base's type."""
    base, exponent = node.inputs
    if dtype(base) == dtype(exponent) or dtype(base).kind != "f":
        return None
    return [builder.op("Pow", base, builder.op("CastLike", exponent, base))]


def _clip(builder: Builder, node: Node) -> list[Value]:
    value, *bounds = node.inputs
    for operator, bound in zip(("Max", "Min"), bounds, strict=False):
        if bound is not None and not (is_constant(bound) and np.isnan(bound)):
            value = builder.op(operator, value, builder.reshape(bound, ()))
    return [value]


def _mean_square(builder: Builder, value: Value, axes: list[int]) -> Value:
    return builder.op("ReduceMean", builder.op("Mul", value, value), np.array(axes))


def _moments(builder: Builder, value: Value, axes: list[int]) -> tuple[Value, Value, Value]:
    """The mean, what is left without it, and the variance.

    TVM subtracts the squared mean from the mean square, which leaves only rounding where the mean
    dwarfs the spread.
    """
    mean = builder.op("ReduceMean", value, np.array(axes))
    centred = builder.op("Sub", value, mean)
    return mean, centred, _mean_square(builder, centred, axes)


def _inverse_spread(builder: Builder, node: Node, variance: Value) -> Value:
    epsilon = _like(node.attributes.get("epsilon", 1e-5), variance)
    return builder.op("Reciprocal", builder.op("Sqrt", builder.op("Add", variance, epsilon)))


def _layer_norm(builder: Builder, node: Node) -> list[Value]:
    """TVM also takes the axes from the scale's rank, and gives zeros for the statistics."""
    data, rank = node.inputs[0], len(shape(node.inputs[0]))
    axes = list(range(normalize_axis_index(node.attributes.get("axis", -1), rank), rank))
    stashed = builder.op("Cast", data, to=node.attributes.get("stash_type", 1))
    if node.operator == "RMSNormalization":
        mean, centred, variance = None, stashed, _mean_square(builder, stashed, axes)
    else:
        mean, centred, variance = _moments(builder, stashed, axes)
    inverse = _inverse_spread(builder, node, variance)
    normal = builder.op("CastLike", builder.op("Mul", centred, inverse), data)
    result = builder.op("Mul", normal, node.inputs[1])
    if node.input(2) is not None:
        result = builder.op("Add", result, node.input(2))
    return [result, mean, inverse][: node.outputs]


def _standardise(builder: Builder, node: Node) -> list[Value]:
    """TVM leaves the epsilon out, and so divides by zero where the values are all alike."""
    _, centred, variance = _moments(builder, node.inputs[0], node.attributes.get("axes", [0, 2, 3]))
    epsilon = _like(node.attributes.get("epsilon", 1e-9), variance)
    return [builder.op("Div", centred, builder.op("Add", builder.op("Sqrt", variance), epsilon))]


def _batch_norm(builder: Builder, node: Node) -> list[Value]:
    if node.attributes.get("training_mode") or node.outputs > 1:
        raise Refusal("is in training mode; export the model after calling its eval()")
    data = node.inputs[0]
    per_channel = (-1, *[1] * (len(shape(data)) - 2))
    scale, bias, mean, variance = (
        builder.op("CastLike", builder.op("Reshape", value, np.array(per_channel)), data)
        for value in node.inputs[1:]
    )
    factor = builder.op("Mul", scale, _inverse_spread(builder, node, variance))
    return [builder.op("Add", builder.op("Mul", builder.op("Sub", data, mean), factor), bias)]


def _running_sum(builder: Builder, node: Node) -> list[Value] | None:
    """TVM's needs its virtual machine. Each round here doubles how far back a sum reaches."""
    total, axis = node.inputs
    if is_constant(total) or not is_constant(axis):
        return None
    axis = normalize_axis_index(axis.item(), len(shape(total)))
    length, direction = shape(total)[axis], -1 if node.attributes.get("reverse") else 1
    zeros = np.zeros((*shape(total)[:axis], 1, *shape(total)[axis + 1 :]), dtype(total))

    def shifted(value: Value, distance: int) -> Value:
        sources = np.arange(length) - direction * distance
        index = np.where((sources >= 0) & (sources < length), sources, length)
        return builder.take(builder.op("Concat", value, zeros, axis=axis), index, axis)

    for power in range((length - 1).bit_length()):
        total = builder.op("Add", total, shifted(total, 1 << power))
    return [shifted(total, 1) if node.attributes.get("exclusive") else total]


LOWERINGS: dict[str, Lowering] = {
    "Gemm": _gemm,
    "Sum": partial(_pairwise, relax.op.add),
    "Max": partial(_pairwise, relax.op.maximum),
    "Min": partial(_pairwise, relax.op.minimum),
    "Mean": _mean,
    "Pow": _power,
    "CumSum": _running_sum,
    "Clip": _clip,
    "LayerNormalization": _layer_norm,
    "RMSNormalization": _layer_norm,
    "MeanVarianceNormalization": _standardise,
    "BatchNormalization": _batch_norm,
}
