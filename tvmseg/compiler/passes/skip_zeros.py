"""Let a dense layer skip the weights of the inputs that ReLU zeroed.

    Dense(Dense(x, relu))  ->  Dense(Dense(x, relu), skip_zeros)

Zero times a finite weight adds nothing. Dense layers are bound by memory, so the time saved is
that of reading those weights.
"""

from dataclasses import replace

import tvm
from tvm import relax

from tvmseg.compiler.ops import Dense, operator_name
from tvmseg.compiler.rewriting import Graph, rewrite_pass


def skip_zeros() -> tvm.transform.Pass:
    return rewrite_pass("SkipZeros", _mark)


def _mark(graph: Graph, call: relax.Call) -> relax.Expr | None:
    dense = Dense.match(call)
    if dense is None:
        return None
    earlier = graph.producer(dense.data, Dense)
    if (earlier and earlier.relu) or operator_name(graph.definition(dense.data)) == "relax.nn.relu":
        return graph.emit(replace(dense, skip_zeros=True))
    return None
