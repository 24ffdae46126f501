"""A dense layer. On one vector it is bound by reading its weights, and on a batch by multiplies.

For one vector, the groups of inputs that count are listed first. Their rows of weights are then
read whole, several at a time, so that skipping a row skips whole cache lines and the processor
sees a few long streams. For a batch, the weights lie in narrow panels, each of which serves every
item from the cache.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from tvm import tirx

from tvmseg.compiler.backends import Dot
from tvmseg.compiler.kernels.arithmetic import Dots, Floats
from tvmseg.compiler.kernels.builder import Kernel, KernelBuilder, dividing, overlapped
from tvmseg.compiler.kernels.layer_inputs import LayerInputs
from tvmseg.compiler.kernels.tiles import Product, multiply
from tvmseg.compiler.machine import Machine, pieces, round_up
from tvmseg.compiler.ops import Dense
from tvmseg.compiler.statements import Index, cast, spread

import os
TILE_ = lambda: int(os.environ.get("TILE", "0"))
STREAMS = int(os.environ.get("STREAMS", "8"))
"""How many rows of weights are read side by side."""
MOST_VECTORS = 4
MOST_ITEMS = 24
"""Of a batch at a time, so that their inputs stay in the cache."""
LEAST_TASK_BYTES = 64 * 1024
"""Fewer weights are read sooner than another thread would start."""


def _dot(op: Dense, machine: Machine) -> Dot | None:
    return machine.backend.dot if op.weight.dtype == np.int8 else None


def _tasks(op: Dense, machine: Machine) -> int:
    return max(1, min(machine.threads, op.weight.nbytes // LEAST_TASK_BYTES))


def pack_dense(op: Dense, machine: Machine) -> Dense:
    """The weights become [panels, groups of inputs, a panel's outputs, a group's inputs]."""
    (inputs, outputs), dot = op.weight.shape, _dot(op, machine)
    lanes, group = (dot.lanes, dot.group) if dot else (machine.float_lanes, 1)
    if len(op.index) == 1 and TILE_() and not op.skip_zeros:
        vectors = min(pieces(outputs, lanes), TILE_())
    elif len(op.index) > 1:
        vectors = min(pieces(outputs, lanes), machine.target.vector_registers // 8)
    else:
        vectors = pieces(pieces(outputs, _tasks(op, machine)), lanes)
        # Padding a narrow layer would add much to the weights that are read.
        vectors = round_up(vectors, MOST_VECTORS if vectors > 16 else 1)
    width = vectors * lanes
    # The list of groups is filled up with one of zeros.
    groups = round_up(pieces(inputs, group) + op.skip_zeros, STREAMS)
    padded = np.pad(op.weight, [(0, groups * group - inputs), (0, max(width - outputs, 0))])
    starts = np.minimum(np.arange(0, outputs, width), max(outputs - width, 0))
    panels = [padded[:, start : start + width].reshape(groups, group, width) for start in starts]
    return replace(op, weight=np.ascontiguousarray(np.swapaxes(panels, 2, 3)))


def dense_kernel(op: Dense, machine: Machine) -> Kernel:
    items, panels = len(op.index), len(op.weight)
    op = replace(op, skip_zeros=op.skip_zeros and items == 1)
    name = "dense" + "_sparse" * op.skip_zeros + "_relu" * op.relu
    kernel = KernelBuilder(name, op, machine, min(panels, _tasks(op, machine)))
    dot = _dot(op, machine)
    do = Dots(kernel, dot.lanes, "int32", dot=dot) if dot else Floats(kernel, machine.float_lanes)
    with kernel.tasks():
        block = pieces(items, pieces(items, MOST_ITEMS))
        writer = _Writer(op, do, LayerInputs(op, kernel, dot, block), block)
        with kernel.steps(items, block) as first:
            with kernel.loop(block) as item:
                writer.inputs.prepare(first + item, item)
            with kernel.share(panels) as panel:
                (writer.stream if items == 1 and (op.skip_zeros or not TILE_()) else writer.tile)(panel)
                with kernel.loop(block) as item:
                    writer.finish(panel, first + item, item)
    return kernel.finish("int8" if dot else "float32")


@dataclass
class _Writer:
    op: Dense
    do: Floats
    inputs: LayerInputs
    items: int

    def __post_init__(self) -> None:
        op, code = self.op, self.do.code
        self.code, (_, self.groups, self.width, self.group) = code, op.weight.shape
        self.weights = code.constant("weights", op.weight)
        self.totals = code.scratch("totals", self.items * self.inputs.digits * self.width, self.do.dtype)

    def stream(self, panel: Index) -> None:
        code, do, digits = self.code, self.do, range(self.inputs.digits)
        code.clear(len(digits) * self.width, self.totals)
        vectors = dividing(self.width // do.lanes, MOST_VECTORS)
        with self._rounds() as places:
            factors = [
                [do.factor(self.inputs.row(digit), *place) for digit in digits] for place in places
            ]
            with code.steps(self.width, vectors * do.lanes) as left:
                columns = [left + n * do.lanes for n in range(vectors)]
                sums = [[self.totals + d * self.width + column for d in digits] for column in columns]
                totals = [[code.let(each.load(do.lanes)) for each in both] for both in sums]
                for place, its_factors in zip(places, factors, strict=True):
                    for column, both in zip(columns, totals, strict=True):
                        weights = code.let(self._weights(panel, sum(place), column))
                        both[:] = [do.add(t, weights, f) for t, f in zip(both, its_factors, strict=True)]
                for pointer, total in zip(sum(sums, []), sum(totals, []), strict=True):
                    pointer.store(total)

    def tile(self, panel: Index) -> None:
        product = Product(
            *(self.items * self.inputs.digits, self.groups, self.width),
            *(self.inputs.row(0), self.inputs.stride // self.group),
            lambda group, column: self._weights(panel, group, column),
            *(self.totals, self.width),
        )
        multiply(self.do, product)

    def finish(self, panel: Index, item: Index, place: Index) -> None:
        """Write the outputs of `item`, which has this `place` in its block."""
        op, code, outputs = self.op, self.code, len(self.op.bias)
        left = overlapped(code.index(panel), self.width, outputs) if outputs > self.width else 0
        bias, totals = code.constant("bias", op.bias), self.totals + place * self.inputs.digits * self.width
        steps = None if op.output_steps is None else code.constant("output_steps", op.output_steps)
        unit = self.inputs.unit(place)

        def output(column: Index, lanes: int) -> tirx.Expr:
            digits = ((totals + n * self.width + column).load(lanes) for n in range(self.inputs.digits))
            value = cast("float32", reduce(lambda high, low: high * 256 + low, digits))
            if unit is not None:
                value = code.let(value * spread(unit, lanes))
            if steps:
                value *= (steps + left + column).load(lanes)
            value += (bias + left + column).load(lanes)
            return tirx.max(value, spread(tirx.const(0, "float32"), lanes)) if op.relu else value

        out = code.out + item * outputs + left
        code.copy(min(self.width, outputs), code.machine.float_lanes, out, output)

    def _weights(self, panel: Index, group: Index, column: Index) -> tirx.Expr:
        start = ((panel * self.groups + group) * self.width + column) * self.group
        return (self.weights + start).load(self.do.lanes * self.group)

    @contextmanager
    def _rounds(self) -> Iterator[list[tuple[Index, int]]]:
        """A loop over the groups that count; yields STREAMS of them, each as a sum."""
        code = self.code
        if not self.op.skip_zeros:
            with code.steps(self.groups, STREAMS) as start:
                yield [(start, n) for n in range(STREAMS)]
            return
        listed, count = code.scratch("listed", self.groups + STREAMS, "int32"), code.variable(code.index(0))
        with code.steps(self.groups, STREAMS) as start:
            flags = [code.let(cast("int32", self.inputs.counts(start + n))) for n in range(STREAMS)]
            for n, flag in enumerate(flags):
                # No branch: every group is written, and the next overwrites one of zeros.
                (listed + count).store(code.index(start + n))
                code.assign(count, count + flag)
        for n in range(STREAMS):
            (listed + count + n).store(tirx.const(self.groups - 1, "int32"))
        with code.loop(code.let((count + (STREAMS - 1)) // STREAMS)) as number:
            groups = (code.let((listed + number * STREAMS + n).load()) for n in range(STREAMS))
            yield [(group, 0) for group in groups]
