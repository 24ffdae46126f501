"""From a module of kernels to machine code: each Relax function becomes a list of plain calls."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import tvm
from tvm import relax, tirx

from tvmseg.call_options import CallOptions
from tvmseg.compiler.driver import Driver, Layout
from tvmseg.compiler.lowering import lower_kernel
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.memory import KernelCall, Weights, plan_memory
from tvmseg.compiler.native_output import captured_warnings


@dataclass(frozen=True)
class Code:
    module: tvm.runtime.Module
    """The kernels, and for each entry point the functions that `driver.py` describes."""
    weights: bytes
    workspace_bytes: int
    calls: dict[str, list[tvm.ir.GlobalVar]]
    """For each entry point, its kernels in the order of their stamps."""


def generate_code(
    module: tvm.IRModule, machine: Machine, prefix: str, options: CallOptions, stamps: bool = False
) -> Code:
    weights = Weights()
    plans = {
        symbol.name_hint: plan_memory(function, weights)
        for symbol, function in module.functions_items()
        if isinstance(function, relax.Function)
    }
    aligned = defaultdict(list)
    for stage in (stage for plan in plans.values() for stage in plan.stages):
        for step in stage.steps:
            if isinstance(step, KernelCall):
                aligned[step.kernel].append([stage.is_aligned(place) for place in step.places])
    kernels = {
        symbol: lower_kernel(
            symbol.name_hint, module[symbol], [*map(all, zip(*calls, strict=True))], machine
        )
        for symbol, calls in aligned.items()
    }
    layout = Layout(
        tensor_bytes=max(plan.workspace_bytes for plan in plans.values()),
        local_bytes=max(kernel.local_bytes * kernel.tasks for kernel in kernels.values()),
        is_batch=options.batch > 1,
    )
    functions: dict[str | tvm.ir.GlobalVar, tirx.PrimFunc]
    functions = {symbol: kernel.function for symbol, kernel in kernels.items()}
    for name, plan in plans.items():
        for function in Driver(prefix, name, plan, kernels, layout, options, stamps).functions():
            functions[tvm.ir.GlobalVar(function.attrs["global_symbol"])] = function
    calls = {name: [call.kernel for call in plan.calls] for name, plan in plans.items()}
    built = machine_code(functions, machine)
    return Code(built, bytes(weights.data), layout.bytes * options.item_tasks, calls)


def machine_code(
    functions: Mapping[str | tvm.ir.GlobalVar, tirx.PrimFunc], machine: Machine
) -> tvm.runtime.Module:
    """Of functions that are lowered already."""
    target = machine.tvm_target()
    finish = [tirx.transform.BindTarget(target), tirx.transform.LowerIntrin()]
    program = tvm.transform.Sequential(finish)(tvm.IRModule(functions))
    with captured_warnings():  # Of pragmas in TVM's own kernels that LLVM does not know.
        return tvm.get_global_func("target.build.llvm")(program, target)
