"""Writes a kernel as TIR on explicit vectors, and collects its constants and scratch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod

import numpy as np
import tvm
from tvm import s_tir, tirx

from tvmseg.compiler.lowering import TASKS
from tvmseg.compiler.machine import Machine, pieces, power_of_two_within, round_up
from tvmseg.compiler.memory import ALIGNMENT
from tvmseg.compiler.ops import Op, dtype_of, shape_of
from tvmseg.compiler.statements import Index, Statements, lanes_of, run, spread

UNROLLED = 4
"""Vectors in one round of a plain loop, so that in-order cores have work to overlap."""
LINE_BYTES = 64
Reader = Callable[[Index, int], tirx.Expr]
"""From a position and a number of lanes to the values there."""


@dataclass(frozen=True)
class Kernel:
    name: str
    function: tirx.PrimFunc
    """Takes the data, then the constants, then the output, then its scratch; all are flat."""
    constants: tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Pointer:
    """`pointer + n` is n elements on."""

    code: Statements
    buffer: tirx.Buffer
    offset: Index = 0

    def __add__(self, elements: Index) -> "Pointer":
        return replace(self, offset=self.offset + elements)

    @property
    def dtype(self) -> str:
        return str(self.buffer.ty.dtype)

    def load(self, lanes: int = 1) -> tirx.Expr:
        return tirx.BufferLoad(self.buffer, [run(self.code.index(self.offset), lanes)])

    def prefetch(self) -> None:
        """For reading. The address need not exist."""
        start = tirx.address_of(tirx.BufferLoad(self.buffer, [self.code.index(self.offset)]))
        hints = [tirx.const(n, "int32") for n in (0, 3, 1)]  # To read, into every cache, as data.
        call = tvm.ir.Call(tvm.ir.Op.get("tirx.prefetch"), [start, *hints], ret_ty="void")
        self.code.add(tirx.Evaluate(call))

    def store(self, value: tirx.Expr) -> None:
        places = run(self.code.index(self.offset), lanes_of(value))
        self.code.add(tirx.BufferStore(self.buffer, value, [places]))


@dataclass(frozen=True)
class Cut:
    """Lines of `extent`, in pieces of `size`, as jobs that no two threads write a cell of."""

    lines: int
    extent: int
    size: int

    @property
    def overlaps(self) -> bool:
        """Whether a line's last piece overlaps the one before, and so is part of its job."""
        return self.extent > self.size and self.extent % self.size > 0

    @property
    def jobs(self) -> int:
        return self.lines * (pieces(self.extent, self.size) - self.overlaps)


class KernelBuilder(Statements):
    """Write the body inside `with kernel.tasks():`, then call `finish`."""

    def __init__(self, name: str, op: Op, machine: Machine, tasks: int = 1) -> None:
        super().__init__("int32")
        self.machine, self._name, self._tasks = machine, name, tasks
        self.data = self._argument("data", prod(shape_of(op.data)), dtype_of(op.data))
        self.out = self._argument("out", prod(op.out_shape), op.out_dtype)
        self._constants: list[tuple[Pointer, np.ndarray]] = []
        self._scratch: list[Pointer] = []
        self._task = self.index(0)

    @contextmanager
    def tasks(self) -> Iterator[None]:
        """The body, which each task runs on a thread and with scratch of its own."""
        with self.loop(self._tasks, tirx.ForKind.PARALLEL) as self._task:
            yield

    @contextmanager
    def share(self, cut: Cut) -> Iterator[tuple[tirx.Expr, tirx.Expr]]:
        """A loop over this task's pieces; yields each one's line and its number in that."""
        first, end = ((self._task + n) * cut.jobs // self._tasks for n in (0, 1))
        with self.loop(end - first if cut.jobs % self._tasks else cut.jobs // self._tasks) as job:
            each = cut.jobs // cut.lines
            line, piece = (first + job) // each, (first + job) % each
            with self.loop(1 + (piece + 1) // each if cut.overlaps else 1) as more:
                yield line, piece + more

    def constant(self, name: str, array: np.ndarray) -> Pointer:
        """Padded so that a whole vector can be loaded at any element."""
        flat = np.pad(array.ravel(), (0, self.machine.target.vector_bytes // array.itemsize))
        self._constants.append((self._argument(name, flat.size, flat.dtype.name), flat))
        return self._constants[-1][0]

    def scratch(self, name: str, size: int, dtype: str) -> Pointer:
        """The task's own. It is an argument, so that its memory is planned with the tensors'."""
        size = round_up(max(size, 1), ALIGNMENT // np.dtype(dtype).itemsize)
        self._scratch.append(self._argument(name, size * self._tasks, dtype))
        return self._scratch[-1] + self._task * size

    @contextmanager
    def steps(self, extent: int, size: int) -> Iterator[tirx.Expr]:
        """A loop over the starts of pieces of `size` that cover `extent`."""
        with self.loop(pieces(extent, size)) as number:
            yield overlapped(number, size, extent)

    def copy(self, size: int, lanes: int, to: Pointer, value: Reader) -> None:
        """to[n] = value(n, lanes), in vectors of at most `lanes`."""
        lanes = power_of_two_within(min(size, lanes))
        unrolled = min(UNROLLED, size // lanes)
        with self.steps(size, lanes * unrolled) as start:
            places = [start + n * lanes for n in range(unrolled)]
            for place, vector in [(place, self.let(value(place, lanes))) for place in places]:
                (to + place).store(vector)

    def clear(self, size: int, to: Pointer) -> None:
        zero = tirx.const(0, to.dtype)
        lanes = self.machine.target.vector_bytes // np.dtype(to.dtype).itemsize
        self.copy(size, lanes, to, lambda _, lanes: spread(zero, lanes))

    def finish(self, operands: str = "float32") -> Kernel:
        """`operands` is the type that it multiplies."""
        pointers = [self.data, *(each for each, _ in self._constants), self.out, *self._scratch]
        body = s_tir.SBlockRealize([], True, s_tir.SBlock([], [], [], "root", self.body()))
        function = tirx.PrimFunc([pointer.buffer for pointer in pointers], body).with_attr(
            {"s_tir": True, "tirx.noalias": True, "tirx.is_scheduled": True}
            | {"tvmseg.operands": operands}
            | ({TASKS: self._tasks} if self._tasks > 1 else {})
        )
        return Kernel(self._name, function, tuple(array for _, array in self._constants))

    def _argument(self, name: str, size: int, dtype: str) -> Pointer:
        return Pointer(self, tirx.decl_buffer((self.index(size),), dtype, name))


def dividing(extent: int, lanes: int) -> int:
    """The widest vector of at most `lanes` that divides `extent`."""
    return min(extent & -extent, power_of_two_within(lanes))


def largest_divisor(number: int, most: int) -> int:
    return max(n for n in range(1, max(most, 1) + 1) if number % n == 0)


def overlapped(number: tirx.Expr, size: int, extent: int) -> tirx.Expr:
    """Where piece `number` starts. The last one overlaps its neighbour instead of being short, so
    one loop body serves every extent; what is written twice is written the same."""
    return number * size if extent % size == 0 else tirx.min(number * size, extent - size)
