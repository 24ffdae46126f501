"""Replace each of our operators by a call of its TIR kernel.

    Dense(x, weight, ...)  ->  call_tir(dense, (x, weight, ...), [output, scratch...])[0]

A `Select` that moves nothing becomes a reshape, which is a view.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import tvm
from tvm import relax

from tvmseg.compiler.encoding_ops import PackBits
from tvmseg.compiler.kernels.builder import Kernel
from tvmseg.compiler.kernels.contract import contract_kernel
from tvmseg.compiler.kernels.dense import dense_kernel
from tvmseg.compiler.kernels.movement import pack_bits_kernel, select_kernel, transpose_kernel
from tvmseg.compiler.kernels.reductions import not_finite_kernel
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.ops import (
    Contract,
    Dense,
    NotFinite,
    Op,
    Select,
    Shape,
    Transpose,
    constant,
    shape_of,
)
from tvmseg.compiler.rewriting import Graph, rewrite_pass

KERNELS: dict[type[Op], Callable[[Any, Machine], Kernel]] = {
    Contract: contract_kernel,
    Dense: dense_kernel,
    NotFinite: not_finite_kernel,
    PackBits: pack_bits_kernel,
    Select: select_kernel,
    Transpose: transpose_kernel,
}


def emit_kernels(machine: Machine) -> tvm.transform.Pass:
    return rewrite_pass("EmitKernels", partial(_emit, machine))


def _emit(machine: Machine, graph: Graph, call: relax.Call) -> relax.Expr | None:
    op = Op.match(call)
    if op is None:
        return None
    if isinstance(op, Select) and op.is_reshape:
        return _view(graph, op.data, op.out_shape)
    kernel = KERNELS[type(op)](op, machine)
    function = kernel.function.with_attr("tvmseg.multiplies", op.multiplies)
    types = [relax.TensorType(list(map(int, b.ty.shape)), b.ty.dtype) for b in function.params]
    data = _view(graph, op.data, tuple(map(int, types[0].shape)))
    inputs = [data, *map(constant, kernel.constants)]
    output, *scratch = types[len(inputs) :]
    symbol = graph.builder.add_func(function, kernel.name)
    call = relax.call_tir(symbol, inputs, [output, *scratch] if scratch else output)
    result = graph.builder.emit(call, kernel.name)
    return _view(graph, graph.builder.emit(result[0]) if scratch else result, op.out_shape)


def _view(graph: Graph, tensor: relax.Expr, shape: Shape) -> relax.Expr:
    if shape_of(tensor) == shape:
        return tensor
    return graph.builder.emit(relax.op.reshape(tensor, shape), "view")
