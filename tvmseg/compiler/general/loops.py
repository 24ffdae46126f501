"""Writes a fused kernel's loops: tiles of vectors, and reductions around them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from math import prod
from typing import NamedTuple

import tvm
import tvm_ffi
from tvm import s_tir, tirx

from tvmseg.compiler.general.inlining import Nest, nests, offset_of
from tvmseg.compiler.general.stages import Opaque, Reduction, Stage, find, shape
from tvmseg.compiler.general.tiling import Tile, choose_tile, merge_axes
from tvmseg.compiler.general.vectors import Memory, Place, Vectoriser
from tvmseg.compiler.kernels.builder import overlapped
from tvmseg.compiler.machine import Machine, pieces
from tvmseg.compiler.statements import (
    Statements,
    element_type,
    index,
    lanes_of,
    run,
    spread,
)

CHAIN = 64
"""The most terms that are added one after another: rounding errors grow with that."""

Terms = Callable[[Place], list[tirx.Expr]]


class _Span(NamedTuple):
    """`extent` places along an axis, `step` apart."""

    axis: tirx.Var
    start: tirx.Expr
    extent: int
    step: int = 1


def write_loops(
    function: tirx.PrimFunc, stages: Sequence[Stage | Opaque], machine: Machine
) -> tirx.PrimFunc:
    """`function`, with a new body that computes its stages."""
    code, root = Statements(), function.body.block
    parts = list(nests(stages, function.params))
    written = {part.write.tensor for part in parts if isinstance(part, Nest)}
    written.update(var for p in parts if isinstance(p, Opaque) for var in find(p.loops, tirx.Var))
    stored = [tensor for tensor in root.alloc_buffers if tensor in written]
    memory = Memory({t: code.allocate(prod(shape(t)), t.ty.dtype) for t in stored})
    for part in parts:
        if isinstance(part, Opaque):
            code.add(_addressing(memory, part.loops))
        else:
            nest = merge_axes(part)
            _write_nest(code, memory, nest, choose_tile(nest, machine))
    body = s_tir.SBlockRealize([], True, s_tir.SBlock([], [], [], root.name_hint, code.body()))
    # TVM cannot count the operations of vector code, so it is told.
    flops = s_tir.analysis.estimate_tir_flops(tvm.IRModule.from_expr(function))
    return function.with_body(body).with_attr("estimated_flops", int(flops))


def _addressing(memory: Memory, loops: tirx.Stmt) -> tirx.Stmt:
    def load(node: tvm.ir.TensorLoad) -> tirx.Expr:
        if node.source not in memory.scratch:
            return node
        return memory.load(node.source, offset_of(node.source, node.indices))

    def store(node: tirx.BufferStore) -> tirx.Stmt:
        if node.buffer not in memory.scratch:
            return node
        return memory.store(node.buffer, offset_of(node.buffer, node.indices), node.value)

    return tvm_ffi.structural_map(loops, [(tvm.ir.TensorLoad, load), (tirx.BufferStore, store)])


def _write_nest(code: Statements, memory: Memory, nest: Nest, tile: Tile) -> None:
    vectoriser = Vectoriser(code, memory, nest, tile)
    sizes = {tile.row_axis: tile.rows, tile.axis: tile.vectors * tile.lanes}
    with ExitStack() as loops:
        corner = {}
        for axis, extent in nest.spatial.items():
            size = sizes.get(axis, 1)
            number = loops.enter_context(code.loop(pieces(extent, size)))
            corner[axis] = overlapped(number, size, extent)
        places = _repeated([corner], tile.row_axis, tile.rows, 1)
        if tile.axis in nest.spatial:
            places = _repeated(places, tile.axis, tile.vectors, tile.lanes)

        def terms(inner: Place) -> list[tirx.Expr]:
            return [vectoriser.value({**place, **inner}) for place in places]

        spans = [_Span(axis, index(0), extent) for axis, extent in nest.reduced.items()]
        if not nest.reduction:
            values = [code.let(value) for value in terms({})]
        elif tile.axis in nest.reduced:
            values = [_Reducer(code, nest.reduction, tile.lanes).along(tile, spans, terms)]
        else:
            values = _Reducer(code, nest.reduction, tile.lanes).totals(len(places), spans, terms)
        for place, value in zip(places, values, strict=True):
            vectoriser.store(place, value)


def _repeated(places: Sequence[Place], axis: tirx.Var | None, count: int, step: int) -> list[Place]:
    if count == 1:
        return list(places)
    return [{**place, axis: place[axis] + n * step} for place in places for n in range(count)]


class _Reducer:
    def __init__(self, code: Statements, reduction: Reduction, lanes: int) -> None:
        self.code, self.combine, self.lanes = code, reduction.combine, lanes
        self.identity = spread(reduction.identity, lanes)

    def totals(self, count: int, spans: list[_Span], terms: Terms) -> list[tirx.Expr]:
        """Reduce `count` vectors side by side. A long sum is a sum of shorter sums."""
        registers = self.code.allocate(count * self.lanes, element_type(self.identity), "local")
        slots = [[run(index(n * self.lanes), self.lanes)] for n in range(count)]
        for slot in slots:
            self.code.add(tirx.BufferStore(registers, self.identity, slot))

        def add(values: list[tirx.Expr]) -> None:
            for slot, value in zip(slots, values, strict=True):
                total = self.combine(tirx.BufferLoad(registers, slot), value)
                self.code.add(tirx.BufferStore(registers, total, slot))

        length = prod(span.extent for span in spans)
        if length <= CHAIN or self.combine is not tirx.Add:
            with ExitStack() as loops:
                numbers = [loops.enter_context(self.code.loop(span.extent)) for span in spans]
                add(
                    terms(
                        {s.axis: s.start + n * s.step for s, n in zip(spans, numbers, strict=True)}
                    )
                )
        else:
            spans = sorted(spans, key=lambda span: span.extent == 1)
            first, *rest = spans
            size = max(CHAIN * first.extent // length, pieces(first.extent, CHAIN))
            whole, left = divmod(first.extent, size)

            def add_part(number: tirx.Expr | int, part: int) -> None:
                start = first.start + number * (size * first.step)
                add(self.totals(count, [first._replace(start=start, extent=part), *rest], terms))

            with self.code.loop(whole) as number:
                add_part(number, size)
            if left:
                add_part(whole, left)
        return [self.code.let(tirx.BufferLoad(registers, slot)) for slot in slots]

    def along(self, tile: Tile, spans: list[_Span], terms: Terms) -> tirx.Expr:
        """Reduce to a scalar, where the vectors lie along one of the reduced axes."""
        lanes, size = self.lanes, tile.vectors * self.lanes
        (span,) = (span for span in spans if span.axis.same_as(tile.axis))
        others = [other for other in spans if other is not span]

        def whole(place: Place) -> list[tirx.Expr]:
            return [terms(at)[0] for at in _repeated([place], span.axis, tile.vectors, lanes)]

        rounds = span._replace(extent=span.extent // size, step=size)
        partial = self.totals(tile.vectors, [*others, rounds], whole)
        starts = range(rounds.extent * size, span.extent, lanes)

        def last(place: Place, start: int) -> tirx.Expr:
            """A vector that would pass the end moves back, and drops the lanes that it repeats."""
            repeated = max(start + lanes - span.extent, 0)
            (term,) = terms({**place, span.axis: index(start - repeated)})
            if not repeated:
                return term
            return tirx.Shuffle(
                [self.identity, term], [*range(repeated), *range(lanes + repeated, 2 * lanes)]
            )

        if starts:
            partial += self.totals(len(starts), others, lambda at: [last(at, s) for s in starts])
        total, *rest = partial
        for value in rest:
            total = self.code.let(self.combine(total, value))
        while half := lanes_of(total) // 2:
            halves = (tirx.Shuffle([total], [*range(start, start + half)]) for start in (0, half))
            total = self.code.let(self.combine(*halves))
        return total
