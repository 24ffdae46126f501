"""Collects a kernel's blocks together with the schedule of each, and applies those at the end."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

import numpy as np
from tvm import s_tir, tirx
from tvm.script.ir_builder import IRBuilder
from tvm.tirx.script import builder as T

from tvmseg.compiler.machine import power_of_two_within
from tvmseg.compiler.ops import Op, Shape

Schedule = Callable[[s_tir.Schedule, s_tir.schedule.SBlockRV], None]
DETECT_READS_AND_WRITES = {"tirx.script_parsing_detect_access": 3}


@dataclass(frozen=True)
class Kernel:
    name: str
    function: tirx.PrimFunc
    """Takes the data, then the constants, then the output, then its scratch."""
    constants: tuple[np.ndarray, ...]


class KernelBuilder:
    """Write the body inside `with builder.body():`, then call `finish`."""

    def __init__(self, name: str, op: Op, in_shape: Shape, *constants: np.ndarray) -> None:
        self._name, self._op, self._in_shape, self._constants = name, op, in_shape, constants
        self._builder = IRBuilder()
        self._schedules: dict[str, Schedule] = {}
        self._numbers = count()

    @contextmanager
    def body(self, out_shape: Shape | None = None) -> Iterator[list[tirx.Buffer]]:
        """Yield the data, the constants and the output."""
        with self._builder, T.prim_func(is_private=True, s_tir=True):
            T.func_attr({"tirx.noalias": True, "tirx.is_scheduled": True})
            yield [
                T.arg("data", T.buffer(self._in_shape, "float32")),
                *(T.arg("constant", T.buffer(c.shape, c.dtype.name)) for c in self._constants),
                T.arg("out", T.buffer(out_shape or self._op.out_shape, self._op.out_dtype)),
            ]

    def scratch(self, name: str, shape: Shape, dtype: str, scope: str = "global") -> tirx.Buffer:
        """Memory of the enclosing block: in the workspace or, if `local`, in registers."""
        return IRBuilder.name(name, T.sblock_alloc_buffer(shape, dtype, scope=scope))

    @contextmanager
    def block(
        self,
        name: str,
        spatial: Sequence[int] = (),
        reduce: Sequence[int | tirx.Expr] = (),
        schedule: Schedule | None = None,
        *,
        declares_accesses: bool = False,
    ) -> Iterator[list[tirx.Var]]:
        """A loop nest around one block; yields the block's axes."""
        name = f"{name}_{next(self._numbers)}"
        if schedule:
            self._schedules[name] = schedule
        extents = [*spatial, *reduce] or [1]
        with T.grid(*extents) as grid, T.sblock(name):
            if not declares_accesses:
                T.sblock_attr(DETECT_READS_AND_WRITES)
            loops = list(grid) if len(extents) > 1 else [grid]
            axes = [
                (T.axis.reduce if reduce and n >= len(spatial) else T.axis.spatial)(extent, loop)
                for n, (extent, loop) in enumerate(zip(extents, loops, strict=True))
            ]
            yield axes

    @contextmanager
    def stage(
        self, name: str, spatial: Sequence[int], schedule: Schedule
    ) -> Iterator[list[tirx.Var]]:
        """A block in a scope of its own, since TVM will not schedule beside a reused buffer."""
        with self.block("scope"), self.block(name, spatial, schedule=schedule) as axes:
            yield axes

    def finish(self) -> Kernel:
        schedule = s_tir.Schedule(self._builder.get())
        for name, apply in self._schedules.items():
            apply(schedule, schedule.get_sblock(name))
        return Kernel(self._name, _taking_scratch(schedule.mod["main"]), self._constants)


def _taking_scratch(function: tirx.PrimFunc) -> tirx.PrimFunc:
    """Make the outermost scratch arguments, so that its memory is planned with the tensors'."""
    root = function.body.block
    body = s_tir.SBlockRealize([], True, s_tir.SBlock([], [], [], root.name_hint, root.body))
    attributes = function.without_attr("global_symbol").attrs
    return tirx.PrimFunc([*function.params, *root.alloc_buffers], body, attrs=attributes)


def vectorised(lanes: int) -> Schedule:
    """Vectorise a block's last loop, whose extent `lanes` divides."""

    def apply(schedule: s_tir.Schedule, block: s_tir.schedule.SBlockRV) -> None:
        if lanes > 1:
            schedule.vectorize(schedule.split(schedule.get_loops(block)[-1], [None, lanes])[1])

    return apply


def dividing(extent: int, lanes: int) -> int:
    """The widest vector of at most `lanes` that divides `extent`."""
    return min(extent & -extent, power_of_two_within(lanes))


def consecutive(start: tirx.Expr, count: int) -> tirx.Expr:
    """The index of `count` elements from `start`. TIR has no vector of one lane."""
    return T.ramp(start, 1, count) if count > 1 else start


def overlapped(number: tirx.Expr, size: int, extent: int) -> tirx.Expr:
    """Where piece `number` starts. The last one overlaps its neighbour instead of being short, so
    one loop body serves every extent; what is written twice is written the same."""
    return number * size if extent % size == 0 else T.min(number * size, extent - size)
