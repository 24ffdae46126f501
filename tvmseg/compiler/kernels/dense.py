"""A dense layer. On one vector it is bound by reading its weights, and on a batch by multiplies.

The weights lie in panels a register tile wide, each read front to back, once for all the items.
A layer that skips zeros reads whole rows instead (see `listed_rows.py`).
"""

from dataclasses import replace
from functools import reduce

import numpy as np
from tvm import tirx

from tvmseg.compiler.backends import Dot
from tvmseg.compiler.kernels.arithmetic import Dots, Floats
from tvmseg.compiler.kernels.builder import (
    LINE_BYTES,
    Cut,
    Kernel,
    KernelBuilder,
    Pointer,
    overlapped,
)
from tvmseg.compiler.kernels.layer_inputs import LayerInputs
from tvmseg.compiler.kernels.listed_rows import STREAMS, add_listed_rows, as_rows, streams_of
from tvmseg.compiler.kernels.tiles import MOST_VECTORS, Product, multiply
from tvmseg.compiler.machine import Machine, pieces, round_up
from tvmseg.compiler.ops import Dense
from tvmseg.compiler.statements import Index, cast, spread

MOST_ITEMS = 24
"""Of a batch at a time, so that their inputs stay in the cache."""
LEAST_TASK_BYTES = 64 * 1024
"""Fewer weights are read sooner than another thread would start."""


def pack_dense(op: Dense, machine: Machine) -> Dense:
    """The weights become [panels, groups of inputs, a panel's outputs, a group's inputs]."""
    (inputs, outputs), dot = op.weight.shape, _dot(op, machine)
    lanes, group = (dot.lanes, dot.group) if dot else (machine.float_lanes, 1)
    width = lanes * _panel_vectors(op, machine, pieces(outputs, lanes))
    groups = round_up(pieces(inputs, group), max(STREAMS, streams_of(machine, group)))
    padded = np.pad(op.weight, [(0, groups * group - inputs), (0, max(width - outputs, 0))])
    starts = np.minimum(np.arange(0, outputs, width), max(outputs - width, 0))
    panels = np.stack([padded[:, start : start + width] for start in starts])
    panels = np.ascontiguousarray(panels.reshape(-1, groups, group, width).swapaxes(2, 3))
    return replace(op, weight=as_rows(panels, dot) if dot and op.skip_zeros else panels)


def dense_kernel(op: Dense, machine: Machine) -> Kernel:
    items, (_, groups, width, group), dot = len(op.index), op.weight.shape, _dot(op, machine)
    name = "dense" + "_sparse" * op.skip_zeros + "_relu" * op.relu
    panels = Cut(1, len(op.bias), width)
    kernel = KernelBuilder(name, op, machine, min(panels.jobs, _tasks(op, machine)))
    do = Dots(kernel, dot.lanes, "int32", dot=dot) if dot else Floats(kernel, machine.float_lanes)
    all_weights, block = (
        kernel.constant("weights", op.weight),
        pieces(items, pieces(items, MOST_ITEMS)),
    )
    line = LINE_BYTES // op.weight.itemsize
    with kernel.tasks(), kernel.steps(items, block) as first:
        inputs = LayerInputs(op, kernel, dot, block)
        with kernel.loop(block) as place:
            inputs.prepare(first + place, place)
        rows = block * inputs.digits
        totals = kernel.scratch("totals", rows * width, do.dtype)
        with kernel.share(panels) as (_, panel):
            weights = all_weights + panel * (groups * width * group)

            def operand(k: Index, column: Index) -> tirx.Expr:
                return (weights + (k * width + column) * group).load(do.lanes * group)

            def prefetch(k: Index, column: Index) -> None:
                if ahead := machine.choices.prefetch:
                    (weights + (k * width + column) * group + ahead * line).prefetch()

            if op.skip_zeros:
                add_listed_rows(do, inputs, weights, width, totals)
            else:
                factors = inputs.row(0), inputs.stride // group
                product = Product(rows, groups, width, *factors, operand, totals, width)
                vectors = pieces(line, do.lanes * group)
                multiply(do, replace(product, on_line=prefetch, line_vectors=vectors))
            with kernel.loop(block) as place:
                own = totals + place * (inputs.digits * width)
                _finish(inputs, own, inputs.unit(place), first + place, panel)
    return kernel.finish("int8" if dot else "float32")


def _finish(
    inputs: LayerInputs, totals: Pointer, unit: tirx.Expr | None, item: Index, panel: tirx.Expr
) -> None:
    """Write one item's outputs in a panel, from a row of totals for each digit."""
    op, code = inputs.op, inputs.code
    width, outputs = op.weight.shape[2], len(op.bias)
    left = overlapped(panel, width, outputs) if outputs > width else 0
    bias = code.constant("bias", op.bias)
    steps = None if op.output_steps is None else code.constant("output_steps", op.output_steps)

    def output(column: Index, lanes: int) -> tirx.Expr:
        digits = ((totals + n * width + column).load(lanes) for n in range(inputs.digits))
        value = cast("float32", reduce(lambda high, low: high * 256 + low, digits))
        if unit is not None:
            value = code.let(value * spread(unit, lanes))
        if steps:
            value *= (steps + left + column).load(lanes)
        value += (bias + left + column).load(lanes)
        return tirx.max(value, spread(tirx.const(0, "float32"), lanes)) if op.relu else value

    out = code.out + item * outputs + left
    code.copy(min(width, outputs), code.machine.float_lanes, out, output)


def _panel_vectors(op: Dense, machine: Machine, vectors: int) -> int:
    """Of a row's `vectors`."""
    dot, tasks, chosen = _dot(op, machine), _tasks(op, machine), machine.choices.panel
    if op.skip_zeros:
        # Padding a narrow layer would add much to the weights that are read.
        grain = MOST_VECTORS if vectors > 4 * MOST_VECTORS else dot.group if dot else 1
        return round_up(pieces(vectors, round_up(pieces(vectors, chosen or vectors), tasks)), grain)
    registers = machine.registers
    size = pieces(dot.lanes, machine.word_lanes) if dot else 1
    if len(op.index) > 1:
        most = registers // 8 // size
    else:
        most = min(MOST_VECTORS, registers // 2 // size // (dot.digits if dot else 1))
    return pieces(vectors, round_up(pieces(vectors, chosen or max(most, 1)), tasks))


def _dot(op: Dense, machine: Machine) -> Dot | None:
    return machine.backend.dot if op.weight.dtype == np.int8 else None


def _tasks(op: Dense, machine: Machine) -> int:
    return machine.tasks(op.weight.nbytes, LEAST_TASK_BYTES)
