"""Einsum as products of two operands, since TVM's is opaque to the passes.

    Einsum("kh,bhw,lw->bkl", A, x, B)  ->  Transpose(MatMul(Transpose(MatMul(x, Bᵀ)), Aᵀ))

The operand that depends on the input takes in the others one at a time, so two bases never meet
in a Kronecker product, and each is the plain 2-D operand of a MatMul.
"""

from collections import Counter
from dataclasses import dataclass
from math import prod

import numpy as np

from tvmseg.compiler.frontend.builder import Builder
from tvmseg.compiler.frontend.node import Node, Refusal, Value, is_constant, positions, shape

Labels = list[str]


@dataclass(eq=False)
class Term:
    value: Value
    labels: Labels


def lower_einsum(builder: Builder, node: Node) -> list[Value]:
    equation = node.attributes["equation"].decode()
    operands, output = _parse(equation, [len(shape(value)) for value in node.inputs])
    lengths: dict[str, int] = {}
    for value, labels in zip(node.inputs, operands, strict=True):
        for label, length in zip(labels, shape(value), strict=True):
            if length != 1 and lengths.get(label, 1) not in (1, length):
                raise Refusal("has operands whose lengths do not match; export it again")
            if length != 1 or label not in lengths:
                lengths[label] = length
    algebra = _Algebra(builder, lengths)
    rest = [algebra.term(*operand) for operand in zip(node.inputs, operands, strict=True)]

    def needed(*without: Term) -> set[str]:
        return set(output).union(*(term.labels for term in rest if term not in without))

    def cost(other: Term) -> tuple[bool, int]:
        is_outer = set(result.labels).isdisjoint(other.labels)
        return is_outer, algebra.count(list(needed(other) & {*result.labels, *other.labels}))

    rest = [algebra.summed(term, needed(term)) for term in rest]
    result = min(rest, key=lambda term: is_constant(term.value))
    rest.remove(result)
    while rest:
        other = min(rest, key=cost)
        rest.remove(other)
        result = algebra.product(result, other, needed())
    return [algebra.arranged(result, [[label] for label in output])]


def _parse(equation: str, ranks: list[int]) -> tuple[list[Labels], Labels]:
    """An ellipsis becomes numbers that count from its end, which is how axes broadcast."""

    def expand(text: str, hidden: int) -> Labels:
        before, dots, after = text.partition("...")
        return [*before, *(map(str, reversed(range(hidden))) if dots else []), *after]

    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    hidden = [rank - len(text.replace("...", "")) for text, rank in zip(texts, ranks, strict=True)]
    if not arrow:
        counts = Counter(filter(str.isalpha, left))
        right = "..." + "".join(sorted(label for label, count in counts.items() if count == 1))
    return list(map(expand, texts, hidden)), expand(right, max(hidden))


@dataclass
class _Algebra:
    builder: Builder
    lengths: dict[str, int]

    def count(self, labels: Labels) -> int:
        return prod(self.lengths[label] for label in labels)

    def term(self, value: Value, labels: Labels) -> Term:
        """Without the axes that are only broadcast, and with a repeated label's diagonal."""
        axes = zip(labels, shape(value), strict=True)
        labels = [label for label, length in axes if length == self.lengths[label]]
        value = self.builder.reshape(value, [self.lengths[label] for label in labels])
        distinct = list(dict.fromkeys(labels))
        if distinct != labels:
            numbers = [distinct.index(label) for label in labels]
            diagonal = np.einsum(positions(value), numbers, list(range(len(distinct))))
            value = self.builder.pick(value, diagonal)
        return Term(value, distinct)

    def summed(self, term: Term, needed: set[str]) -> Term:
        kept = [label for label in term.labels if label in needed]
        axes = [n for n, k in enumerate(term.labels) if k not in needed and self.lengths[k] != 1]
        value = self.builder.op("ReduceSum", term.value, np.array(axes)) if axes else term.value
        return Term(self.builder.reshape(value, [self.lengths[label] for label in kept]), kept)

    def arranged(self, term: Term, groups: list[Labels]) -> Value:
        """With one axis for each group of labels."""
        axes = [term.labels.index(label) for group in groups for label in group]
        value = self.builder.transpose(term.value, axes)
        return self.builder.reshape(value, [self.count(group) for group in groups])

    def product(self, left: Term, right: Term, needed: set[str]) -> Term:
        shared = [label for label in left.labels if label in right.labels]
        inner = [label for label in shared if label not in needed]
        batch = [label for label in shared if label in needed]
        rows = [label for label in left.labels if label not in shared]
        columns = [label for label in right.labels if label not in shared]
        if not inner:
            operator, labels = "Mul", left.labels + columns
            groups = [[[k] if k in term.labels else [] for k in labels] for term in (left, right)]
        elif batch:
            operator, labels = "MatMul", batch + rows + columns
            groups = [[batch, rows, inner], [batch, inner, columns]]
        else:
            operator, labels = "MatMul", rows + columns
            groups = [[*([label] for label in rows), inner], [inner, columns]]
        value = self.builder.op(operator, *map(self.arranged, (left, right), groups))
        return Term(self.builder.reshape(value, [self.lengths[k] for k in labels]), labels)
