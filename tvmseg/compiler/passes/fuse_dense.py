"""Fuse a product along the last axis with the gather before it and the bias and ReLU after it.

    relu(Transform(Select(x), weight) + bias)  ->  Dense(x, index, weight, bias, relu)

The same operations run in the same order; only the tensors between them are gone.
"""

from dataclasses import replace

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.ops import (
    ZERO,
    Dense,
    Select,
    Transform,
    array_of,
    operator_name,
    positions,
    shape_of,
)
from tvmseg.compiler.rewriting import Graph, rewrite_pass


def fuse_dense() -> tvm.transform.Pass:
    return rewrite_pass("FuseDense", _fuse)


def _fuse(graph: Graph, call: relax.Call) -> relax.Expr | None:
    dense = _product(graph, call) or _with_bias(graph, call) or _with_relu(graph, call)
    return dense and graph.reshape(graph.emit(dense), shape_of(call))


def _product(graph: Graph, call: relax.Call) -> Dense | None:
    transform = Transform.match(call)
    if transform is None or not transform.is_dense:
        return None
    (matrix,) = transform.axes.values()
    data, index = transform.data, positions(transform.shape)
    select = graph.producer(data, Select)
    if select and (select.index != ZERO).all():
        data, index = select.data, select.index
    bias = np.zeros(len(matrix), dtype=np.float32)
    return Dense(data=data, index=index.reshape(-1, matrix.shape[1]), weight=matrix.T, bias=bias)


def _own_layer(graph: Graph, tensor: relax.Expr) -> Dense | None:
    tensor = graph.unshaped(tensor)
    return None if graph.is_shared(tensor) else graph.producer(tensor, Dense)


def _with_bias(graph: Graph, call: relax.Call) -> Dense | None:
    if operator_name(call) != "relax.add":
        return None
    for data, constant in (call.args, call.args[::-1]):
        dense, bias = _own_layer(graph, data), array_of(constant)
        if not dense or dense.relu or bias is None or shape_of(data) != shape_of(call):
            continue
        rows = np.broadcast_to(bias, shape_of(call)).reshape(dense.out_shape)
        if (rows == rows[0]).all():
            return replace(dense, bias=dense.bias + rows[0])
    return None


def _with_relu(graph: Graph, call: relax.Call) -> Dense | None:
    if operator_name(call) != "relax.nn.relu":
        return None
    dense = _own_layer(graph, call.args[0])
    return dense and replace(dense, relu=True)
