"""A dense layer. On one vector it is bound by reading its weights, and on a batch by multiplies.

For one vector, the groups of inputs that count are listed first. Their rows of weights are then
read whole, several at a time, so that skipping a row skips whole cache lines and the processor
sees a few long streams. For a batch, the weights lie in narrow panels, each of which serves every
item from the cache.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain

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
E = lambda k, d=0: int(os.environ.get(k, d))
STREAMS = 8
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


def _streams(op: Dense, machine: Machine) -> int:
    """How many groups of rows are read side by side."""
    dot = _dot(op, machine)
    return E("SG", 4) if dot and dot.group > 1 and op.skip_zeros else E("STREAMS", STREAMS)


def pack_dense(op: Dense, machine: Machine) -> Dense:
    """The weights become [panels, groups of inputs, a panel's outputs, a group's inputs]. Where
    rows are skipped, a group's rows are instead stored apart, and interleaved as they are read."""
    (inputs, outputs), dot = op.weight.shape, _dot(op, machine)
    op = replace(op, skip_zeros=op.skip_zeros and len(op.index) == 1)
    lanes, group = (dot.lanes, dot.group) if dot else (machine.float_lanes, 1)
    vectors = pieces(pieces(outputs, _tasks(op, machine)), lanes)
    if len(op.index) > 1:
        vectors = min(vectors, max(1, machine.target.vector_registers * machine.word_lanes // 8 // lanes))
    elif E("TILE") and not op.skip_zeros:
        vectors = min(vectors, E("TILE"))
    else:
        # Padding a narrow layer would add much to the weights that are read.
        vectors = round_up(vectors, E("MV", 8) if vectors > 16 else group if op.skip_zeros else 1)
    width, groups = vectors * lanes, round_up(pieces(inputs, group), _streams(op, machine))
    padded = np.pad(op.weight, [(0, groups * group - inputs), (0, max(width - outputs, 0))])
    starts = np.minimum(np.arange(0, outputs, width), max(outputs - width, 0))
    weight = np.stack([padded[:, start : start + width] for start in starts])
    weight = weight.reshape(len(starts), groups, group, width).swapaxes(2, 3)
    if dot and op.skip_zeros:
        places = list(np.arange(group * group * lanes).reshape(group, -1))
        sources = dot.interleave(places, lambda a, b, order: np.append(a, b)[order])
        rows = weight.reshape(len(starts), groups, vectors // group, -1)[..., np.argsort(sources, None)]
        weight = rows.reshape(*rows.shape[:3], group, -1).swapaxes(2, 3)
    return replace(op, weight=np.ascontiguousarray(weight).reshape(len(starts), groups, width, group))


def dense_kernel(op: Dense, machine: Machine) -> Kernel:
    items, panels = len(op.index), len(op.weight)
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
                (writer.stream if items == 1 and (op.skip_zeros or not E("TILE")) else writer.tile)(panel)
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
        op, code, do, digits = self.op, self.code, self.do, range(self.inputs.digits)
        streams, registers = _streams(op, code.machine), code.machine.target.vector_registers
        code.clear(len(digits) * self.width, self.totals)
        most = registers // E("SV", 4) * code.machine.word_lanes // do.lanes // len(digits)
        vectors = dividing(self.width // do.lanes, max(min(most, 8), self.group if op.skip_zeros else 1))
        rounds = self.groups // streams
        if op.skip_zeros:
            rounds = code.let((self.inputs.count + (streams * self.group - 1)) // (streams * self.group))
        with code.loop(rounds) as number:
            first = number * streams
            factors = [[do.factor(self.inputs.row(d), first, n) for d in digits] for n in range(streams)]
            readers = [self._reader(panel, first + n, vectors) for n in range(streams)]
            with code.steps(self.width, vectors * do.lanes) as left:
                columns = [left + n * do.lanes for n in range(vectors)]
                sums = [[self.totals + d * self.width + column for d in digits] for column in columns]
                totals = [[code.let(each.load(do.lanes)) for each in both] for both in sums]
                for read, its_factors in zip(readers, factors, strict=True):
                    for weights, both in zip(read(left), totals, strict=True):
                        both[:] = [do.add(t, weights, f) for t, f in zip(both, its_factors, strict=True)]
                for pointer, total in zip(chain(*sums), chain(*totals), strict=True):
                    pointer.store(total)

    def _reader(self, panel: Index, group: Index, vectors: int) -> Callable[[Index], Iterator[tirx.Expr]]:
        """From a column to that many operands, of a group of the rows that count."""
        code, lanes, dot = self.code, self.do.lanes, self.inputs.dot
        if not self.op.skip_zeros:
            return lambda left: (code.let(self._weights(panel, group, left + n * lanes)) for n in range(vectors))
        weights = self.weights + panel * (self.groups * self.group * self.width)
        size, listed = np.dtype(weights.dtype).itemsize, self.inputs.listed + group * self.group
        apart = _streams(self.op, code.machine) * self.group
        starts, later = (
            [code.let((listed + first + n).load() * self.width) for n in range(self.group)]
            for first in (0, apart)
        )
        rows = [weights + start for start in starts]

        def read(left: Index) -> Iterator[tirx.Expr]:
            for column in range(0, vectors * lanes, self.group * lanes):
                loaded = [(row + left + column).load(self.group * lanes) for row in rows]
                loaded = [code.let(cast("int16", v) if dot and dot.widens_first else v) for v in loaded]
                if E("DPF") and column * size % 64 == 0:
                    # The processor would not know that a row's end leads to the next one's start.
                    ahead = left + column + min(E("DPF") * 64 // size, self.width)
                    for row, following in zip(starts, later, strict=True):
                        (weights + code.let(tirx.Select(ahead < self.width, row, following - self.width)) + ahead).prefetch()
                zipped = lambda a, b, order: code.let(tirx.Shuffle([a, b], order))
                yield from dot.interleave(loaded, zipped) if dot else loaded

        return read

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
