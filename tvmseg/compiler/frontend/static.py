"""The operators that leave nothing to do at run time: on types, on sequences, and no-ops."""

from dataclasses import replace

import numpy as np

from tvmseg.compiler.frontend.builder import Builder, Lowering, fold
from tvmseg.compiler.frontend.indices import checked
from tvmseg.compiler.frontend.node import Node, Refusal, Value, dtype, element_type, shape
from tvmseg.compiler.frontend.refusals import RANDOM


def _of_type(_: Builder, node: Node) -> list[Value]:
    blank = np.broadcast_to(np.zeros((), dtype(node.inputs[0])), shape(node.inputs[0]))
    return fold(replace(node, inputs=(blank,)))


def _cast(_: Builder, node: Node) -> list[Value] | None:
    return [node.inputs[0]] if element_type(node.inputs[0]) == node.attributes["to"] else None


def _cast_like(builder: Builder, node: Node) -> list[Value]:
    attributes = {**node.attributes, "to": element_type(node.inputs[1])}
    return builder.add(
        replace(node, operator="Cast", inputs=node.inputs[:1], attributes=attributes)
    )


def _dropout(_: Builder, node: Node) -> list[Value]:
    ratio, is_training = node.constant(1, "settings"), node.constant(2, "settings")
    if is_training and (ratio is None or ratio):
        raise Refusal(RANDOM)
    return [node.inputs[0], np.broadcast_to(True, shape(node.inputs[0]))][: node.outputs]


def _sequence_at(_: Builder, node: Node) -> list[Value]:
    items = node.inputs[0]
    return [items[checked(node.constant(1, "indices"), len(items)).item()]]


def _sequence_insert(_: Builder, node: Node) -> list[Value]:
    items, index = node.inputs[0], node.constant(2, "indices")
    at_end = index is None or index == len(items)
    place = len(items) if at_end else checked(index, len(items)).item()
    return [[*items[:place], node.inputs[1], *items[place:]]]


def _sequence_erase(_: Builder, node: Node) -> list[Value]:
    items, index = node.inputs[0], node.constant(1, "indices")
    place = checked(np.array(-1) if index is None else index, len(items)).item()
    return [items[:place] + items[place + 1 :]]


def _concat_sequence(builder: Builder, node: Node) -> list[Value]:
    items, axis = node.inputs[0], node.attributes["axis"]
    if node.attributes.get("new_axis"):
        items = [builder.op("Unsqueeze", item, np.array([axis])) for item in items]
    return [builder.op("Concat", *items, axis=axis)]


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(("Shape", "Size", "EyeLike"), _of_type),
    "Identity": lambda _, node: [node.inputs[0]],
    "Cast": _cast,
    "CastLike": _cast_like,
    "Dropout": _dropout,
    "SequenceEmpty": lambda _, node: [[]],
    "SequenceConstruct": lambda _, node: [list(node.inputs)],
    "SequenceLength": lambda _, node: [np.array(len(node.inputs[0]), np.int64)],
    "SequenceAt": _sequence_at,
    "SequenceInsert": _sequence_insert,
    "SequenceErase": _sequence_erase,
    "ConcatFromSequence": _concat_sequence,
}
