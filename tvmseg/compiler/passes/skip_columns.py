"""Let the last contraction before a threshold skip the columns that cannot reach it.

    Contract(x, inverse, threshold)  ->  Contract(x, inverse, threshold, skips)

No score of a column exceeds the sum of its frequencies' amplitudes (see `kernels/columns.py`).
The bound allows for rounding, so the mask is the same to the last cell.
"""

from dataclasses import replace

import tvm
from tvm import relax

from tvmseg.compiler.ops import Contract
from tvmseg.compiler.rewriting import Graph, rewrite_pass

MOST_FREQUENCIES = 48
"""The amplitudes of more add up to the threshold nearly everywhere."""
LEAST_COLUMNS = 64


def skip_columns() -> tvm.transform.Pass:
    return rewrite_pass("SkipColumns", _mark)


def may_skip(op: Contract) -> bool:
    """Scores swing about zero, so only a positive threshold leaves columns empty."""
    return op.inverse and op.threshold is not None and op.threshold > 0 and not op.full


def _mark(graph: Graph, call: relax.Call) -> relax.Expr | None:
    op = Contract.match(call)
    if not op or not may_skip(op):
        return None
    pays = len(op.matrix) <= MOST_FREQUENCIES and op.inner >= LEAST_COLUMNS
    return graph.emit(replace(op, skips=True)) if pays else None
