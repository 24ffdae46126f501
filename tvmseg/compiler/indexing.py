"""What Relax's data-moving operators do, said in NumPy."""

from collections.abc import Callable, Sequence

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.functions import has_static_shape
from tvmseg.compiler.ops import array_of, dtype_of, operator_name, shape_of
from tvmseg.errors import TvmsegError, first_line

Arrays = Sequence[np.ndarray]
Movement = Callable[[relax.Call, Arrays], np.ndarray | None]


def moved_tensors(call: relax.Call) -> list[relax.Expr]:
    """The tensors from which a call in MOVEMENTS takes its elements."""
    name = operator_name(call)
    if name == "relax.concat":
        return list(getattr(call.args[0], "fields", ()))
    if name in SCATTERS:
        return [call.args[0], call.args[2]]
    return list(call.args[1:] if name == "relax.where" else call.args[:1])


def joined_by(call: relax.Expr) -> list[relax.Expr]:
    """The tensors of a float32 concatenation; none for any other call."""
    is_join = operator_name(call) == "relax.concat" and dtype_of(call) == "float32"
    tensors = moved_tensors(call) if is_join and call.attrs.axis is not None else []
    return tensors if all(map(has_static_shape, tensors)) else []


def unjoined(call: relax.Call, array: np.ndarray) -> list[np.ndarray]:
    """Cut an array of a concatenation's shape into the part of each of its tensors."""
    axis = int(call.attrs.axis)
    ends = np.cumsum([shape_of(each)[axis] for each in joined_by(call)])
    return np.split(array, ends[:-1], axis)


def moved(call: relax.Call, arrays: Arrays) -> np.ndarray | None:
    """What it makes of `arrays` in their place; None unless where they go is constant."""
    try:
        result = MOVEMENTS[operator_name(call)](call, arrays)
    except IndexError as error:
        raise TvmsegError(
            f"the model's {operator_name(call)} has an index out of range ({first_line(error)}); "
            "export it again"
        ) from error
    return None if result is None else np.reshape(result, shape_of(call))


def check_indices_are_constant(call: relax.Expr) -> None:
    """Indices are checked at compile time or never: TVM's kernels trust them."""
    if operator_name(call) in INDEXED and array_of(call.args[1]) is None:
        raise TvmsegError(
            f"the model's {operator_name(call)} has indices that depend on the input, and could "
            "reach outside its tensor; export it with constant indices"
        )


def _gather(locate: Callable[[relax.Call, np.ndarray, np.ndarray], np.ndarray | None]) -> Movement:
    def move(call: relax.Call, arrays: Arrays) -> np.ndarray | None:
        if (indices := array_of(call.args[1])) is None:
            return None
        # The importer has wrapped ONNX's negative indices once already; NumPy would again.
        if getattr(call.attrs, "mode", "fast") == "fast" and indices.min() < 0:
            raise IndexError("it points before the start")
        return locate(call, arrays[0], indices)

    return move


def _scatter(locate: Callable[[relax.Call, np.ndarray, np.ndarray], np.ndarray | None]) -> Movement:
    """A scatter writes to the places that the matching gather reads. The last write wins."""

    def move(call: relax.Call, arrays: Arrays) -> np.ndarray | None:
        (base, updates), indices = arrays, array_of(call.args[1])
        own = np.arange(base.size).reshape(base.shape)
        places = None if indices is None else locate(call, own, indices)
        if places is None or places.shape != updates.shape:
            return None
        if call.attrs.reduction != "update":
            # Adding to zeros is a plain scatter too, unless a place is added to twice.
            start = array_of(call.args[0])
            adds_once = call.attrs.reduction == "add" and len(np.unique(places)) == places.size
            if not adds_once or start is None or start.flat[places.ravel()].any():
                return None
        result = base.copy()
        result.flat[places.ravel()] = updates.ravel()
        return result

    return move


def _take(call: relax.Call, data: np.ndarray, indices: np.ndarray) -> np.ndarray | None:
    mode = {"fast": "raise", "wrap": "wrap", "clip": "clip"}.get(call.attrs.mode)
    if mode is None:
        return None
    return np.take(data, indices, axis=call.attrs.axis, mode=mode)  # type: ignore[call-overload]


def _elements(call: relax.Call, data: np.ndarray, indices: np.ndarray) -> np.ndarray:
    coordinates: list[np.ndarray] = list(np.indices(indices.shape, sparse=True))
    coordinates[int(call.attrs.axis)] = indices
    return data[tuple(coordinates)]


def _slices(call: relax.Call, data: np.ndarray, indices: np.ndarray) -> np.ndarray:
    batches = np.indices(indices.shape[:-1], sparse=True)[: getattr(call.attrs, "batch_dims", 0)]
    return data[(*batches, *np.moveaxis(indices, -1, 0))]


def _permute(call: relax.Call, arrays: Arrays) -> np.ndarray:
    return arrays[0].transpose(None if call.attrs.axes is None else list(map(int, call.attrs.axes)))


def _strided_slice(call: relax.Call, arrays: Arrays) -> np.ndarray | None:
    lists = [list(getattr(arg, "fields", [None])) for arg in call.args[1:]]
    if not all(isinstance(value, tvm.tirx.IntImm) for values in lists for value in values):
        return None
    cuts = [slice(None)] * arrays[0].ndim
    for axis, *bounds in zip(*lists, strict=True):
        cuts[int(axis)] = slice(*map(int, bounds))
    result = arrays[0][tuple(cuts)]
    # TVM and NumPy clamp a start that lies before the axis differently.
    return result if result.shape == shape_of(call) else None


def _where(call: relax.Call, arrays: Arrays) -> np.ndarray | None:
    condition = array_of(call.args[0])
    return None if condition is None else np.where(condition, *arrays)


RESHAPES = "relax.reshape", "relax.flatten", "relax.squeeze", "relax.expand_dims"
SCATTERS = {"relax.scatter_elements": _scatter(_elements), "relax.scatter_nd": _scatter(_slices)}
GATHERS = {
    "relax.take": _gather(_take),
    "relax.gather_elements": _gather(_elements),
    "relax.gather_nd": _gather(_slices),
}
INDEXED = GATHERS | SCATTERS
MOVEMENTS: dict[str, Movement] = {
    **INDEXED,
    **dict.fromkeys(RESHAPES, lambda _, arrays: arrays[0]),
    "relax.permute_dims": _permute,
    "relax.strided_slice": _strided_slice,
    "relax.where": _where,
    "relax.flip": lambda call, arrays: np.flip(arrays[0], call.attrs.axis),
    "relax.tile": lambda call, arrays: np.tile(arrays[0], list(map(int, call.attrs.repeats))),
    "relax.concat": lambda call, arrays: np.concatenate(arrays, call.attrs.axis),
    "relax.broadcast_to": lambda call, arrays: np.broadcast_to(arrays[0], shape_of(call)),
}
