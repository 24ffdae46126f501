"""Split a transform into one contraction for each axis.

    Transform(x[256, 256])  ->  Select(Contract(Transpose(Contract(x))))

A contraction keeps its vectors along the axes behind its own, so the contiguous axis has to be
transposed first. So it usually comes last, where the tensor is smallest, and the mask absorbs the
way back (see `axis_order.py`). The inverse takes the same steps in reverse. A single line
becomes dense layers instead (see `single_line.py`).
"""

from functools import partial
from math import prod
from typing import Final

import numpy as np
import tvm
from tvm import relax

from tvmseg.choices import Chooser, Workload
from tvmseg.compiler.axis_order import cheapest_order
from tvmseg.compiler.folding import band_multiplies
from tvmseg.compiler.machine import Machine, round_up
from tvmseg.compiler.ops import ZERO, Contract, Shape, Transform, Transpose, positions
from tvmseg.compiler.rewriting import Graph, rewrite_pass
from tvmseg.compiler.single_line import forward_line, inverse_line


def split_axes(machine: Machine, choose: Chooser) -> tvm.transform.Pass:
    return rewrite_pass("SplitAxes", partial(_split, machine, choose))


def _split(machine: Machine, choose: Chooser, graph: Graph, call: relax.Call) -> relax.Expr | None:
    transform = Transform.match(call)
    if transform is None or (transform.is_dense and not transform.bands):
        return None
    data, shape = transform.data, list(transform.shape)
    for axis in _order(transform, machine, choose)[:: -1 if transform.inverse else 1]:
        outer, inner = prod(shape[:axis]), prod(shape[axis + 1 :])
        if inner > 1:
            data = _contract(graph, transform, axis, graph.unshaped(data), outer, inner)
        elif outer == 1:
            as_layers = inverse_line if transform.inverse else forward_line
            data = as_layers(graph, graph.reshape(data, (1, shape[axis])), *_basis(transform, axis))
        else:
            data = _contract_last(
                graph, transform, axis, data, outer, round_up(outer, machine.lanes)
            )
        shape[axis] = transform.out_shape[axis]
    return graph.reshape(data, transform.out_shape)


def _order(transform: Transform, machine: Machine, choose: Chooser) -> list[int]:
    axes = transform.axis_costs
    if len(axes) == 1:
        return [axes[0].number]
    cells, frequencies = zip(*((axis.cells, axis.frequencies) for axis in axes), strict=True)
    kind: Final = "inverse axes" if transform.inverse else "forward axes"
    order = choose(Workload(kind=kind, sizes=cells + frequencies)).order or ()
    if sorted(order) == [*range(len(axes))]:
        return [axes[place].number for place in order]
    return [axis.number for axis in cheapest_order(axes, machine.lanes, machine.float_lanes)]


def _contract_last(
    graph: Graph, transform: Transform, axis: int, data: relax.Expr, lines: int, padded: int
) -> relax.Expr:
    outputs, inputs = transform.axes[axis].shape
    if transform.inverse:
        index = np.full((inputs, padded), ZERO, dtype=np.int32)
        index[:, :lines] = positions((lines, inputs)).T
        cells = _contract(graph, transform, axis, graph.select(data, index), 1, padded)
        return graph.emit(
            Transpose(data=cells, rows=outputs, columns=padded, out_rows=lines, out_columns=outputs)
        )
    cells = graph.emit(
        Transpose(
            data=graph.unshaped(data),
            rows=lines,
            columns=inputs,
            out_rows=inputs,
            out_columns=padded,
        )
    )
    spectrum = _contract(graph, transform, axis, cells, 1, padded)
    return graph.select(spectrum, positions((outputs, padded))[:, :lines].T)


def _basis(transform: Transform, axis: int) -> tuple[np.ndarray, Shape]:
    """[frequencies, cells], and the sizes of its bands."""
    basis = transform.axes[axis].T if transform.inverse else transform.axes[axis]
    return basis, transform.bands[axis] if transform.bands else (len(basis),)


def _contract(
    graph: Graph, transform: Transform, axis: int, data: relax.Expr, outer: int, inner: int
) -> relax.Expr:
    basis, bands = _basis(transform, axis)
    return graph.emit(
        Contract(
            data=data,
            outer=outer,
            inner=inner,
            matrix=basis,
            levels=len(bands) - 1,
            line_multiplies=band_multiplies(bands, basis.shape[1]),
            inverse=transform.inverse,
        )
    )
