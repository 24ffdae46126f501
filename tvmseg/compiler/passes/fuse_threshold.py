"""Compare scores while they are still in registers, so that they are never stored.

Contract(x) > t  ->  Contract(x, threshold=t)
"""

from dataclasses import replace

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.ops import Contract, shape_of
from tvmseg.compiler.rewriting import Graph, rewrite_pass
from tvmseg.compiler.threshold import match_threshold


def fuse_threshold() -> tvm.transform.Pass:
    return rewrite_pass("FuseThreshold", _fuse)


def _fuse(graph: Graph, call: relax.Call) -> relax.Expr | None:
    threshold = match_threshold(call)
    if threshold is None or not np.isfinite(threshold.value):
        return None
    scores = graph.unshaped(threshold.scores)
    contract = graph.producer(scores, Contract)
    if contract is None or graph.is_shared(scores):
        return None
    mask = graph.emit(replace(contract, threshold=threshold.value))
    return graph.reshape(mask, shape_of(call))
