"""Computes a nest's value for a vector of neighbouring elements."""

from collections.abc import Mapping

import tvm
import tvm_ffi
from tvm import tirx

from tvmseg.compiler.general.functions import expand
from tvmseg.compiler.general.inlining import Access, Nest
from tvmseg.compiler.general.stages import BINARY, DIVISIONS, UNARY, find, substitute
from tvmseg.compiler.general.tiling import SHUFFLED_STRIDE, Tile, stride
from tvmseg.compiler.statements import (
    Statements,
    element_type,
    index,
    joined,
    lanes_of,
    run,
    spread,
    vector_type,
)

Place = Mapping[tirx.Var, tirx.Expr]
"""A value for each axis: that of the first lane."""
INSTRUCTIONS = {"sqrt", "rsqrt", "fabs", "floor", "ceil", "trunc", "round", "nearbyint", "isnan"}
"""The functions that LLVM takes vectors for."""


class Memory:
    """Addresses each tensor by one offset, so that a vector may run on from one row to the next."""

    def __init__(self, scratch: Mapping[tirx.Buffer, tirx.Buffer]) -> None:
        self.scratch = scratch

    def load(self, tensor: tirx.Buffer, offset: tirx.Expr) -> tirx.Expr:
        return tirx.BufferLoad(*self._address(tensor, offset))

    def store(self, tensor: tirx.Buffer, offset: tirx.Expr, value: tirx.Expr) -> tirx.Stmt:
        buffer, places = self._address(tensor, offset)
        return tirx.BufferStore(buffer, value, places)

    def _address(
        self, tensor: tirx.Buffer, offset: tirx.Expr
    ) -> tuple[tirx.Buffer, list[tirx.Expr]]:
        buffer = self.scratch.get(tensor, tensor)
        rank = len(buffer.ty.shape)
        return buffer, [index(0)] * (rank - 1) + [offset] if rank else []


class Vectoriser:
    """Whatever is the same in every lane stays a scalar."""

    def __init__(self, code: Statements, memory: Memory, nest: Nest, tile: Tile) -> None:
        self.code, self.memory, self.nest = code, memory, nest
        self.axis, self.lanes = tile.axis, tile.lanes

    def value(self, place: Place) -> tirx.Expr:
        known = {a: run(at, self.lanes) if a.same_as(self.axis) else at for a, at in place.items()}
        for name, step in self.nest.steps.items():
            is_read = isinstance(step, Access)
            value = self._read(step, place) if is_read else self._compute(step, known)
            known[name] = self.code.let(value)
        return spread(self._compute(self.nest.value, known), self.lanes)

    def store(self, place: Place, value: tirx.Expr) -> None:
        write, lanes = self.nest.write, lanes_of(value)
        step = stride(write, self.axis) if lanes > 1 else 1
        assert step is not None
        offsets = run(substitute(write.offset, place), lanes, step)
        self.code.add(self.memory.store(write.tensor, offsets, value))

    def _read(self, access: Access, place: Place) -> tirx.Expr:
        def load(offset: tirx.Expr) -> tirx.Expr:
            return self.memory.load(access.tensor, offset)

        lanes, start = self.lanes, self._offset(access, place)
        step = stride(access, self.axis) if lanes > 1 else 0
        if step == 0:
            return load(start)
        if step is not None and step != 1 and abs(step) <= min(SHUFFLED_STRIDE, lanes):
            # Whole vectors that cover the elements, and nothing beyond the first or the last.
            wanted = range(0, step * lanes, step)
            last = max(wanted) - lanes + 1
            starts = [*range(min(wanted), last, lanes), last]
            held = [first + lane for first in starts for lane in range(lanes)]
            vectors = [load(run(start + first, lanes)) for first in starts]
            return tirx.Shuffle(vectors, [held.index(offset) for offset in wanted])
        if step is not None:
            return load(run(start, lanes, step))
        places = [{**place, self.axis: place[self.axis] + lane} for lane in range(lanes)]
        return joined([load(self._offset(access, at)) for at in places])

    def _offset(self, access: Access, place: Place) -> tirx.Expr:
        """As it flattens buffers, TVM miscalculates quotients and remainders of an index that
        runs backwards. So it is not shown what is being divided."""

        def hide(division: tirx.Expr) -> tirx.Expr:
            negative = any(number.value < 0 for number in find(division.a, tirx.IntImm))
            if not (negative or find(division.a, tirx.Sub)):
                return division
            dividend = self.code.let(division.a.astype("int32"))
            return type(division)(dividend, division.b.astype("int32")).astype(division.ty.dtype)

        return tvm_ffi.structural_map(substitute(access.offset, place), (DIVISIONS, hide))

    def _compute(self, expr: tirx.Expr, known: Place) -> tirx.Expr:
        def operands(*exprs: tirx.Expr) -> list[tirx.Expr]:
            values = [self._compute(operand, known) for operand in exprs]
            return [spread(value, max(map(lanes_of, values))) for value in values]

        if isinstance(expr, tirx.Var):
            return known[expr]
        if isinstance(expr, BINARY):
            return type(expr)(*operands(expr.a, expr.b))
        if isinstance(expr, UNARY):
            return type(expr)(*operands(expr.a))
        if isinstance(expr, tirx.Select):
            return tirx.Select(*operands(expr.condition, expr.true_value, expr.false_value))
        if isinstance(expr, tirx.Cast):
            (value,) = operands(expr.value)
            return tirx.Cast(vector_type(element_type(expr), lanes_of(value)), value)
        if isinstance(expr, tvm.ir.Call):
            return self._call(expr, [self.code.let(self._compute(a, known)) for a in expr.args])
        return expr

    def _call(self, call: tvm.ir.Call, args: list[tirx.Expr]) -> tirx.Expr:
        name, lanes = call.op.name.removeprefix("tirx."), max(map(lanes_of, args), default=1)
        if (value := expand(self.code, name, args)) is not None:
            return value
        if lanes == 1 or name in INSTRUCTIONS:
            return tvm.ir.Call(call.op, args, ret_ty=vector_type(element_type(call), lanes))
        each = [[tirx.Shuffle([spread(arg, lanes)], [n]) for arg in args] for n in range(lanes)]
        return joined([tvm.ir.Call(call.op, scalars, ret_ty=call.ty) for scalars in each])
