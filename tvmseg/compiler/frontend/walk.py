"""Takes a graph's nodes in order, through its branches and loops, and names the one that fails."""

from collections import ChainMap
from collections.abc import MutableMapping
from dataclasses import dataclass
from itertools import count

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tvmseg.compiler.frontend.builder import Builder
from tvmseg.compiler.frontend.node import Node, Refusal, Value, is_constant
from tvmseg.errors import TvmsegError, first_line
from tvmseg.onnx_file import ONNX_DOMAINS
from tvmseg.onnx_names import describe_node, printable

Scope = MutableMapping[str, Value]
MAX_TURNS = 1024
"""Of a loop, each of which becomes code of its own."""


@dataclass
class Walk:
    builder: Builder
    opset: int

    def graph(self, graph: onnx.GraphProto, outer: Scope) -> list[Value]:
        """The graph's outputs, given its inputs and whatever else it can see."""
        scope = ChainMap({t.name: numpy_helper.to_array(t) for t in graph.initializer}, outer)
        for proto in graph.node:
            try:
                self._node(proto, scope)
            except TvmsegError:
                raise
            except Refusal as refusal:
                raise TvmsegError(f"{describe_node(proto)} {refusal}") from None
            except Exception as error:  # TVM's converters raise every kind, even AssertionError.
                raise TvmsegError(
                    f"{describe_node(proto)} cannot be imported ({printable(first_line(error))}); "
                    "export it with other operators"
                ) from error
        return [scope[value.name] for value in graph.output]

    def _node(self, proto: onnx.NodeProto, scope: Scope) -> None:
        names = list(proto.output)
        while names and not names[-1]:
            names.pop()
        node = Node(
            proto.op_type,
            tuple(scope[name] if name else None for name in proto.input),
            {each.name: helper.get_attribute_value(each) for each in proto.attribute},
            len(names),
            self.opset,
            "" if proto.domain in ONNX_DOMAINS else proto.domain,
        )
        if node.schema and node.operator == "If":
            branch = "then_branch" if _decided(node.inputs[0]) else "else_branch"
            results = self.graph(node.attributes[branch], scope)
        elif node.schema and node.operator == "Loop":
            results = self._unroll(node, scope)
        elif "value" in node.attributes and node.schema and node.operator == "Constant":
            results = [numpy_helper.to_array(node.attributes["value"])]
        else:
            results = self.builder.add(node)
        scope.update(zip(names, results, strict=False))

    def _unroll(self, node: Node, scope: Scope) -> list[Value]:
        limit, condition, *carried = node.inputs
        body, stacks = node.attributes["body"], []
        goes_on = np.array(True) if condition is None else condition
        for turn in count():
            if (limit is not None and turn >= _decided(limit)) or not _decided(goes_on):
                break
            if turn == MAX_TURNS:
                raise Refusal(f"has over {MAX_TURNS:,} turns; export it without the loop")
            names = [value.name for value in body.input]
            given = dict(zip(names, [np.array(turn, np.int64), goes_on, *carried], strict=True))
            verdict, *results = self.graph(body, ChainMap(given, scope))
            goes_on = goes_on if condition is None else verdict
            carried, scanned = results[: len(carried)], results[len(carried) :]
            stacks.append(scanned)
        return carried + [
            self.builder.op("ConcatFromSequence", list(items), axis=0, new_axis=1)
            for items in zip(*stacks, strict=True)
        ]


def _decided(value: Value) -> int:
    if not is_constant(value):
        raise Refusal("has branches that depend on the input; export it without control flow")
    return int(value.item())
