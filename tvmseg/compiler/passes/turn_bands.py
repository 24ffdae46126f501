"""Turn the odd bands of a folded cosine basis, so that they fold again.

    Contract(x, 27×256, 3 levels)  ->  Contract(x, 27×256, 3 levels, turns)

That halves the multiplies that folding left (see `butterflies.py`). It is tried on the constant,
and kept only where it saves work.
"""

from dataclasses import replace

import tvm
from tvm import relax

from tvmseg.compiler.factoring import factorise
from tvmseg.compiler.ops import Contract
from tvmseg.compiler.rewriting import Graph, rewrite_pass


def turn_bands() -> tvm.transform.Pass:
    return rewrite_pass("TurnBands", _turn)


def _turn(graph: Graph, call: relax.Call) -> relax.Expr | None:
    op = Contract.match(call)
    if op is None or op.levels < 2:
        return None
    turned = factorise(op.matrix, op.levels, True, op.inverse)
    # The turns themselves are in registers, and cost no more than the longer sums that they save.
    if turned.multiplies - turned.network.multiplies >= op.line_multiplies:
        return None
    return graph.emit(replace(op, turns=True, line_multiplies=turned.multiplies))
