"""Gathers and scatters, whose indices are checked here because TVM's kernels trust them."""

from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from tvm import relax

from tvmseg.compiler.frontend.builder import Builder, Lowering
from tvmseg.compiler.frontend.node import (
    Node,
    Refusal,
    Value,
    check_size,
    dtype,
    is_constant,
    positions,
    shape,
    size,
)
from tvmseg.onnx_names import quoted

WRITES: dict[str, Callable[..., None]] = {
    "none": np.put,
    "add": np.add.at,
    "mul": np.multiply.at,
    "max": np.maximum.at,
    "min": np.minimum.at,
}


def _gather(builder: Builder, node: Node) -> list[Value]:
    data, axis = node.inputs[0], _axis(node)
    return [builder.take(data, checked(node.constant(1, "indices"), shape(data)[axis]), axis)]


def _gather_places(builder: Builder, node: Node) -> list[Value]:
    return [builder.pick(node.inputs[0], _places(node))]


def _scatter(builder: Builder, node: Node) -> list[Value]:
    base, _, updates = node.inputs
    places = _places(node)
    if places.shape != shape(updates):
        raise Refusal(
            f"has updates of shape {list(shape(updates))} for indices that need "
            f"{list(places.shape)}; export it again"
        )
    places, updates = places.ravel(), builder.flatten(updates)
    if not places.size:
        return [base]
    reduction = node.attributes.get("reduction", b"none").decode()
    # ONNX allows repeats only with a reduction: without one, no order of the writes is defined.
    if reduction == "none" and np.bincount(places).max() > 1:
        raise Refusal(
            "has repeated indices, for which ONNX defines no result without a reduction; "
            "make them distinct, or add the updates up"
        )
    flat = builder.flatten(base)
    if reduction == "mean" and dtype(base).kind == "f":
        counts = np.bincount(places, minlength=size(base)).astype(dtype(base)) + 1
        result = builder.op("Div", _write(builder, flat, places, updates, "add"), counts)
    elif reduction in WRITES:
        result = _write(builder, flat, places, updates, reduction)
    else:
        raise Refusal(f"cannot reduce {dtype(base)} by {quoted(reduction)}; export it with 'add'")
    return [builder.reshape(result, shape(base))]


def _write(builder: Builder, base: Value, places: np.ndarray, updates: Value, how: str) -> Value:
    if is_constant(base) and is_constant(updates):
        result = base.copy()
        WRITES[how](result, places, updates)
        return result
    operands, mode = (base, places.astype(np.int64), updates), "update" if how == "none" else how
    return builder.emit(relax.op.scatter_elements, *operands, axis=0, reduction=mode)


def _places(node: Node) -> np.ndarray:
    """The flat positions in its first input that the node reads or writes."""
    data, indices = node.inputs[0], node.constant(1, "indices")
    lengths = shape(data)
    if node.operator.endswith("ND"):
        batch = node.attributes.get("batch_dims", 0)
        coordinates = list(np.indices(indices.shape[:-1], sparse=True)[:batch])
        coordinates += list(np.moveaxis(indices, -1, 0))
        result = *indices.shape[:-1], *lengths[len(coordinates) :]
    else:
        coordinates = list(np.indices(indices.shape, sparse=True))
        coordinates[_axis(node)] = indices
        result = indices.shape
    check_size(result, size(data))
    axes = zip(coordinates, lengths[: len(coordinates)], strict=True)
    return np.broadcast_to(positions(data)[tuple(checked(*axis) for axis in axes)], result)


def _axis(node: Node) -> int:
    return normalize_axis_index(node.attributes.get("axis", 0), len(shape(node.inputs[0])))


def checked(indices: np.ndarray, length: int) -> np.ndarray:
    """The same indices, counted from the start."""
    indices = np.asarray(indices, np.int64)
    outside = indices[(indices < -length) | (indices >= length)]
    if outside.size:
        raise Refusal(
            f"has an index out of range ({outside[0]} on an axis of length {length}); "
            "export it with indices that fit the tensor"
        )
    return np.where(indices < 0, indices + length, indices)


LOWERINGS: dict[str, Lowering] = {
    "Gather": _gather,
    "GatherElements": _gather_places,
    "GatherND": _gather_places,
    "ScatterElements": _scatter,
    "ScatterND": _scatter,
}
