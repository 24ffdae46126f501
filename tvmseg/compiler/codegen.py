"""From a module of kernels to machine code: each Relax function becomes a list of plain calls."""

from dataclasses import dataclass

import tvm
from tvm import relax, tirx
from tvm.script.ir_builder import IRBuilder
from tvm.tirx.script import builder as T

from tvmseg.compiler.lowering import lower_kernel
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.memory import Place, Plan, Weights, plan_memory
from tvmseg.compiler.native_output import captured_warnings


@dataclass(frozen=True)
class Code:
    module: tvm.runtime.Module
    """Each entry point's `<prefix>_<name>_kernels(input, outputs…, status, workspace, weights)`."""
    weights: bytes
    workspace_bytes: int


def generate_code(module: tvm.IRModule, machine: Machine, prefix: str) -> Code:
    weights = Weights()
    plans = {
        symbol.name_hint: plan_memory(function, weights)
        for symbol, function in module.functions_items()
        if isinstance(function, relax.Function)
    }
    calls = [call for plan in plans.values() for call in plan.calls]
    # Every kernel's locals share one place, behind the tensors.
    locals_place = Place("workspace", 0, max(plan.workspace_bytes for plan in plans.values()))
    functions = {}
    for symbol in dict.fromkeys(call.kernel for call in calls):
        arguments = zip(*(c.places for c in calls if c.kernel.same_as(symbol)), strict=True)
        ours = [all(p.base in ("workspace", "weights") for p in places) for places in arguments]
        functions[symbol], size = lower_kernel(symbol.name_hint, module[symbol], ours, machine)
        locals_place.size = max(locals_place.size, size)
    for name, plan in plans.items():
        symbol = f"{prefix}_{name}_kernels"
        functions[tvm.ir.GlobalVar(symbol)] = _entry_point(symbol, plan, locals_place)

    target = machine.tvm_target()
    finish = [tirx.transform.BindTarget(target), tirx.transform.LowerIntrin()]
    program = tvm.transform.Sequential(finish)(tvm.IRModule(functions))
    with captured_warnings():  # Of pragmas in TVM's own kernels that LLVM does not know.
        built = tvm.get_global_func("target.build.llvm")(program, target)
    return Code(
        built,
        bytes(weights.data),
        locals_place.offset + locals_place.size,
    )


def _entry_point(symbol: str, plan: Plan, locals_place: Place) -> tirx.PrimFunc:
    with IRBuilder() as builder, T.prim_func(s_tir=True):
        T.func_attr({"global_symbol": symbol})
        pointers = "input", *plan.results, "status", "workspace", "weights"
        bases = {base: T.arg(base, T.handle()) for base in pointers}

        def address(place: Place) -> tirx.Expr:
            return tirx.handle_add_byte_offset(bases[place.base], place.offset)

        for call in plan.calls:
            addresses = [address(place) for place in (*call.places, locals_place)]
            T.evaluate(tvm.ir.Call(call.kernel, addresses, ret_ty="int32"))
        for label, result in plan.results.items():
            if result.base != label:
                source = T.decl_buffer((result.size,), "uint8", data=address(result))
                output = T.decl_buffer((result.size,), "uint8", data=bases[label])
                with T.serial(result.size) as byte:
                    T.buffer_store(output, source[byte], [byte])
    return builder.get()
