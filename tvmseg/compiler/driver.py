"""Writes the code that calls an entry point's kernels: for each item, chunk and task.

`templates/model.c` calls

    <prefix>_<entry>_kernels(input, outputs…, status, workspace, weights)

With threads, that also takes a `call`, which it hands back to C to start each parallel step:

    <prefix>_launch_step(call, step, first, slot, tasks)

C then has the caller's hook run, once for each task,

    <prefix>_<entry>_task(input, outputs…, workspace, weights, step, first, slot, task)

In a tuning trial, each kernel's call is followed by

    <prefix>_stamp(the call's number, the task whose items these are)
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import tvm
from tvm import tirx
from tvm.script.ir_builder import IRBuilder
from tvm.tirx.script import builder as T

from tvmseg.call_options import CallOptions
from tvmseg.compiler.lowering import LoweredKernel
from tvmseg.compiler.memory import ALIGNMENT, Copy, KernelCall, Place, Plan, Stage

Number: TypeAlias = tirx.Expr | int


@dataclass(frozen=True)
class Layout:
    """The workspace for one task's items: the tensors, every kernel's locals, then two statuses."""

    tensor_bytes: int
    local_bytes: int
    is_batch: bool

    @property
    def item_status(self) -> Place:
        return Place("workspace", 4, self.tensor_bytes + self.local_bytes)

    @property
    def task_status(self) -> Place:
        return Place("workspace", 4, self.item_status.offset + 4)

    @property
    def bytes(self) -> int:
        return self.tensor_bytes + self.local_bytes + ALIGNMENT * self.is_batch


@dataclass(frozen=True)
class _Item:
    """The pointers of the function being written, and which item it is at."""

    bases: Mapping[str, tirx.Expr]
    first: Number = 0
    """Where in the batch its chunk starts."""
    slot: Number = 0
    """Where in the chunk it is."""

    def address(self, place: Place) -> tirx.Expr:
        number = self.slot if place.base == "workspace" else self.first + self.slot
        return _advanced(self.bases[place.base], number, place.stride, place.offset)

    def buffer(self, place: Place, dtype: str, length: int) -> tirx.Buffer:
        return T.decl_buffer((length,), dtype, data=self.address(place))


def _advanced(pointer: tirx.Expr, count: Number, stride: int, offset: int = 0) -> tirx.Expr:
    steps = count if isinstance(count, int) else count.astype("int64")
    return tirx.handle_add_byte_offset(pointer, steps * stride + offset)


Task = Callable[[_Item, tirx.Expr], None]
"""Writes what the task of a given number does."""


class Driver:
    def __init__(
        self,
        prefix: str,
        entry: str,
        plan: Plan,
        kernels: Mapping[tvm.ir.GlobalVar, LoweredKernel],
        layout: Layout,
        options: CallOptions,
        stamps: bool,
    ) -> None:
        self._stamps = stamps
        self._prefix, self._entry, self._plan = prefix, entry, plan
        self._kernels, self._layout, self._options = kernels, layout, options
        self._launched: list[Task] = []

    def functions(self) -> list[tirx.PrimFunc]:
        is_threaded = self._options.threads > 1
        pointers = "status", "workspace", "weights", *["call"] * is_threaded
        with IRBuilder() as builder, self._function("kernels", *pointers) as item:
            if self._layout.is_batch:
                self._batch(item)
            else:
                (stage,) = self._plan.stages
                self._steps(stage, item, 0)
        return [builder.get(), *([self._task_function()] if is_threaded else [])]

    def _task_function(self) -> tirx.PrimFunc:
        with IRBuilder() as builder, self._function("task", "workspace", "weights") as item:
            step, first, slot, task = (
                T.arg(n, T.int32()) for n in ("step", "first", "slot", "task")
            )
            for number, write in enumerate(self._launched):
                with T.If(step == number), T.Then():
                    write(replace(item, first=first, slot=slot), task)
            T.evaluate(0)  # A model may have nothing to launch.
        return builder.get()

    @contextmanager
    def _function(self, suffix: str, *pointers: str) -> Iterator[_Item]:
        with T.prim_func(s_tir=True):
            T.func_attr({"global_symbol": f"{self._prefix}_{self._entry}_{suffix}"})
            names = "input", *self._plan.outputs, *pointers
            yield _Item({name: T.arg(name, T.handle()) for name in names})

    def _launch(self, item: _Item, tasks: int, write: Task) -> None:
        if tasks == 1:
            return write(item, 0)
        arguments = item.bases["call"], len(self._launched), item.first, item.slot, tasks
        T.evaluate(T.call_extern("int32", f"{self._prefix}_launch_step", *arguments))
        self._launched.append(write)

    def _batch(self, item: _Item) -> None:
        tasks = self._options.item_tasks
        self._launch(item, tasks, self._share)
        status = item.buffer(Place("status", 4), "int32", 1)
        T.buffer_store(status, 0, [0])
        with T.serial(tasks) as task:
            own = self._of_task(item, task).buffer(self._layout.task_status, "int32", 1)
            T.buffer_store(status, status[0] | own[0], [0])

    def _of_task(self, item: _Item, task: Number) -> _Item:
        workspace = _advanced(item.bases["workspace"], task, self._layout.bytes)
        item = _Item({**item.bases, "workspace": workspace})
        return _Item({**item.bases, "status": item.address(self._layout.item_status)})

    def _share(self, item: _Item, task: Number) -> None:
        """One task's items, a chunk at a time. The last chunk may be short."""
        item, items = self._of_task(item, task), self._plan.items
        start, stop = (
            n * self._options.batch // self._options.item_tasks for n in (task, task + 1)
        )
        T.buffer_store(item.buffer(self._layout.task_status, "int32", 1), 0, [0])
        with T.serial((stop - start + items - 1) // items) as chunk:
            item = replace(item, first=T.Bind(start + chunk * items))
            count = T.Bind(T.min(items, stop - item.first))
            for stage in self._plan.stages:
                if stage.is_stacked:
                    self._clear_unused(stage, item, count)
                    self._steps(stage, item, task)
                elif stage.steps:
                    with T.serial(count) as slot:
                        self._steps(stage, replace(item, slot=slot), task)

    def _clear_unused(self, stage: Stage, item: _Item, count: tirx.Expr) -> None:
        """The rows that no item filled are computed too, and stale bytes could be slow floats."""
        for place in stage.stacks:
            size = place.stride * self._plan.items
            rows = item.buffer(place, "uint8", size)
            with T.serial(size - count * place.stride) as byte:
                T.buffer_store(rows, tirx.const(0, "uint8"), [count * place.stride + byte])

    def _steps(self, stage: Stage, item: _Item, task: Number) -> None:
        for step in stage.steps:
            if isinstance(step, Copy):
                size = step.places[0].size
                source, copy = (item.buffer(place, "uint8", size) for place in step.places)
                with T.serial(size) as byte:
                    T.buffer_store(copy, source[byte], [byte])
                continue
            self._launch(item, self._kernels[step.kernel].tasks, partial(self._call, step))
            if self._stamps:
                number = self._plan.calls.index(step)
                T.evaluate(T.call_extern("int32", f"{self._prefix}_stamp", number, task))
            if self._layout.is_batch and any(place.base == "status" for place in step.places):
                statuses = self._layout.item_status, self._layout.task_status
                own, total = (item.buffer(place, "int32", 1) for place in statuses)
                T.buffer_store(total, total[0] | own[0], [0])

    def _call(self, call: KernelCall, item: _Item, task: Number) -> None:
        kernel, workspace = self._kernels[call.kernel], item.bases["workspace"]
        own_locals = _advanced(workspace, task, kernel.local_bytes, self._layout.tensor_bytes)
        arguments = [*map(item.address, call.places), own_locals, *[task] * (kernel.tasks > 1)]
        T.evaluate(tvm.ir.Call(call.kernel, arguments, ret_ty="int32"))
