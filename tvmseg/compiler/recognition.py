"""Reads the method's arrays out of a graph, for the peers, the pictures and `--c`."""

from math import prod

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.functions import bindings
from tvmseg.compiler.ops import ZERO, Dense, Op, Select, Transform, operator_name, shape_of
from tvmseg.compiler.passes.fuse_dense import fuse_dense
from tvmseg.compiler.pipeline import analysis_passes
from tvmseg.compiler.threshold import match_threshold
from tvmseg.interrupts import deferred_interrupts
from tvmseg.method import Layer, Method, Spectrum


@deferred_interrupts()
def recognise(module: tvm.IRModule) -> Method | None:
    """The method in an imported module; None if the graph is anything more or less."""
    return method_of(tvm.transform.Sequential(analysis_passes())(module)["main"])


def method_of(analysed: relax.Function) -> Method | None:
    """The same, from a function that has been through the analysis passes."""
    (function,) = fuse_dense()(tvm.IRModule.from_expr(analysed)).functions.values()
    *calls, last = [binding.value for binding in bindings(function)] or [None]
    threshold = match_threshold(last) if operator_name(last) else None
    ops = [Op.match(call) for call in calls]
    ops = [op for op in ops if not (isinstance(op, Select) and op.is_reshape)]
    if threshold is None or len(ops) < 3 or any(op is None for op in ops):
        return None
    first, *middle, final = ops
    scatter = middle.pop() if isinstance(middle[-1], Select) else None
    layers = [op for op in middle if isinstance(op, Dense) and len(op.index) == 1]
    forward, inverse = _bases(first, inverse=False), _bases(final, inverse=True)
    if not layers or len(layers) != len(middle) or forward is None or inverse is None:
        return None
    if not all(map(_reads_all, layers[1:])):
        return None

    if isinstance(scatter, Select):
        sources = scatter.index.ravel()
    else:
        sources = final.index[0] if isinstance(final, Dense) else np.arange(len(layers[-1].bias))
    places = np.flatnonzero(sources != ZERO)
    if not np.array_equal(np.sort(sources[places]), np.arange(len(layers[-1].bias))):
        return None
    return Method(
        Spectrum(forward, layers[0].index[0]),
        tuple(Layer(op.weight, op.bias, op.relu) for op in layers),
        Spectrum(inverse, places[np.argsort(sources[places])]),
        threshold.value,
    )


def _reads_all(dense: Dense) -> bool:
    return np.array_equal(dense.index.ravel(), np.arange(prod(shape_of(dense.data))))


def _bases(op: Op | None, *, inverse: bool) -> tuple[np.ndarray, ...] | None:
    """For each axis, [frequencies, cells]. The transform of a 1-D signal is a bare dense layer."""
    if isinstance(op, Transform):
        if prod(n for axis, n in enumerate(op.shape) if axis not in op.axes) > 1:
            return None
        matrices = list(op.axes.values())
    elif isinstance(op, Dense) and len(op.index) == 1 and not (op.relu or op.bias.any()):
        if not (inverse or _reads_all(op)):
            return None
        matrices = [op.weight.T]
    else:
        return None
    return tuple(np.ascontiguousarray(matrix.T if inverse else matrix) for matrix in matrices)
