"""Add a constant to a contraction's input as it is loaded.

    Contract(x + const)  ->  Contract(x, shift=const)

This is for the centring that `AbsorbScales` must leave in place. It is the same addition, without
a pass over the tensor of its own.
"""

from dataclasses import replace

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.affine import smallest
from tvmseg.compiler.ops import Contract, array_of, operator_name, shape_of
from tvmseg.compiler.rewriting import Graph, rewrite_pass


def fuse_centring() -> tvm.transform.Pass:
    return rewrite_pass("FuseCentring", _fuse)


def _fuse(graph: Graph, call: relax.Call) -> relax.Expr | None:
    op = Contract.match(call)
    if op is None or operator_name(total := graph.definition(op.data)) != "relax.add":
        return None
    data, shift = total.args[0], array_of(total.args[1])
    if shift is None or shape_of(data) != shape_of(total):
        return None
    shift = smallest(np.broadcast_to(shift, shape_of(total)).reshape(op.in_shape))
    return graph.emit(replace(op, data=graph.unshaped(data), shift=shift))
