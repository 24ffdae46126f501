"""Move a threshold back through the steps that keep or reverse the scores' order.

    sigmoid(2 * Transform(x) + 1) > 0.5  ->  Transform(x) > -0.5
    Transform(x) < t                     ->  -Transform(x) > -t

Only a cell whose score is within rounding of the threshold can change, as in any transform.
"""

from collections.abc import Callable
from math import atanh, isfinite, log

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.affine import Affine, emit_affine, uniform
from tvmseg.compiler.ops import ZERO, Transform, operator_name
from tvmseg.compiler.rewriting import Graph, rewrite_pass
from tvmseg.compiler.threshold import match_comparison

SATURATED = 1e-5
"""This close to its bound, a function's rounding decides over a wide range of scores."""
# For each increasing function: the open range in which it can be inverted, and its inverse.
INVERSES: dict[str, tuple[float, float, Callable[[float], float]]] = {
    "relax.sigmoid": (SATURATED, 1 - SATURATED, lambda share: log(share / (1 - share))),
    "relax.tanh": (SATURATED - 1, 1 - SATURATED, atanh),
    "relax.exp": (0, np.inf, log),
    "relax.nn.relu": (0, np.inf, float),
}


def move_threshold() -> tvm.transform.Pass:
    return rewrite_pass("MoveThreshold", _move)


def _move(graph: Graph, call: relax.Call) -> relax.Expr | None:
    comparison = match_comparison(call)
    if comparison is None:
        return None
    # The mask is sign × scores > sign × limit.
    scores, sign, limit = comparison
    index, steps = None, int(sign < 0)
    while True:
        affine = Affine.of(graph, scores)
        scale, shift = uniform(affine.scale), uniform(affine.shift)
        if not scale or shift is None or affine.index.min() == ZERO:
            return None
        index = affine.index if index is None else affine.index.ravel()[index]
        sign, limit, steps = sign * np.sign(scale), (limit - shift) / scale, steps + affine.steps
        source = graph.definition(affine.source)
        if operator_name(source) not in INVERSES:
            break
        low, high, invert = INVERSES[operator_name(source)]
        is_positive_part = operator_name(source) == "relax.nn.relu" and sign > 0 and limit == 0
        if not (low < limit < high or is_positive_part):
            return None
        scores, limit, steps = source.args[0], invert(limit), steps + 1
    if not steps or not Transform.match(source) or not isfinite(limit) or abs(limit) > 1e30:
        return None
    scores = emit_affine(graph, graph.select(affine.source, index), sign, 0.0)
    return graph.builder.emit(relax.op.greater(scores, relax.const(sign * limit, "float32")))
