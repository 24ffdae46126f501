"""Run each dense layer once for a chunk of a batch's items, so that they share its weights.

    Dense(x, index[1, n])  ->  unstack(Dense(stack(x), index[items, n]))

A layer's rows are independent, so each item's result is the same. Every other kernel still runs
item by item, and what passes between such kernels stays in the cache.
"""

from dataclasses import replace
from functools import partial
from math import prod

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.functions import bindings
from tvmseg.compiler.machine import pieces
from tvmseg.compiler.memory import tensor_bytes
from tvmseg.compiler.ops import Dense, operator_name, shape_of
from tvmseg.compiler.rewriting import Graph, rewrite_pass
from tvmseg.compiler.stacking import STACK, UNSTACK, is_stacked, stack, stage_numbers, unstack

MOST_ITEMS = 16
CHUNK_BYTES = 1 << 20
"""What a chunk may keep for its items; or as much as the weights that it saves reading again."""


def stack_items(items: int) -> tvm.transform.Pass:
    """For a task that has this many items."""

    def stacked(module: tvm.IRModule, most: int) -> tvm.IRModule:
        # Chunks of even sizes leave the fewest rows of the last one unused.
        chunk = pieces(items, pieces(items, most))
        return rewrite_pass("Stack", partial(_stack, chunk))(module) if chunk > 1 else module

    def rewrite(module: tvm.IRModule, _: tvm.transform.PassContext) -> tvm.IRModule:
        functions = stacked(module, 2).functions.values()
        fitting = [_fitting_items(f) for f in functions if isinstance(f, relax.Function)]
        return stacked(module, min(MOST_ITEMS, *fitting))

    return tvm.transform.module_pass(rewrite, opt_level=0, name="StackItems")


def _stack(items: int, graph: Graph, call: relax.Call) -> relax.Expr | None:
    dense = Dense.match(call)
    if dense is None:
        return None
    data = graph.unshaped(dense.data)
    earlier = graph.definition(data)
    is_at_hand = operator_name(earlier) == UNSTACK
    rows = earlier.args[0] if is_at_hand else graph.builder.emit(stack(data, items), "stack")
    starts = prod(shape_of(data)) * np.arange(items, dtype=dense.index.dtype)
    index = (starts[:, None, None] + dense.index).reshape(-1, dense.index.shape[1])
    layer = graph.emit(replace(dense, data=rows, index=index))
    return graph.builder.emit(unstack(layer, dense.out_shape), "unstack")


def _fitting_items(function: relax.Function) -> int:
    """From the tensors that outlive a loop over the items, and so are kept for each."""
    stages, kept, weight_bytes = stage_numbers(function), {}, 0
    values = {binding.var: binding.value for binding in bindings(function)}
    for var, value in values.items():
        if dense := Dense.match(value):
            weight_bytes += dense.weight.nbytes
            kept[var] = tensor_bytes(var.ty) // 2
        elif isinstance(value, relax.Call):
            for tensor in relax.analysis.free_vars(value):
                # The caller holds the input, unless a layer reads it.
                is_ours = tensor in values or operator_name(value) == STACK
                outlives = stages[tensor] < stages[var] and not is_stacked(stages[tensor])
                if is_ours and outlives and isinstance(tensor.ty, relax.TensorType):
                    kept[tensor] = tensor_bytes(tensor.ty)
    return max(1, max(CHUNK_BYTES, weight_bytes) // max(1, sum(kept.values())))
