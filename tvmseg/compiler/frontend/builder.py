"""Decides what becomes of one node: a constant, simpler nodes, or Relax."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from tvm import relax

from tvmseg.compiler.frontend import reference
from tvmseg.compiler.frontend.converters import bind, convert, has_converter, to_relax
from tvmseg.compiler.frontend.node import (
    Node,
    Refusal,
    Value,
    check_size,
    dtype,
    is_constant,
    shape,
    size,
)
from tvmseg.compiler.frontend.refusals import NO_CONVERTER, check_can_run, check_is_pure

Lowering = Callable[["Builder", Node], list[Value] | None]
"""Gives a node's results by way of other nodes, or declines with None."""


class Builder:
    def __init__(self, blocks: relax.BlockBuilder, lowerings: Mapping[str, Lowering]) -> None:
        self.blocks, self.lowerings = blocks, lowerings

    def add(self, node: Node) -> list[Value]:
        """The node's results."""
        check_is_pure(node)
        lowering = None if node.domain else self.lowerings.get(node.operator)
        if lowering and (results := lowering(self, node)) is not None:
            return results
        if node.schema and all(map(is_constant, node.inputs)):
            return fold(node)
        check_can_run(node)
        if not has_converter(node):
            raise Refusal(NO_CONVERTER)
        expected = reference.infer(node)
        if all(each and 0 in each.shape for each in expected):
            return [np.empty(*each) for each in expected if each]
        return _as_expected(convert(self.blocks, node), expected)

    def op(self, operator: str, *inputs: Value, **attributes: Any) -> Value:
        """The result of a node of our own."""
        return self.add(Node(operator, inputs, attributes))[0]

    def emit(self, make: Callable[..., relax.Expr], *inputs: Value, **attributes: Any) -> Value:
        """The result of a Relax operator."""
        return bind(self.blocks, make(*map(to_relax, inputs), **attributes))

    def reshape(self, value: Value, lengths: Sequence[int]) -> Value:
        if is_constant(value):
            return value.reshape(lengths)
        if shape(value) == tuple(lengths):
            return value
        return self.emit(relax.op.reshape, value, shape=list(lengths))

    def flatten(self, value: Value) -> Value:
        return self.reshape(value, [size(value)])

    def transpose(self, value: Value, axes: list[int]) -> Value:
        return value if axes == sorted(axes) else self.op("Transpose", value, perm=axes)

    def take(self, value: Value, index: np.ndarray, axis: int) -> Value:
        """`index` is within the axis, and not negative."""
        lengths = (*shape(value)[:axis], *index.shape, *shape(value)[axis + 1 :])
        check_size(lengths, size(value))
        if is_constant(value):
            return np.asarray(np.take(value, index, axis))
        if not index.size:
            return np.empty(lengths, dtype(value))
        return self.emit(relax.op.take, value, index.astype(np.int64), axis=axis)

    def pick(self, value: Value, places: np.ndarray) -> Value:
        """The elements at these flat positions."""
        places = np.asarray(places)
        if places.size == size(value) and np.array_equal(places.ravel(), np.arange(places.size)):
            return self.reshape(value, places.shape)
        return self.take(self.flatten(value), places, 0)


def fold(node: Node) -> list[Value]:
    """Evaluate a node of constants, unless that would take more memory than a model may."""
    # Rearranging the weights is free of the limit on what is computed.
    given = sum(value.size for value in node.inputs if isinstance(value, np.ndarray))
    expected = reference.infer(node)
    for each in filter(None, expected):
        check_size(each.shape, given)
    # NumPy widens some results, such as the sum of int32.
    results = [
        result.astype(each.dtype, copy=False) if each else result
        for result, each in zip(reference.evaluate(node), expected, strict=True)
    ]
    return _as_expected(results, expected)


def _as_expected(results: list[Value], expected: list[reference.Type | None]) -> list[Value]:
    """An implementation that gets the type wrong has misread the node."""
    for result, wanted in zip(results, expected, strict=True):
        if wanted and wanted != (shape(result), dtype(result)):
            raise Refusal(
                f"should give {wanted.dtype}{list(wanted.shape)}, but is imported as "
                f"{dtype(result)}{list(shape(result))}; export it with other operators"
            )
    return results
