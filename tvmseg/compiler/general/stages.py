"""Reads a fused kernel of TVM's as a list of stages, each a formula for one tensor's elements."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from math import prod
from typing import Any

import tvm
import tvm_ffi
from tvm import s_tir, tirx

from tvmseg.compiler.statements import element_type, index

Box = tuple[range, ...]
COMPARISONS = tirx.LT, tirx.LE, tirx.GT, tirx.GE, tirx.EQ, tirx.NE
DIVISIONS = tirx.Div, tirx.Mod, tirx.FloorDiv, tirx.FloorMod
BINARY = (
    *(tirx.Add, tirx.Sub, tirx.Mul, tirx.Min, tirx.Max, *DIVISIONS, *COMPARISONS),
    *(tirx.And, tirx.Or, tirx.BitwiseAnd, tirx.BitwiseOr, tirx.BitwiseXor),
    *(tirx.LShift, tirx.RShift),
)
UNARY = tirx.Not, tirx.BitwiseNot
LEAVES = tirx.Var, tirx.IntImm, tirx.FloatImm
KNOWN = *BINARY, *UNARY, *LEAVES, tirx.Cast, tirx.Select, tvm.ir.Call, tvm.ir.TensorLoad
MOST_PIECES = 256


@dataclass(frozen=True, eq=False)
class Piece:
    box: Box
    value: tirx.Expr
    """Safe to evaluate whole anywhere in the box: both sides of a `Select` too."""


@dataclass(frozen=True)
class Reduction:
    combine: type[tirx.Add | tirx.Min | tirx.Max]
    identity: tirx.Expr


@dataclass(frozen=True, eq=False)
class Stage:
    """The axes are the tensor's, then those that are reduced. A concat has a piece an input."""

    tensor: tirx.Buffer
    axes: tuple[tirx.Var, ...]
    box: Box
    pieces: tuple[Piece, ...]
    reduction: Reduction | None


@dataclass(frozen=True, eq=False)
class Opaque:
    """Loops that are no such formula, like a gather's or an argmax's. They stay as they are."""

    loops: tirx.Stmt


def read_stages(function: tirx.PrimFunc) -> list[Stage | Opaque] | None:
    """None unless the shapes are static and the kernel is a list of nests of one block each."""
    root = function.body.block
    sizes = [size for b in (*function.params, *root.alloc_buffers) for size in _sizes(b)]
    if root.match_buffers or not all(map(_is_positive, sizes)):
        return None
    nests = root.body.seq if isinstance(root.body, tirx.SeqStmt) else [root.body]
    stages = [stage for nest in nests if (stage := _read_nest(nest))]
    return stages if len(stages) == len(nests) else None


def shape(tensor: tirx.Buffer) -> tuple[int, ...]:
    return tuple(map(int, tensor.ty.shape))


def volume(box: Box) -> int:
    return prod(map(len, box))


def grid(box: Box, cuts: Sequence[set[int]]) -> Iterator[Box]:
    """The boxes that cutting each axis at these places leaves."""
    edges = [sorted({r.start, r.stop, *places}) for r, places in zip(box, cuts, strict=True)]
    return product(*([range(*pair) for pair in pairwise(axis)] for axis in edges))


def find(node: tvm.ir.Node, *kinds: type) -> list[Any]:
    found: list[Any] = []
    tvm_ffi.structural_walk(node, (kinds, found.append))
    return found


def substitute(node: Any, values: Mapping[tirx.Var, tirx.Expr]) -> Any:
    def replace(var: tirx.Var) -> tirx.Expr:
        return values[var].astype(var.ty.dtype) if var in values else var

    return tvm_ffi.structural_map(node, (tirx.Var, replace))


def analyser(axes: Sequence[tirx.Var], box: Box) -> tvm.sym.Analyzer:
    result = tvm.sym.Analyzer()
    for axis, r in zip(axes, box, strict=True):
        result.bind(axis, tvm.ir.Range(*(tirx.const(n, axis.ty.dtype) for n in (r.start, r.stop))))
    return result


def linear(expr: tirx.Expr, axes: Sequence[tirx.Var]) -> list[int] | None:
    """The factor of each axis and then the constant, if `expr` is such a sum."""
    terms = tvm.sym.detect_linear_equation(expr, list(axes))
    if terms and all(isinstance(term, tirx.IntImm) for term in terms):
        return [term.value for term in terms]
    return None


def _sizes(param: tirx.Var) -> Sequence[tirx.Expr]:
    """A scalar parameter counts as an unknown size."""
    return param.ty.shape if tirx.is_buffer_var(param) else [param]


def _is_positive(size: tirx.Expr) -> bool:
    return isinstance(size, tirx.IntImm) and size.value > 0


def _read_nest(nest: tirx.Stmt) -> Stage | Opaque | None:
    loops = []
    while isinstance(nest, tirx.For):
        loops.append(nest)
        nest = nest.body
    if not isinstance(nest, s_tir.SBlockRealize):
        return None
    block, whole = nest.block, tvm.sym.Analyzer().can_prove(nest.predicate)
    if block.match_buffers or block.alloc_buffers or find(block.body, s_tir.SBlock) or not whole:
        return None
    if not loops and not isinstance(block.body, tirx.BufferStore):
        return None
    return _formula(nest, loops) or _opaque(nest, loops)


