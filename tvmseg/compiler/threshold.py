"""Recognises the comparison that turns scores into a mask."""

from dataclasses import dataclass

import numpy as np
from tvm import relax

from tvmseg.compiler.ops import array_of, dtype_of, operator_name, shape_of

# For each comparison: which argument has to be the larger, and whether equality counts.
COMPARISONS = {
    "relax.greater": (0, False),
    "relax.greater_equal": (0, True),
    "relax.less": (1, False),
    "relax.less_equal": (1, True),
}


@dataclass(frozen=True)
class Threshold:
    """mask = scores > value."""

    scores: relax.Expr
    value: float


def match_threshold(call: relax.Expr) -> Threshold | None:
    scores, sign, limit = match_comparison(call) or (None, 0, 0)
    return Threshold(scores, limit) if sign > 0 else None


def match_comparison(call: relax.Expr) -> tuple[relax.Expr, int, float] | None:
    """The scores, a sign and a limit, if the call is `sign × scores > sign × limit`."""
    if operator_name(call) not in COMPARISONS:
        return None
    larger, or_equal = COMPARISONS[operator_name(call)]
    for side, sign in ((larger, 1), (1 - larger, -1)):
        scores, limit = call.args[side], array_of(call.args[1 - side])
        if limit is None or limit.size != 1 or dtype_of(scores) != "float32":
            continue
        if shape_of(scores) != shape_of(call):
            continue
        value = sign * limit.ravel()[0]
        if or_equal:
            # The float just below zero is a denormal, which 32-bit NEON would read as zero.
            below = np.nextafter(value, np.float32(-np.inf))
            value = below if value else -np.finfo(np.float32).tiny
        return scores, sign, sign * float(value)
    return None
