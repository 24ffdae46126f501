"""From a lowered module to machine code that needs no runtime: kernels and their entry points."""

from dataclasses import dataclass

import numpy as np
import tvm
import tvm_ffi
from tvm import relax, s_tir, tirx
from tvm.script.ir_builder import IRBuilder
from tvm.tirx.script import builder as T

from tvmseg.compiler.machine import Machine
from tvmseg.compiler.memory import ALIGNMENT, Place, Plan, Weights, plan_memory
from tvmseg.errors import TvmsegError

POINTERS = "input", "output", "status", "workspace", "weights"
MAX_STACK_BYTES = 4096


@dataclass(frozen=True)
class Code:
    module: tvm.runtime.Module
    """For each entry point, `void tvmseg_<name>_kernels` of the POINTERS."""
    weights: bytes
    workspace_bytes: int


def generate_code(module: tvm.IRModule, machine: Machine) -> Code:
    weights = Weights()
    plans = {
        symbol.name_hint: plan_memory(function, weights)
        for symbol, function in module.functions_items()
        if isinstance(function, relax.Function)
    }
    target = machine.tvm_target()
    kernels = _lower(_kernels_of(module), target)
    calls = [call for plan in plans.values() for call in plan.calls]
    functions = {}
    for symbol, kernel in kernels.functions_items():
        _check_stands_alone(symbol.name_hint, kernel)
        uses = [call.places for call in calls if call.kernel.same_as(symbol)]
        ours = [
            all(p.base in ("workspace", "weights") for p in arg) for arg in zip(*uses, strict=True)
        ]
        # A symbol of its own shows the kernel in a profile.
        name = f"tvmseg_kernel_{symbol.name_hint}"
        functions[symbol] = _with_pointers(kernel, ours).with_attr("global_symbol", name)
    for name, plan in plans.items():
        functions[tvm.ir.GlobalVar(f"{name}_kernels")] = _entry_point(name, plan)
    finish = [tirx.transform.BindTarget(target), tirx.transform.LowerIntrin()]
    program = tvm.transform.Sequential(finish)(tvm.IRModule(functions))
    return Code(
        tvm.get_global_func("target.build.llvm")(program, target),
        bytes(weights.data),
        max(plan.workspace_bytes for plan in plans.values()),
    )


def _kernels_of(module: tvm.IRModule) -> tvm.IRModule:
    return tvm.IRModule({s: f for s, f in module.functions_items() if isinstance(f, tirx.PrimFunc)})


def _lower(kernels: tvm.IRModule, target: tvm.target.Target) -> tvm.IRModule:
    """TVM's own steps for a CPU, short of those that add its calling convention and allocator."""
    steps = [
        tirx.transform.BindTarget(target),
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
    return tvm.transform.Sequential(steps)(kernels)


def _check_stands_alone(name: str, kernel: tirx.PrimFunc) -> None:
    def check(node: tvm.ir.Node) -> None:
        if isinstance(node, tirx.AllocBuffer):
            shape = node.buffer.ty.shape
            fits = all(isinstance(length, tirx.IntImm) for length in shape) and (
                np.prod([int(length) for length in shape]) * 4 <= MAX_STACK_BYTES
            )
        elif isinstance(node, tirx.For):
            fits = node.kind != tirx.ForKind.PARALLEL
        else:
            fits = "call_packed" not in getattr(getattr(node, "op", None), "name", "")
        if not fits:
            raise TvmsegError(
                f"TVM's kernel for {name} needs TVM's runtime, which bundles do not have; "
                "export the model with other operators"
            )

    tvm_ffi.structural_walk(kernel.body, ((tirx.AllocBuffer, tirx.For, tvm.ir.Call), check))


def _with_pointers(kernel: tirx.PrimFunc, aligned: list[bool]) -> tirx.PrimFunc:
    """Take plain pointers, and assume alignment only of those that never are the caller's."""
    pointers = [tirx.Var(b.name, tvm.ir.PointerType(b.ty.dtype, "global")) for b in kernel.params]
    alignment = tirx.const(ALIGNMENT, "int32")
    prologue = [
        tirx.AttrStmt(pointer, "storage_alignment", alignment, tirx.Evaluate(0))
        for pointer, is_aligned in zip(pointers, aligned, strict=True)
        if is_aligned
    ] + [tirx.DeclBuffer(b, data=p) for b, p in zip(kernel.params, pointers, strict=True)]
    body = tirx.SeqStmt([*prologue, kernel.body])
    return tirx.PrimFunc(pointers, body, tvm.ir.TupleType([])).with_attr("tirx.noalias", True)


def _entry_point(name: str, plan: Plan) -> tirx.PrimFunc:
    with IRBuilder() as builder, T.prim_func(s_tir=True):
        T.func_attr({"global_symbol": f"tvmseg_{name}_kernels"})
        bases = {base: T.arg(base, T.handle()) for base in POINTERS}

        def address(place: Place) -> tirx.Expr:
            return tirx.handle_add_byte_offset(bases[place.base], place.offset)

        for call in plan.calls:
            T.evaluate(tvm.ir.Call(call.kernel, [*map(address, call.places)], ret_ty="void"))
        if plan.result.base != "output":
            source = T.decl_buffer((plan.result.size,), "uint8", data=address(plan.result))
            output = T.decl_buffer((plan.result.size,), "uint8", data=bases["output"])
            with T.serial(plan.result.size) as byte:
                T.buffer_store(output, source[byte], [byte])
    return builder.get()
