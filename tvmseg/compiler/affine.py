"""Reads any chain of movements, constant factors and constant terms as one formula."""

from dataclasses import dataclass, replace

import numpy as np
from tvm import relax

from tvmseg.compiler.elementwise import operands_of
from tvmseg.compiler.ops import ZERO, Select, array_of, operator_name, positions, shape_of
from tvmseg.compiler.rewriting import Graph

Number = np.ndarray | float


@dataclass(frozen=True)
class Affine:
    """scale × source.flat[index] + shift, in which the index ZERO reads a zero."""

    source: relax.Expr
    index: np.ndarray
    scale: Number = 1.0
    shift: Number = 0.0
    """Both are float64, and broadcast to the index's shape."""
    steps: int = 0
    """How many factors and terms it stands for."""
    is_shared: bool = False
    """Whether something else, too, reads the source or a tensor on the way."""

    @staticmethod
    def of(graph: Graph, tensor: relax.Expr) -> "Affine":
        call = graph.definition(tensor)
        if select := Select.match(call):
            affine = Affine.of(graph, select.data)._selected(select.index)
        elif step := _step(call):
            data, scale, shift = step
            inner = Affine.of(graph, data)
            affine = replace(
                inner,
                scale=scale * inner.scale,
                shift=scale * inner.shift + shift,
                steps=inner.steps + 1,
            )
        else:
            affine = Affine(tensor, positions(shape_of(tensor)))
        return replace(affine, is_shared=affine.is_shared or graph.is_shared(tensor))

    def full(self, values: Number) -> np.ndarray:
        return np.broadcast_to(values, self.index.shape)

    def _selected(self, index: np.ndarray) -> "Affine":
        def pick(values: Number, at_zero: float) -> Number:
            if np.size(values) == 1 and (np.all(values == at_zero) or index.min() != ZERO):
                return float(np.ravel(values)[0])
            return np.append(self.full(values), at_zero)[index]

        is_uniform = np.size(self.scale) == 1
        scale = pick(self.scale, np.ravel(self.scale)[0] if is_uniform else 1.0)
        moved = np.append(self.index, np.int32(ZERO))[index]
        return replace(self, index=moved, scale=scale, shift=pick(self.shift, 0.0))


def _step(call: relax.Expr) -> tuple[relax.Expr, Number, Number] | None:
    """The data, the scale and the shift, if the call is no more than that."""
    name, operands = operator_name(call).removeprefix("relax."), operands_of(call)
    if name == "negative" and operands:
        return operands[0], -1.0, 0.0
    if name not in ("add", "subtract", "multiply", "divide") or not operands:
        return None
    is_first = array_of(operands[0]) is not None
    data, constant = operands[::-1] if is_first else operands
    values = array_of(constant)
    if values is None or shape_of(data) != shape_of(call) or not np.isfinite(values).all():
        return None
    values = values.astype(np.float64)
    if name == "divide":
        return (data, 1 / values, 0.0) if values.all() and not is_first else None
    if name == "subtract":
        return (data, -1.0, values) if is_first else (data, 1.0, -values)
    return (data, values, 0.0) if name == "multiply" else (data, 1.0, values)


def uniform(values: Number) -> float | None:
    """The value of every element, if they are all the same."""
    first = np.ravel(values)[0]
    return float(first) if np.all(values == first) else None


def emit_affine(graph: Graph, tensor: relax.Expr, scale: Number, shift: Number) -> relax.Expr:
    for operator, values, nothing in ((relax.op.multiply, scale, 1), (relax.op.add, shift, 0)):
        if uniform(values) != nothing:
            tensor = graph.builder.emit(operator(tensor, relax.const(smallest(values), "float32")))
    return tensor


def smallest(values: Number) -> np.ndarray:
    """With a length of one along the axes where it does not vary."""
    array = np.asarray(values, np.float32)
    for axis in range(array.ndim):
        if (array == (first := array.take([0], axis))).all():
            array = first
    return array.copy()
