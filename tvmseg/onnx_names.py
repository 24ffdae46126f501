"""Names from an ONNX file, which may hold any text, made fit for a message of one line."""

from pathlib import Path

import onnx

LONGEST_NAME = 120


def printable(text: str | bytes | Path) -> str:
    """With line breaks and the like escaped. Protobuf gives a name that is not UTF-8 as bytes."""
    text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def shortened(name: str | bytes) -> str:
    return printable(name[:LONGEST_NAME]) + ("..." if len(name) > LONGEST_NAME else "")


def quoted(name: str | bytes) -> str:
    return f"'{shortened(name)}'"


def describe_node(node: onnx.NodeProto) -> str:
    """Its operator and its name; or, since names are optional, its result's."""
    operator = ".".join(map(shortened, filter(None, (node.domain, node.op_type))))
    made = next(filter(None, node.output), "")
    where = f"node {quoted(node.name)}" if node.name else f"the node that makes {quoted(made)}"
    return f"the model's {operator} ({where})"
