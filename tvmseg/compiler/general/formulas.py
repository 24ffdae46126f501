"""Formulas for the few operators whose own in TVM will not do."""

from functools import reduce
from math import nan, prod
from operator import mul

from tvm import relax, te, tirx, topi

from tvmseg.compiler.ops import array_of

LARGEST_POWER = 8


def _power(builder: relax.BlockBuilder, call: relax.Call) -> relax.Expr:
    """Small whole powers are products, and half powers are square roots."""
    base, constant = call.args[0], array_of(call.args[1])
    exponent = nan
    if constant is not None and constant.size == 1 and constant.ndim <= base.ty.ndim:
        exponent = constant.item() if constant.dtype.kind == "f" else nan
    if abs(exponent) not in (0.5, *range(1, LARGEST_POWER + 1)):
        # Given the exponent as a number instead of a tensor, TVM would print warnings.
        return builder.call_te(topi.power, *call.args)

    def element(x: tirx.Expr) -> tirx.Expr:
        if abs(exponent) == 0.5:
            return tirx.sqrt(x) if exponent > 0 else tirx.rsqrt(x)
        return reduce(mul, [x if exponent > 0 else 1 / x] * int(abs(exponent)))

    def power(x: te.Tensor) -> te.Tensor:
        return te.compute(x.shape, lambda *at: element(x(*at)))

    return builder.call_te(power, base)


def _group_norm(builder: relax.BlockBuilder, call: relax.Call) -> relax.Expr:
    """Centre before squaring. TVM's mean(x²) - mean(x)² cancels when the mean is large."""
    attrs, rank = call.attrs, call.args[0].ty.ndim
    channel, groups = attrs.channel_axis % rank, attrs.num_groups
    axes = [int(axis) % rank for axis in attrs.axes]
    reduced = sorted([channel + 1, *(axis + (axis > channel) for axis in axes)])

    def group_norm(x: te.Tensor, gamma: te.Tensor, beta: te.Tensor) -> te.Tensor:
        before, channels, after = x.shape[:channel], x.shape[channel], x.shape[channel + 1 :]
        wide = "float64" if x.dtype == "float64" else "float32"
        grouped = topi.reshape(x, [*before, groups, channels // groups, *after]).astype(wide)
        count = tirx.Cast(wide, prod(grouped.shape[axis] for axis in reduced))
        centred = grouped - topi.sum(grouped, reduced, keepdims=True) / count
        variance = topi.sum(centred * centred, reduced, keepdims=True) / count
        normal = centred * topi.rsqrt(variance + tirx.const(attrs.epsilon, wide))
        y = topi.reshape(normal, x.shape).astype(x.dtype)
        return te.compute(x.shape, lambda *at: y(*at) * gamma[at[channel]] + beta[at[channel]])

    return builder.call_te(group_norm, *call.args)


FORMULAS = {"relax.power": _power, "relax.nn.group_norm": _group_norm}
