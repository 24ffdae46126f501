"""What Relax's data-moving operators do, said in NumPy."""

from collections.abc import Callable

import numpy as np
from tvm import relax

from tvmseg.compiler.ops import array_of, operator_name, shape_of
from tvmseg.errors import TvmsegError, first_line


def gathered(call: relax.Call, data: np.ndarray) -> np.ndarray | None:
    """What a call in GATHERS makes of `data`; None unless its indices are constant."""
    result = _apply(GATHERS, call, data)
    return None if result is None else np.reshape(result, shape_of(call))


def scattered_to(call: relax.Call, data: np.ndarray) -> np.ndarray | None:
    """The elements of `data` that a call in SCATTERS overwrites, in the order of its updates."""
    return _apply(SCATTERS, call, data)


def check_indices_are_constant(call: relax.Expr) -> None:
    """Indices are checked at compile time or never: TVM's kernels trust them."""
    is_indexed = operator_name(call) in INDEXED
    if is_indexed and array_of(call.args[1]) is None:
        raise TvmsegError(
            f"the model's {operator_name(call)} has indices that depend on the input, and could "
            "reach outside its tensor; export it with constant indices"
        )


def _apply(table: dict[str, "Movement"], call: relax.Call, data: np.ndarray) -> np.ndarray | None:
    try:
        # The importer has wrapped ONNX's negative indices once already; NumPy would again.
        is_gather = table is GATHERS and operator_name(call) in INDEXED
        indices = array_of(call.args[1]) if is_gather else None
        if (
            indices is not None
            and getattr(call.attrs, "mode", "fast") == "fast"
            and indices.min() < 0
        ):
            raise IndexError("it points before the start")
        return table[operator_name(call)](call, data)
    except IndexError as error:
        raise TvmsegError(
            f"the model's {operator_name(call)} has an index out of range ({first_line(error)}); "
            "export it again"
        ) from error


def _take(call: relax.Call, data: np.ndarray) -> np.ndarray | None:
    indices = array_of(call.args[1])
    mode = {"fast": "raise", "wrap": "wrap", "clip": "clip"}.get(call.attrs.mode)
    if indices is None or mode is None:
        return None
    return np.take(data, indices, axis=call.attrs.axis, mode=mode)  # type: ignore[call-overload]


def _elements(call: relax.Call, data: np.ndarray) -> np.ndarray | None:
    indices = array_of(call.args[1])
    if indices is None:
        return None
    coordinates: list[np.ndarray] = list(np.indices(indices.shape, sparse=True))
    coordinates[int(call.attrs.axis)] = indices
    return data[tuple(coordinates)]


def _slices(call: relax.Call, data: np.ndarray) -> np.ndarray | None:
    indices = array_of(call.args[1])
    if indices is None or getattr(call.attrs, "batch_dims", False):
        return None
    return data[tuple(np.moveaxis(indices, -1, 0))]


def _permute(call: relax.Call, data: np.ndarray) -> np.ndarray:
    return data.transpose(None if call.attrs.axes is None else list(map(int, call.attrs.axes)))


Movement = Callable[[relax.Call, np.ndarray], np.ndarray | None]

RESHAPES = "relax.reshape", "relax.flatten", "relax.squeeze", "relax.expand_dims"
GATHERS: dict[str, Movement] = {
    **dict.fromkeys(RESHAPES, lambda _, data: data),
    "relax.permute_dims": _permute,
    "relax.take": _take,
    "relax.gather_elements": _elements,
    "relax.gather_nd": _slices,
}
# A scatter writes to the places that the matching gather reads.
SCATTERS: dict[str, Movement] = {"relax.scatter_elements": _elements, "relax.scatter_nd": _slices}
INDEXED = {"relax.take", "relax.gather_elements", "relax.gather_nd", *SCATTERS}
