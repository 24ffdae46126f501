"""Counts the work in a module, for `tvmseg inspect`. In a batch, it is that for one item."""

from math import prod

import tvm
from tvm import relax, tirx

from tvmseg.compiler.functions import bindings
from tvmseg.compiler.memory import tensor_bytes
from tvmseg.compiler.ops import Op, operator_name, shape_of
from tvmseg.compiler.stacking import MARKERS, chunk_items, is_stacked, stage_numbers
from tvmseg.runtime.build_log import KernelCost, PassResult


def measure_pass(name: str, module: tvm.IRModule) -> PassResult:
    calls = _calls(module)
    shown = {s: f for s, f in module.functions_items() if s.name_hint != "scores"}
    return PassResult(
        name=name,
        operators=len(calls),
        multiplies=sum(_multiplies(module, call) // items for call, items in calls),
        constant_bytes=sum(_bytes(_operands(call, constant=True)) for call, _ in calls),
        tensor_bytes=sum(_bytes([_results(call)[0]]) // items for call, items in calls),
        ir=tvm.IRModule(shown).script(),
    )


def measure_kernels(module: tvm.IRModule) -> list[KernelCost]:
    return [
        KernelCost(
            name=call.args[0].name_hint,
            multiplies=_multiplies(module, call) // items,
            input_bytes=_bytes(_operands(call, constant=False)) // items,
            constant_bytes=_bytes(_operands(call, constant=True)),
            output_bytes=_bytes(_results(call)[:1]) // items,
            scratch_bytes=_bytes(_results(call)[1:]),
            general=_is_general(module[call.args[0]]),
            operands=module[call.args[0]].attrs.get("tvmseg.operands", "float32"),
        )
        for call, items in _calls(module)
        if operator_name(call) == "relax.call_tir"
    ]


def has_general(module: tvm.IRModule) -> bool:
    return any(_is_general(f) for f in module.functions.values() if isinstance(f, tirx.PrimFunc))


def _is_general(kernel: tirx.PrimFunc) -> bool:
    return "tvmseg.multiplies" not in kernel.attrs


def _calls(module: tvm.IRModule) -> list[tuple[relax.Call, int]]:
    """Each with the number of items that it serves at once."""
    stages, items = stage_numbers(module["run"]), chunk_items(module["run"])
    return [
        (binding.value, items if is_stacked(stages[binding.var]) else 1)
        for binding in bindings(module["run"])
        if operator_name(binding.value) not in ("", "relax.reshape", *MARKERS)
    ]


def _multiplies(module: tvm.IRModule, call: relax.Call) -> int:
    if op := Op.match(call):
        return op.multiplies
    if operator_name(call) == "relax.matmul":
        return prod(shape_of(call)) * shape_of(call.args[0])[-1]
    if operator_name(call) == "relax.call_tir":
        kernel = module[call.args[0]]
        if not _is_general(kernel):
            return int(kernel.attrs["tvmseg.multiplies"])
        # TVM counts a multiply-add as two operations.
        return int(tvm.s_tir.analysis.estimate_tir_flops(tvm.IRModule.from_expr(kernel))) // 2
    return 0


def _operands(call: relax.Call, *, constant: bool) -> list[tvm.ir.Type]:
    args = call.args[1].fields if operator_name(call) == "relax.call_tir" else call.args
    return [arg.ty for arg in args if isinstance(arg, tvm.ir.GenericConst) == constant]


def _results(call: relax.Call) -> list[tvm.ir.Type]:
    return list(call.ty.fields) if isinstance(call.ty, relax.TupleType) else [call.ty]


def _bytes(types: list[tvm.ir.Type]) -> int:
    return sum(tensor_bytes(tensor) for tensor in types if isinstance(tensor, relax.TensorType))
