"""Writes straight-line TIR and loops, one statement after another."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeAlias

import tvm
from tvm import tirx

Index: TypeAlias = int | tirx.Expr


def index(value: Index, dtype: str = "int64") -> tirx.Expr:
    return value.astype(dtype) if isinstance(value, tirx.Expr) else tirx.const(int(value), dtype)


def lanes_of(value: tirx.Expr) -> int:
    return int(value.ty.dtype.lanes)


def element_type(value: tirx.Expr) -> str:
    return str(value.ty.dtype.with_lanes(1))


def vector_type(element: str, lanes: int) -> str:
    return f"{element}x{lanes}" if lanes > 1 else element


def spread(value: tirx.Expr, lanes: int) -> tirx.Expr:
    """A scalar in every lane; a vector as it is."""
    return value if lanes_of(value) == lanes else tirx.Broadcast(value, lanes)


def run(start: tirx.Expr, lanes: int, stride: int = 1) -> tirx.Expr:
    return tirx.Ramp(start, index(stride, element_type(start)), lanes) if lanes > 1 else start


def cast(element: str, value: tirx.Expr) -> tirx.Expr:
    same = element == element_type(value)
    return value if same else tirx.Cast(vector_type(element, lanes_of(value)), value)


def view(element: str, value: tirx.Expr) -> tirx.Expr:
    """The same bits, in as many lanes of `element` as they fill."""
    bits = lanes_of(value) * value.ty.dtype.bits
    return tirx.reinterpret(vector_type(element, bits // tvm.DataType(element).bits), value)


def packed_bits(flags: tirx.Expr) -> tirx.Expr:
    """Bytes, with the first flag in the lowest bit. TVM's `reinterpret` would refuse."""
    dtype = vector_type("uint8", lanes_of(flags) // 8)
    return tvm.ir.Call(tvm.ir.Op.get("tirx.reinterpret"), [flags], ret_ty=dtype)


def joined(vectors: Sequence[tirx.Expr]) -> tirx.Expr:
    lanes = sum(map(lanes_of, vectors))
    return tirx.Shuffle(list(vectors), [*range(lanes)]) if len(vectors) > 1 else vectors[0]


def split(vector: tirx.Expr, lanes: int) -> list[tirx.Expr]:
    if lanes_of(vector) == lanes:
        return [vector]
    starts = range(0, lanes_of(vector), lanes)
    return [tirx.Shuffle([vector], [*range(start, start + lanes)]) for start in starts]


def instruction(name: str, dtype: str, *operands: tirx.Expr) -> tirx.Expr:
    return tirx.call_llvm_pure_intrin(dtype, f"llvm.{name}", *operands)


class Statements:
    def __init__(self, index_type: str = "int64") -> None:
        self.index = partial(index, dtype=index_type)
        self._index_type = tvm.ir.PrimType(index_type)
        self._open: list[tirx.Stmt] = []
        self._kept: set[tirx.Expr] = set()

    def add(self, statement: tirx.Stmt) -> None:
        self._open.append(statement)

    def let(self, value: tirx.Expr) -> tirx.Expr:
        """Compute `value` here, once, and keep it in a register.

        TVM would copy a `Bind` into each use, and then simplify floats as if they were real
        numbers: (x + c) - c would become x. It does not look through a store.
        """
        if isinstance(value, tirx.IntImm | tirx.FloatImm) or value in self._kept:
            return value
        kept = self.variable(value)
        self._kept.add(kept)
        return kept

    def variable(self, value: tirx.Expr) -> tirx.Expr:
        """A register that `assign` can change."""
        lanes = lanes_of(value)
        register = self.allocate(lanes, element_type(value), "local")
        variable = tirx.BufferLoad(register, [run(self.index(0), lanes)])
        self.assign(variable, value)
        return variable

    def assign(self, variable: tirx.Expr, value: tirx.Expr) -> None:
        self.add(tirx.BufferStore(variable.source, value, variable.indices))

    def allocate(self, size: int, dtype: str, scope: str = "global") -> tirx.Buffer:
        """Memory in the workspace or, if `local`, in registers."""
        buffer = tirx.decl_buffer((self.index(size),), dtype, "scratch", scope=scope)
        self.add(tirx.AllocBuffer(buffer))
        return buffer

    @contextmanager
    def loop(self, extent: Index, kind: tirx.ForKind = tirx.ForKind.SERIAL) -> Iterator[tirx.Expr]:
        if isinstance(extent, int) and extent == 1:
            yield self.index(0)
            return
        counter, around = tirx.Var("n", self._index_type), self._open
        self._open = []
        yield counter
        around.append(tirx.For(counter, self.index(0), self.index(extent), kind, self.body()))
        self._open = around

    @contextmanager
    def when(self, condition: tirx.Expr) -> Iterator[None]:
        around, self._open = self._open, []
        yield
        around.append(tirx.IfThenElse(condition, self.body(), None))
        self._open = around

    def body(self) -> tirx.Stmt:
        return tirx.stmt_seq(*self._open)
