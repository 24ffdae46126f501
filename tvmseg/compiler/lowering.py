"""Lowers one scheduled kernel to a plain function of pointers, which needs no runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import tvm
import tvm_ffi
from tvm import s_tir, tirx

from tvmseg.compiler.machine import Machine, round_up
from tvmseg.compiler.memory import ALIGNMENT
from tvmseg.errors import TvmsegError

TASKS = "tvmseg.tasks"
"""A kernel with this attribute is one parallel loop of so many independent iterations."""


@dataclass(frozen=True)
class LoweredKernel:
    function: tirx.PrimFunc
    """Takes a pointer for each buffer, one for its locals and, if it has several, a task."""
    local_bytes: int
    """For each task."""
    tasks: int


def lower_kernel(
    name: str, kernel: tirx.PrimFunc, aligned: Sequence[bool], machine: Machine
) -> LoweredKernel:
    """Only the buffers marked `aligned` are assumed to be: the caller's tensors need not be."""
    tasks = int(kernel.attrs.get(TASKS, 1)) if machine.threads > 1 else 1
    kernel = _lowering_passes(machine)(tvm.IRModule({name: kernel}))[name]
    _check_needs_no_runtime(name, kernel)
    task = [tirx.Var("task", "int32")] if tasks > 1 else []
    body = _one_task(name, kernel.body, tasks, *task) if task else kernel.body
    body = tvm_ffi.structural_map(body, (tirx.For, _on_one_thread))
    pointers = [tirx.Var(b.name, tvm.ir.PointerType(b.ty.dtype, "global")) for b in kernel.params]
    locals_pointer = tirx.Var("locals", tvm.ir.PointerType(tvm.ir.PrimType("uint8"), "global"))
    body, local_bytes = _move_locals(body, locals_pointer)
    prologue = [_aligned(p) for p, is_aligned in zip(pointers, aligned, strict=True) if is_aligned]
    # Some of TVM's own kernels allow for tensors that start at an offset.
    offsets = [b.ty.elem_offset for b in kernel.params if isinstance(b.ty.elem_offset, tirx.Var)]
    prologue += [tirx.Bind(offset, tirx.IntImm(offset.ty, 0)) for offset in offsets]
    prologue += [tirx.DeclBuffer(b, data=p) for b, p in zip(kernel.params, pointers, strict=True)]
    # This becomes a function that LLVM does not inline: stack frames do not add up, and a profile
    # shows the kernel by name.
    label = tvm.ir.StringImm(f"tvmseg_{name}")
    outlined = tirx.AttrStmt(0, "compute_scope", label, tirx.SeqStmt([*prologue, body]))
    body = tirx.SeqStmt([outlined, tirx.Return(tirx.const(0, "int32"))])
    function = tirx.PrimFunc([*pointers, locals_pointer, *task], body, tvm.ir.PrimType("int32"))
    return LoweredKernel(function.with_attr("tirx.noalias", True), local_bytes, tasks)


def _lowering_passes(machine: Machine) -> tvm.transform.Pass:
    """TVM's own steps for a CPU, short of those that add its calling convention and allocator."""
    steps = [
        tirx.transform.BindTarget(machine.tvm_target()),
        s_tir.transform.CanonicalizeLoop(),
        s_tir.transform.LowerInitBlock(),
        s_tir.transform.PlanAndUpdateBufferAllocationLocation(),
        s_tir.transform.ConvertBlocksToOpaque(),
        s_tir.transform.CompactBufferAllocation(),
        s_tir.transform.LowerMatchBuffer(),
        s_tir.transform.StmtSimplify(),
        s_tir.transform.LowerOpaqueBlock(),
        tirx.transform.FlattenBuffer(),
        tirx.transform.NarrowDataType(32),
        tirx.transform.VectorizeLoop(),
        tirx.transform.UnrollLoop(),
        tirx.transform.StmtSimplify(),
        tirx.transform.RemoveNoOp(),
        s_tir.transform.RewriteUnsafeSelect(),
    ]
    return tvm.transform.Sequential(steps)


def _one_task(name: str, body: tirx.Stmt, tasks: int, task: tirx.Var) -> tirx.Stmt:
    """The iteration `task` of the outermost loop."""
    outermost: list[tirx.For] = []

    def replace(loop: tirx.For) -> tirx.Stmt:
        if not loop.loop_var.same_as(outermost[0].loop_var):
            return loop
        number = loop.min + task.astype(loop.loop_var.ty.dtype)
        return tirx.SeqStmt([tirx.Bind(loop.loop_var, number), loop.body])

    def look(statement: tirx.Stmt) -> None:
        if isinstance(statement, tirx.SeqStmt):
            for each in statement.seq:
                look(each)
        elif isinstance(statement, tirx.AttrStmt):
            look(statement.body)
        elif not isinstance(statement, tirx.AllocBuffer | tirx.DeclBuffer | tirx.Bind):
            outermost.append(statement)

    look(body)
    # Any work beside the loop would be done by every task at once.
    found = [(s.kind, int(s.extent)) if isinstance(s, tirx.For) else None for s in outermost]
    assert found == [(tirx.ForKind.PARALLEL, tasks)], f"{name} is not one loop of {tasks} tasks"
    return tvm_ffi.structural_map(body, (tirx.For, replace))


def _on_one_thread(loop: tirx.For) -> tirx.For:
    """Some of TVM's operators come with parallel loops, which would need its thread pool."""
    if loop.kind != tirx.ForKind.PARALLEL:
        return loop
    return tirx.For(loop.loop_var, loop.min, loop.extent, tirx.ForKind.SERIAL, loop.body)


def _aligned(pointer: tirx.Var) -> tirx.Stmt:
    alignment = tirx.const(ALIGNMENT, "int32")
    return tirx.AttrStmt(pointer, "storage_alignment", alignment, tirx.Evaluate(0))


def _move_locals(body: tirx.Stmt, pointer: tirx.Var) -> tuple[tirx.Stmt, int]:
    """Move from the stack to `pointer` every inner buffer but the `local` ones: registers."""
    used = 0

    def move(allocation: tirx.AllocBuffer) -> tirx.Stmt:
        nonlocal used
        buffer = allocation.buffer
        if buffer.scope() == "local":
            return allocation
        size = prod(map(int, buffer.ty.shape)) * np.dtype(str(buffer.ty.dtype)).itemsize
        start = tirx.Var(buffer.name, tvm.ir.PointerType(buffer.ty.dtype, "global"))
        address = tirx.reinterpret(start.ty, tirx.handle_add_byte_offset(pointer, used))
        used += round_up(size, ALIGNMENT)
        return tirx.SeqStmt(
            [tirx.Bind(start, address), _aligned(start), tirx.DeclBuffer(buffer, data=start)]
        )

    return tvm_ffi.structural_map(body, (tirx.AllocBuffer, move)), used


def _check_needs_no_runtime(name: str, kernel: tirx.PrimFunc) -> None:
    def check(node: tvm.ir.Node) -> None:
        if isinstance(node, tirx.AllocBuffer):
            stands_alone = all(isinstance(n, tirx.IntImm) for n in node.buffer.ty.shape)
        else:
            stands_alone = "call_packed" not in getattr(node.op, "name", "")
        if not stands_alone:
            raise TvmsegError(
                f"TVM's kernel for {name} needs TVM's runtime, which bundles do not have; "
                "export the model with other operators"
            )

    tvm_ffi.structural_walk(kernel.body, ((tirx.AllocBuffer, tvm.ir.Call), check))
