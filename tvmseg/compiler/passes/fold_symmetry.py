"""Sort each axis's frequencies into bands by their mirror symmetry (see `folding.py`).

    Select(Transform(x, 24×256))  ->  Select(Transform(x, 24×256, bands of 12, 6, 3 and 3))

The symmetry is measured in the constant, to within the rounding of a float32, so a basis that
lacks it is left alone. The mask beside the transform absorbs the new order for free.
"""

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.frequencies import MaskedTransform
from tvmseg.compiler.rewriting import Graph, rewrite_pass

# A fourth level would save 1% of the multiplies and need 16 live vectors.
MAX_LEVELS = 3
ROUNDING = 2 * np.finfo(np.float32).eps


def fold_symmetry() -> tvm.transform.Pass:
    return rewrite_pass("FoldSymmetry", _fold)


def _fold(graph: Graph, call: relax.Call) -> relax.Expr | None:
    masked = MaskedTransform.match(graph, call)
    if masked is None or masked.transform.bands or masked.transform.is_dense:
        return None
    bands = {axis: _bands(basis) for axis, basis in masked.bases.items()}
    if all(len(rows) == 1 for rows in bands.values()):
        return None
    sizes = tuple(tuple(map(len, bands.get(a, ()))) for a in range(len(masked.spectrum_shape)))
    return masked.emit(graph, {axis: np.concatenate(rows) for axis, rows in bands.items()}, sizes)


def _bands(basis: np.ndarray) -> list[np.ndarray]:
    """The rows that are odd at each level, then those that are even at all of them."""
    tolerance = ROUNDING * np.abs(basis).max(axis=1, keepdims=True)
    bands: list[np.ndarray] = []
    rest, cells = np.arange(len(basis)), basis.shape[1]
    while len(bands) < MAX_LEVELS and cells % 2 == 0:
        rows = basis[rest, :cells]
        even = (np.abs(rows - rows[:, ::-1]) <= tolerance[rest]).all(axis=1)
        odd = (np.abs(rows + rows[:, ::-1]) <= tolerance[rest]).all(axis=1)
        if not (even | odd).all() or even.all() or not even.any():
            break
        bands.append(rest[~even])
        rest, cells = rest[even], cells // 2
    return [*bands, rest]
