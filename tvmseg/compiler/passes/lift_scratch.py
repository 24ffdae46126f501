"""Make each kernel's temporaries extra outputs, so that the caller plans their memory.

    call_tir(kernel, x)  ->  call_tir(kernel, x, [output, scratch...])[0]

A kernel then neither allocates nor keeps anything large on the stack.
"""

from functools import partial

import tvm
from tvm import relax, s_tir, tirx

from tvmseg.compiler.ops import operator_name
from tvmseg.compiler.rewriting import Graph, rewrite_pass


def lift_scratch() -> tvm.transform.Pass:
    def lift(module: tvm.IRModule, _: tvm.transform.PassContext) -> tvm.IRModule:
        module = rewrite_pass("PassScratch", partial(_pass_scratch, module))(module)
        return tirx.transform.Apply(_take_scratch)(module)

    return tvm.transform.module_pass(lift, opt_level=0, name="LiftScratch")


def _scratch_of(kernel: tirx.PrimFunc) -> list[tirx.Buffer]:
    if not isinstance(kernel.body, s_tir.SBlockRealize):
        return []
    scratch = list(kernel.body.block.alloc_buffers)
    is_static = all(isinstance(n, tirx.IntImm) for buffer in scratch for n in buffer.ty.shape)
    return scratch if is_static else []


def _take_scratch(kernel: tirx.PrimFunc) -> tirx.PrimFunc:
    scratch = _scratch_of(kernel)
    if not scratch:
        return kernel
    root = kernel.body.block
    body = s_tir.SBlockRealize([], True, s_tir.SBlock([], [], [], root.name_hint, root.body))
    return tirx.PrimFunc([*kernel.params, *scratch], body, kernel.ret_type, kernel.attrs)


def _pass_scratch(module: tvm.IRModule, graph: Graph, call: relax.Call) -> relax.Expr | None:
    if operator_name(call) != "relax.call_tir":
        return None
    symbol, inputs = call.args
    scratch = _scratch_of(module[symbol])
    if not scratch:
        return None
    several = isinstance(call.ty, relax.TupleType)
    outputs = list(call.ty.fields) if several else [call.ty]
    types = [relax.TensorType([int(n) for n in b.ty.shape], b.ty.dtype) for b in scratch]
    results = graph.builder.emit(relax.call_tir(symbol, inputs, outputs + types))
    return relax.Tuple([results[n] for n in range(len(outputs))]) if several else results[0]
