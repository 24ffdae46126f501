"""Turns a rule about one call into a Relax pass."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.ops import ZERO, Op, Select, Shape, dtype_of, positions, shape_of
from tvmseg.errors import TvmsegError

O = TypeVar("O", bound=Op)  # noqa: E741


class Graph:
    """The part of a function that has been rewritten so far, and the way to add to it."""

    def __init__(self, builder: relax.BlockBuilder) -> None:
        self.builder = builder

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
            tensor, index = inner.data, np.append(inner.index, ZERO)[index]
        select = Select(data=tensor, index=np.asarray(index, dtype=np.int32))
        if select.out_shape == shape_of(tensor) and select.is_reshape:
            return tensor
        return self.emit(select)

    def reshape(self, tensor: relax.Expr, shape: Shape) -> relax.Expr:
        return self.select(tensor, positions(shape))


Rule = Callable[[Graph, relax.Call], relax.Expr | None]


@relax.expr_functor.mutator
class _Rewriter(relax.PyExprMutator):
    def __init__(self, module: tvm.IRModule, rule: Rule) -> None:
        super().__init__(module)
        self.rule = rule
        self.refusal: TvmsegError | None = None

    def visit_call_(self, call: relax.Call) -> relax.Expr:
        call = self.builder_.normalize(self.visit_expr_post_order(call))
        replacement = None
        try:
            if _is_static(call) and not self.refusal:
                replacement = self.rule(Graph(self.builder_), call)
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


def rewrite_pass(name: str, rule: Rule) -> tvm.transform.Pass:
    """A pass that offers each call to `rule`, inputs first. None leaves the call as it is."""

    def rewrite(module: tvm.IRModule, _: tvm.transform.PassContext) -> tvm.IRModule:
        rewriter = _Rewriter(module, rule)
        for symbol, function in module.functions_items():
            if isinstance(function, relax.Function):
                rewriter.builder_.update_func(symbol, rewriter.visit_expr(function))
        if rewriter.refusal:
            raise rewriter.refusal
        module = relax.transform.CanonicalizeBindings()(rewriter.builder_.get())
        return relax.transform.DeadCodeElimination()(module)

    return tvm.transform.module_pass(rewrite, opt_level=0, name=name)


def bindings(function: relax.Function) -> Iterator[relax.VarBinding]:
    for block in function.body.blocks:
        yield from block.bindings


def has_static_shape(tensor: relax.Expr) -> bool:
    return isinstance(tensor.ty.shape, relax.ShapeExpr) and all(
        isinstance(length, tvm.tirx.IntImm) and length.value > 0 for length in tensor.ty.shape
    )


def _is_static(call: relax.Call) -> bool:
    tensors = [expr for expr in (call, *call.args) if isinstance(expr.ty, relax.TensorType)]
    return all(map(has_static_shape, tensors))
