"""The operators that only move elements, as reshapes and gathers that the passes can read.

    Pad(x, pads, fill)  ->  take(concat(flatten(x), fill), index)

The index comes from running ONNX's reference implementation on the elements' own positions, so
every mode and corner of these operators is exact by the one rule.
"""

from dataclasses import replace

import numpy as np
from tvm import relax

from tvmseg.compiler.frontend.builder import Builder, Lowering, fold
from tvmseg.compiler.frontend.indices import checked
from tvmseg.compiler.frontend.node import (
    Node,
    Refusal,
    Value,
    dtype,
    is_constant,
    positions,
    shape,
    size,
)


def _move(builder: Builder, node: Node, fill: Value = None) -> list[Value]:
    data = node.inputs[0]
    others = [node.constant(n, "sizes or indices") for n in range(1, len(node.inputs))]
    if is_constant(data) and fill is None:
        return fold(node)

    def pick(numbers: np.ndarray | list[np.ndarray]) -> Value:
        if isinstance(numbers, list):
            return [pick(item) for item in numbers]
        if numbers.all():
            return builder.pick(data, numbers - 1)
        extra = np.zeros(1, dtype(data)) if fill is None else builder.flatten(fill)
        return builder.pick(builder.op("Concat", extra, builder.flatten(data), axis=0), numbers)

    # Counting from 1 leaves 0, which these operators fill with, to stand for the fill.
    return [pick(each) for each in fold(replace(node, inputs=(positions(data) + 1, *others)))]


def _pad(builder: Builder, node: Node) -> list[Value]:
    data, pads, axes = node.inputs[0], node.constant(1, "pads"), node.constant(3, "axes")
    rank = len(shape(data))
    margins = np.zeros((2, rank), np.int64)
    margins[:, slice(None) if axes is None else checked(axes, rank)] = pads.reshape(2, -1)
    before, after = np.maximum(-margins, 0)

    def crop(value: Value) -> Value:
        if (before + after > shape(value)).any():
            raise Refusal("crops more than there is; export it with smaller negative pads")
        is_whole = not (before + after).any()
        return value if is_whole else builder.op("Slice", value, before, shape(value) - after)

    def extend(value: Value) -> Value:
        outward = replace(node, inputs=(value, margins.clip(0).ravel()))
        return _move(builder, outward, node.input(2))[0]

    # A negative pad may reach into the other side's fill, but a mirror shows only what is left.
    is_filled = node.attributes.get("mode", b"constant") == b"constant"
    return [crop(extend(data)) if is_filled else extend(crop(data))]


def _compress(builder: Builder, node: Node) -> list[Value]:
    indices = np.flatnonzero(node.constant(1, "conditions"))
    data = node.inputs[0] if "axis" in node.attributes else builder.flatten(node.inputs[0])
    return [builder.op("Gather", data, indices, axis=node.attributes.get("axis", 0))]


def _reshape(builder: Builder, node: Node) -> list[Value]:
    data, lengths = node.inputs[0], node.constant(1, "sizes or axes")
    blank = np.broadcast_to(np.False_, shape(data))
    return [builder.reshape(data, fold(replace(node, inputs=(blank, lengths)))[0].shape)]


def _expand(builder: Builder, node: Node) -> list[Value] | None:
    data = node.inputs[0]
    lengths = np.broadcast_shapes(shape(data), tuple(node.constant(1, "sizes")))
    if np.prod(lengths) == size(data):
        return [builder.reshape(data, lengths)]
    if is_constant(data) or 0 in lengths:
        return None
    return [builder.emit(relax.op.broadcast_to, data, shape=lengths)]


def _concat(builder: Builder, node: Node) -> list[Value] | None:
    """Relax gets no empty tensor."""
    parts = [part for part in node.inputs if size(part)]
    if len(parts) == 1:
        return parts
    is_clean = len(parts) in (0, len(node.inputs))
    return None if is_clean else builder.add(replace(node, inputs=tuple(parts)))


MOVED = (
    *("Slice", "Split", "SplitToSequence", "Tile", "Trilu", "CenterCropPad"),
    *("DepthToSpace", "SpaceToDepth", "ReverseSequence"),
)
LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(MOVED, _move),
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze"), _reshape),
    "Pad": _pad,
    "Compress": _compress,
    "Expand": _expand,
    "Concat": _concat,
}
