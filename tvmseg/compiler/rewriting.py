"""Turns a rule about one call into a Relax pass."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.functions import bindings, is_static
from tvmseg.compiler.ops import (
    ZERO,
    Op,
    Select,
    Shape,
    array_of,
    dtype_of,
    operator_name,
    positions,
    shape_of,
)
from tvmseg.compiler.uses import Uses
from tvmseg.errors import TvmsegError

O = TypeVar("O", bound=Op)  # noqa: E741


class Graph:
    """The part of a function that has been rewritten so far, and the way to add to it."""

    def __init__(self, builder: relax.BlockBuilder, function: relax.Function) -> None:
        self.builder, self._uses = builder, Uses(function)
        self._function = function
        self._shared: set[relax.Expr] = set()
        self._original: relax.Call = None

    def visit(self, original: relax.Call, call: relax.Call) -> None:
        """`call` is the `original` with its arguments rewritten, and is next to be offered."""
        self._original = original
        for before, after in zip(original.args, call.args, strict=True):
            if len(self._uses.readers.get(before, ())) > 1:
                self._shared.add(self.definition(after))
                if select := self.producer(after, Select):
                    self._shared.add(self.definition(select.data))

    def is_shared(self, tensor: relax.Expr) -> bool:
        """Whether it has several readers, so that fusing it into one would compute it twice."""
        return self.definition(tensor) in self._shared

    def readers(self) -> list[relax.Expr]:
        """Of the call on offer, as they were before this pass."""
        return self._uses.readers.get(self._uses.tensor_of(self._original), [])

    def count(self, kind: type[Op]) -> int:
        """How many such operators the function had before this pass."""
        return sum(operator_name(each.value) == kind.name for each in bindings(self._function))

    def demanded(self) -> np.ndarray:
        """Which elements of the call on offer can reach a result."""
        part = self._uses.demanded.get(self._uses.tensor_of(self._original))
        return np.ones(shape_of(self._original), bool) if part is None else part

    def known_zeros(self, tensor: relax.Expr) -> np.ndarray:
        if (values := array_of(tensor)) is not None:
            return values == 0
        select = self.producer(tensor, Select)
        return select.index == ZERO if select else np.zeros(shape_of(tensor), bool)

    def definition(self, tensor: relax.Expr) -> relax.Expr:
        """What `tensor` was bound to; an argument of the function is its own definition."""
        value = self.builder.lookup_binding(tensor) if isinstance(tensor, relax.Var) else None
        return tensor if value is None else self.definition(value)

    def producer(self, tensor: relax.Expr, kind: type[O]) -> O | None:
        """The operator that makes `tensor`, if it is of this kind."""
        return kind.match(self.definition(tensor))

    def unshaped(self, tensor: relax.Expr) -> relax.Expr:
        """The tensor of which this one is a mere reshape; or else this one."""
        select = self.producer(tensor, Select)
        return select.data if select and select.is_reshape else tensor

    def emit(self, op: Op) -> relax.Var:
        return self.builder.emit(op.to_call(), op.name.removeprefix("tvmseg."))

    def select(self, tensor: relax.Expr, index: np.ndarray) -> relax.Expr:
        """Emit a `Select`, made one with a `Select` before it; or nothing, if it does nothing."""
        if inner := self.producer(tensor, Select):
            tensor, index = inner.data, np.append(inner.index, np.int32(ZERO))[index]
        select = Select(data=tensor, index=np.asarray(index, dtype=np.int32))
        if select.out_shape == shape_of(tensor) and select.is_reshape:
            return tensor
        return self.emit(select)

    def scatter(
        self, tensor: relax.Expr, places: tuple[np.ndarray, ...], shape: Shape
    ) -> relax.Expr:
        """Zeros of `shape`, with `tensor` at the coordinates `places`."""
        index = np.full(shape, ZERO, np.int32)
        index[places] = positions(shape_of(tensor))
        return self.select(tensor, index)

    def reshape(self, tensor: relax.Expr, shape: Shape) -> relax.Expr:
        return self.select(tensor, positions(shape))


Rule = Callable[[Graph, relax.Call], relax.Expr | None]


@relax.expr_functor.mutator
class _Rewriter(relax.PyExprMutator):
    def __init__(self, module: tvm.IRModule, rule: Rule) -> None:
        super().__init__(module)
        self.rule = rule
        self.graph: Graph
        self.refusal: TvmsegError | None = None

    def visit_call_(self, original: relax.Call) -> relax.Expr:
        call = self.builder_.normalize(self.visit_expr_post_order(original))
        replacement = None
        try:
            if is_static(call) and not self.refusal:
                self.graph.visit(original, call)
                replacement = self._rewritten(call)
        except TvmsegError as error:
            # Raised from here, it would make TVM print a warning about the unfinished function.
            self.refusal = error
        if replacement is None:
            return call
        if isinstance(call.ty, relax.TensorType):
            # Relax would accept a changed type, and kernels would then misread the memory.
            old, new = ((shape_of(e), dtype_of(e)) for e in (call, replacement))
            assert old == new, f"a rewrite turned {old} into {new}"
        return replacement

    def _rewritten(self, call: relax.Call) -> relax.Expr | None:
        """Rules never see a `Select` of a `Select`, nor one that does nothing."""
        select = Select.match(call)
        if select is None:
            return self.rule(self.graph, call)
        simplest = self.graph.select(select.data, select.index)
        value = self.graph.definition(simplest)
        replacement = self.rule(self.graph, value) if Select.match(value) else None
        return simplest if replacement is None else replacement


def rewrite_pass(name: str, rule: Rule) -> tvm.transform.Pass:
    """A pass that offers each call to `rule`, inputs first. None leaves the call as it is."""

    def rewrite(module: tvm.IRModule, _: tvm.transform.PassContext) -> tvm.IRModule:
        rewriter = _Rewriter(module, rule)
        for symbol, function in module.functions_items():
            if isinstance(function, relax.Function):
                rewriter.graph = Graph(rewriter.builder_, function)
                rewriter.builder_.update_func(symbol, rewriter.visit_expr(function))
        if rewriter.refusal:
            raise rewriter.refusal
        module = relax.transform.CanonicalizeBindings()(rewriter.builder_.get())
        return relax.transform.DeadCodeElimination()(module)

    return tvm.transform.module_pass(rewrite, opt_level=0, name=name)
