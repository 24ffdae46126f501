"""Let the last product before a threshold skip the tiles that cannot reach it.

    Contract(x, inverse, threshold)  ->  Contract(x, inverse, threshold, tile_rows=6)

Low frequencies change little over a few cells, so one probe bounds a whole tile's scores (see
`kernels/bounded.py`). The bound allows for rounding, so the mask is the same to the last cell.
"""

from dataclasses import replace

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.folding import split_bands
from tvmseg.compiler.kernels.bounded import probes_and_radii
from tvmseg.compiler.ops import Contract
from tvmseg.compiler.rewriting import Graph, rewrite_pass

TILE_ROWS = 6
MAX_LOOSENESS = 0.7
"""Beyond this share of a basis row's size, a bound rules out too few tiles to pay for itself."""


def skip_tiles() -> tvm.transform.Pass:
    return rewrite_pass("SkipTiles", _mark)


def _mark(graph: Graph, call: relax.Call) -> relax.Expr | None:
    op = Contract.match(call)
    # Scores swing about zero, so only a positive threshold leaves most tiles empty.
    if not op or not op.inverse or len(op.bands) < 2 or op.threshold is None or op.threshold <= 0:
        return None
    band = split_bands(op.bands, op.cells)[0]
    if band.cells < 2 * TILE_ROWS:
        return None
    basis = op.matrix[band.frequencies, : band.cells].T
    _, radii = probes_and_radii(basis, TILE_ROWS)
    if radii.sum() > MAX_LOOSENESS * np.abs(basis).max(axis=0).sum():
        return None
    return graph.emit(replace(op, tile_rows=TILE_ROWS))
