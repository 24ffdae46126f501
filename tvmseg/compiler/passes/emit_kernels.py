"""Replace each of our operators by a call of its TIR kernel.

    Dense(x, weight, ...)  ->  call_tir(dense, (x, weight, ...), [output, scratch...])[0]

A `Select` that moves nothing becomes a reshape, which is a view.
"""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np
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
    SITE,
    Contract,
    Dense,
    NotFinite,
    Op,
    Select,
    Shape,
    Transpose,
    constant,
    dtype_of,
    operator_name,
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
    return rewrite_pass("EmitKernels", partial(_emit, machine, {}))


def _emit(
    machine: Machine, written: dict[bytes, Kernel], graph: Graph, call: relax.Call
) -> relax.Expr | None:
    """`written` has the kernels so far, most of which the next function calls too."""
    op = Op.match(call)
    if op is None:
        return None
    if isinstance(op, Select) and op.is_reshape:
        return _view(graph, op.data, op.out_shape)
    if (key := _fingerprint(call)) not in written:
        written[key] = KERNELS[type(op)](op, machine.at(op.site))
    kernel = written[key]
    function = kernel.function.with_attr("tvmseg.multiplies", op.multiplies)
    if op.site:
        function = function.with_attr(SITE, call.attrs["site"])
    types = [relax.TensorType(list(map(int, b.ty.shape)), b.ty.dtype) for b in function.params]
    data = _view(graph, op.data, tuple(map(int, types[0].shape)))
    inputs = [data, *map(constant, kernel.constants)]
    output, *scratch = types[len(inputs) :]
    symbol = graph.builder.add_func(function, kernel.name)
    call = relax.call_tir(symbol, inputs, [output, *scratch] if scratch else output)
    result = graph.builder.emit(call, kernel.name)
    return _view(graph, graph.builder.emit(result[0]) if scratch else result, op.out_shape)


def _fingerprint(call: relax.Call) -> bytes:
    forms = [(shape_of(each), dtype_of(each)) for each in call.args]
    digest = sha256(f"{operator_name(call)} {forms} {sorted(call.attrs.items())}".encode())
    for each in call.args[1:]:
        digest.update(np.from_dlpack(each.value).data)
    return digest.digest()


def _view(graph: Graph, tensor: relax.Expr, shape: Shape) -> relax.Expr:
    if shape_of(tensor) == shape:
        return tensor
    return graph.builder.emit(relax.op.reshape(tensor, shape), "view")
