"""A dense layer on one vector, which is bound by the reading of its weights.

The inputs that count are listed first. Their rows of weights are then read whole, several at a
time, so that skipping a row skips whole cache lines and the processor sees a few long streams.
"""

from dataclasses import replace
from math import prod

import numpy as np
from tvm import s_tir, tirx
from tvm.tirx.script import builder as T

from tvmseg.compiler.kernels.arithmetic import FixedPoint
from tvmseg.compiler.kernels.builder import Kernel, KernelBuilder, dividing, vectorised
from tvmseg.compiler.kernels.peak import peak_exponent
from tvmseg.compiler.kernels.tiles import accumulator_type, multiply_add, vectorise_sum
from tvmseg.compiler.machine import Machine, pieces, round_up
from tvmseg.compiler.ops import Dense, shape_of

STREAMS = 8
"""How many rows of weights are read side by side."""


def _columns(op: Dense, machine: Machine) -> int:
    """How many outputs one pass over the streams adds to: whole vectors of each row."""
    lanes = machine.target.vector_bytes // op.weight.itemsize
    vectors = pieces(len(op.bias), lanes)
    # Padding a narrow layer to four vectors would add much to the weights that are read.
    return lanes * (1 if machine.fixed_point else 4 if vectors > 16 else dividing(vectors, 4))


def pack_dense(op: Dense, machine: Machine) -> Dense:
    inputs, outputs = op.weight.shape
    padding = round_up(inputs, STREAMS) - inputs, round_up(outputs, _columns(op, machine)) - outputs
    return replace(op, weight=np.pad(op.weight, [(0, after) for after in padding]))


def dense_kernel(op: Dense, machine: Machine) -> Kernel:
    batch, inputs = op.index.shape
    padded_inputs, padded_outputs = op.weight.shape
    outputs, columns = len(op.bias), _columns(op, machine)
    steps = [step for step in (op.input_steps, op.output_steps) if step is not None]
    name = "dense" + "_sparse" * op.skip_zeros + "_relu" * op.relu
    constants = op.index, op.weight, op.bias, *steps
    kernel = KernelBuilder(name, op, (prod(shape_of(op.data)),), *constants)

    def stream(schedule: s_tir.Schedule, block: s_tir.schedule.SBlockRV) -> None:
        output, group, row = schedule.get_loops(block)
        tile, column = schedule.split(output, [None, columns])
        schedule.reorder(group, tile, row, column)
        schedule.unroll(row)
        vectorise_sum(schedule, block, group, machine, op.weight.dtype.name)

    with kernel.body() as (data, index, weight, bias, *step_buffers, out):
        values = kernel.scratch("values", (padded_inputs + STREAMS,), "float32")
        rows = kernel.scratch("rows", (padded_inputs + STREAMS,), "int32")
        listed = kernel.scratch("listed", (1,), "int32")
        count = kernel.scratch("count", (1,), "int32")
        totals = kernel.scratch("totals", (padded_outputs,), accumulator_type(machine))
        factors, fixed = values, None
        if machine.fixed_point:
            factors = kernel.scratch("factors", (padded_inputs,), "int16")
            fixed = FixedPoint(kernel.scratch("peak", (1,), "int32"), op.data_bits)

        with kernel.block("batch", (batch,)) as (item,):
            with kernel.block("list_inputs"):
                T.buffer_store(listed, 0, [0])
                with T.serial(inputs) as row:
                    value = data[index[item, row]]
                    value = T.Bind(value * step_buffers[0][row] if fixed else value)
                    # No branch: a zero is written too, and the next input overwrites it.
                    T.buffer_store(values, value, [listed[0]])
                    T.buffer_store(rows, row, [listed[0]])
                    counts = T.cast((T.reinterpret("int32", value) << 1) != 0, "int32")
                    T.buffer_store(listed, listed[0] + (counts if op.skip_zeros else 1), [0])
                with T.serial(listed[0], padded_inputs if fixed else listed[0] + STREAMS) as rest:
                    T.buffer_store(values, tirx.const(0, "float32"), [rest])
                    T.buffer_store(rows, 0, [rest])
                T.buffer_store(count, T.max((listed[0] + STREAMS - 1) // STREAMS, 1), [0])

            if fixed:
                read = lambda _, position: values[position]  # noqa: E731
                peak_exponent(kernel, machine, 1, padded_inputs, read, fixed.peak)
                elementwise = vectorised(dividing(padded_inputs, machine.lanes))
                with kernel.stage("scale", (padded_inputs,), elementwise) as (n,):
                    T.buffer_store(factors, fixed.narrow(fixed.widen(values[n])), [n])

            groups = count[0] if op.skip_zeros else padded_inputs // STREAMS
            with (
                kernel.block("scope"),
                kernel.block(
                    "multiply", (padded_outputs,), (groups, STREAMS), stream, declares_accesses=True
                ) as axes,
            ):
                column, n = axes[0], axes[1] * STREAMS + axes[2]
                row = rows[n] if op.skip_zeros else n
                # A tensor intrinsic matches only a block that reads nothing but its operands.
                T.reads(factors[n], weight[row, column])
                T.writes(totals[column])
                multiply_add(totals, [column], factors[n], weight[row, column])

            elementwise = vectorised(dividing(outputs, machine.float_lanes))
            with kernel.stage("finish", (outputs,), elementwise) as (column,):
                value = totals[column]
                if fixed:
                    value = T.cast(value, "float32") * step_buffers[1][column] * fixed.unit
                value += bias[column]
                zero = tirx.const(0, "float32")
                T.buffer_store(out, T.max(value, zero) if op.relu else value, [item, column])
    return kernel.finish()
