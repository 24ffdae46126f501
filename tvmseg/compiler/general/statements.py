"""Writes straight-line TIR and loops, one statement after another."""

from collections.abc import Iterator
from contextlib import contextmanager

import tvm
from tvm import tirx


def index(value: int) -> tirx.Expr:
    return tirx.const(value, "int64")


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
    return tirx.Ramp(start, index(stride), lanes) if lanes > 1 else start


class Statements:
    def __init__(self) -> None:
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
        lanes = lanes_of(value)
        register, whole = self.allocate(lanes, element_type(value), "local"), [run(index(0), lanes)]
        self.add(tirx.BufferStore(register, value, whole))
        kept = tirx.BufferLoad(register, whole)
        self._kept.add(kept)
        return kept

    def allocate(self, size: int, dtype: str, scope: str = "global") -> tirx.Buffer:
        """Memory in the workspace or, if `local`, in registers."""
        buffer = tirx.decl_buffer((index(size),), dtype, "scratch", scope=scope)
        self.add(tirx.AllocBuffer(buffer))
        return buffer

    @contextmanager
    def loop(self, extent: int) -> Iterator[tirx.Expr]:
        if extent == 1:
            yield index(0)
            return
        counter, around = tirx.Var("n", tvm.ir.PrimType("int64")), self._open
        self._open = []
        yield counter
        around.append(tirx.For(counter, index(0), index(extent), tirx.ForKind.SERIAL, self.body()))
        self._open = around

    def body(self) -> tirx.Stmt:
        return tirx.stmt_seq(*self._open)