def _opaque(realize: s_tir.SBlockRealize, loops: list[tirx.For]) -> Opaque:
    block, body = realize.block, realize.block.body
    if block.init is not None:
        first = [tirx.EQ(a.var, a.dom.min) for a in block.iter_vars if a.iter_type == a.CommReduce]
        body = tirx.SeqStmt([tirx.IfThenElse(tirx.all(True, *first), block.init, None), body])
    axes = [axis.var for axis in block.iter_vars]
    body = substitute(body, dict(zip(axes, realize.iter_values, strict=True)))
    for loop in reversed(loops):
        body = tirx.For(loop.loop_var, loop.min, loop.extent, tirx.ForKind.SERIAL, body)
    return Opaque(body)


def _formula(realize: s_tir.SBlockRealize, loops: list[tirx.For]) -> Stage | None:
    block, store = realize.block, realize.block.body
    if not isinstance(store, tirx.BufferStore):
        return None
    # TVM gives a scalar's block one axis, which nothing uses.
    iterators = block.iter_vars if loops else []
    if not all(_is_positive(axis.dom.extent) for axis in iterators):
        return None
    axes = tuple(axis.var for axis in iterators)
    box = tuple(range(int(axis.dom.extent)) for axis in iterators)
    rank = len(store.indices)
    fills_tensor = (
        tuple(map(len, box[:rank])) == shape(store.buffer)
        and all(axis.same_as(place) for axis, place in zip(axes, store.indices, strict=False))
        and all(
            tvm_ffi.structural_equal(a.dom.min, tirx.const(0, a.var.ty.dtype)) for a in iterators
        )
        and (block.init is not None or len(axes) == rank)
    )
    if not fills_tensor:
        return None
    value, reduction = store.value, None
    if block.init is not None:
        if not (reduction := _reduction(block.init, store)):
            return None
        value = value.b
    if not _is_plain(value, store.buffer):
        return None
    value = tvm_ffi.structural_map(value, (tvm.ir.Call, _as_select))
    boxes = [box] if reduction else _boxes(value, axes, box)
    pieces = tuple(piece for part in boxes if (piece := _piece(value, axes, part)))
    return Stage(store.buffer, axes, box, pieces, reduction) if len(pieces) == len(boxes) else None


def _reduction(init: tirx.Stmt, store: tirx.BufferStore) -> Reduction | None:
    value = store.value
    if not (
        isinstance(init, tirx.BufferStore)
        and isinstance(init.value, tirx.IntImm | tirx.FloatImm)
        and isinstance(value, tirx.Add | tirx.Min | tirx.Max)
        and tvm_ffi.structural_equal(value.a, tirx.BufferLoad(store.buffer, store.indices))
        and element_type(value) != "bool"
    ):
        return None
    # Every partial result starts from it.
    repeatable = init.value.value == 0 or not isinstance(value, tirx.Add)
    return Reduction(type(value), init.value) if repeatable else None


def _is_plain(value: tirx.Expr, tensor: tirx.Buffer) -> bool:
    """Arithmetic on other tensors' elements, whose places depend on the axes alone."""
    nodes = [node for node in find(value, tvm.ir.Expr) if not isinstance(node, tvm.ir.Op)]
    calls, loads = find(value, tvm.ir.Call), find(value, tvm.ir.TensorLoad)
    return (
        all(isinstance(node, KNOWN) for node in nodes)
        and all(isinstance(arg.ty, tvm.ir.PrimType) for call in calls for arg in call.args)
        and not any(load.source.same_as(tensor) for load in loads)
        and all(_of_axes_alone(place) for load in loads for place in load.indices)
    )


def _of_axes_alone(expr: tirx.Expr) -> bool:
    return not find(expr, tvm.ir.TensorLoad, tirx.FloatImm)


def _as_select(call: tvm.ir.Call) -> tirx.Expr:
    return tirx.Select(*call.args) if call.op.name == "prim.if_then_else" else call


def _boxes(value: tirx.Expr, axes: Sequence[tirx.Var], box: Box) -> list[Box]:
    """Cut wherever a comparison of one axis with a constant changes its answer."""
    cuts: list[set[int]] = [set() for _ in axes]
    for comparison in find(value, *COMPARISONS):
        if not (_of_axes_alone(comparison) and element_type(comparison.a).startswith("int")):
            continue
        *factors, constant = linear(comparison.a - comparison.b, axes) or [0]
        if len(moving := [n for n, factor in enumerate(factors) if factor]) == 1:
            (n,) = moving

            def holds(place: int, n: int = n, comparison: tirx.Expr = comparison) -> bool:
                there = substitute(comparison, {axes[n]: index(place)})
                return bool(tvm.sym.Analyzer().can_prove(there))

            root = -constant // factors[n]
            near = [place for place in (root, root + 1) if place in box[n][1:]]
            cuts[n] |= {place for place in near if holds(place) != holds(place - 1)}
    return list(grid(box, cuts)) if prod(len(c) + 1 for c in cuts) <= MOST_PIECES else [box]


def _piece(value: tirx.Expr, axes: Sequence[tirx.Var], box: Box) -> Piece | None:
    """Take the branches that the box decides. None if another may guard a read or a division."""
    prove = analyser(axes, box).can_prove

    def decide(select: tirx.Select) -> tirx.Expr:
        if _of_axes_alone(select.condition):
            if prove(select.condition):
                return select.true_value
            if prove(tirx.Not(select.condition)):
                return select.false_value
        return select

    def is_safe(node: tirx.Expr) -> bool:
        if isinstance(node, DIVISIONS):
            return "float" in element_type(node) or _is_positive(node.b)
        places = zip(node.indices, shape(node.source), strict=True)
        return all(prove(place >= 0) and prove(place < size) for place, size in places)

    value = tvm_ffi.structural_map(value, (tirx.Select, decide))
    if find(value, tirx.Select) and not all(
        map(is_safe, find(value, tvm.ir.TensorLoad, *DIVISIONS))
    ):
        return None
    return Piece(box, value)
