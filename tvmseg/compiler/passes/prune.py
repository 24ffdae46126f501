"""Drop the frequencies that a mask rules out.

    Select(Transform(x, 256×256, 256×256))  ->  Select(Transform(x, 24×256, 37×256))
    Transform(Select(x), 256×256, 256×256)  ->  Transform(Select(x), 256×24, 256×37)

A row that no gather demands cannot reach the output, and a column that meets only known zeros
adds nothing. The set of touched frequencies is kept, not its bounding box.
"""

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.frequencies import MaskedTransform
from tvmseg.compiler.rewriting import Graph, rewrite_pass


def prune() -> tvm.transform.Pass:
    return rewrite_pass("Prune", _prune)


def _prune(graph: Graph, call: relax.Call) -> relax.Expr | None:
    masked = MaskedTransform.match(graph, call)
    if masked is None:
        return None
    live = np.nonzero(masked.live())
    if not live[0].size:
        return None
    return masked.emit(graph, {axis: np.unique(live[axis]) for axis in masked.bases})
