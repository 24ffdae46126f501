"""Gathers and scatters, whose indices are checked here because TVM's kernels trust them."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from tvm import relax

from tvmseg.compiler.frontend.builder import Builder, Lowering
from tvmseg.compiler.frontend.node import (
    Node,
    Refusal,
    Value,
    check_size,
    is_constant,
    positions,
    shape,
    size,
)

REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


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
    if is_constant(base) and is_constant(updates):
        result = base.flatten()
        if reduction == "none":
            result[places] = updates
        else:
            REDUCTIONS[reduction].at(result, places, updates)
    else:
        operands = builder.flatten(base), places.astype(np.int64), updates
        mode = "update" if reduction == "none" else reduction
        result = builder.emit(relax.op.scatter_elements, *operands, axis=0, reduction=mode)
    return [builder.reshape(result, shape(base))]


def _places(node: Node) -> np.ndarray:
    """The flat positions in its first input that the node reads or writes."""
    data, indices = node.inputs[0], node.constant(1, "indices")
    lengths = shape(data)
    if node.operator.endswith("ND"):
        batch = node.attributes.get("batch_dims", 0)
        coordinates = list(np.indices(indices.shape[:-1], sparse=True)[:batch])
        coordinates += list(np.moveaxis(indices, -1, 0))
        check_size((*indices.shape[:-1], *lengths[len(coordinates) :]), size(data))
    else:
        coordinates = list(np.indices(indices.shape, sparse=True))
        coordinates[_axis(node)] = indices
    axes = zip(coordinates, lengths[: len(coordinates)], strict=True)
    return np.asarray(positions(data)[tuple(checked(*axis) for axis in axes)])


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
