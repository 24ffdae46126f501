"""Gathers a dense layer's inputs, and makes them the factors of its weights."""

from dataclasses import dataclass

import numpy as np
from tvm import tirx

from tvmseg.compiler.backends import Dot
from tvmseg.compiler.kernels.builder import UNROLLED, KernelBuilder, Pointer
from tvmseg.compiler.kernels.reductions import largest_magnitude
from tvmseg.compiler.kernels.scaling import Scale, exponent_of
from tvmseg.compiler.machine import round_up
from tvmseg.compiler.ops import Dense
from tvmseg.compiler.statements import Index, cast, spread, view


@dataclass
class LayerInputs:
    """For each of `items`, one row of factors; or two, the high and the low bytes."""

    op: Dense
    code: KernelBuilder
    dot: Dot | None
    items: int

    def __post_init__(self) -> None:
        code, (_, groups, _, group) = self.code, self.op.weight.shape
        dtype = self.dot.factor_type if self.dot else "float32"
        self.digits = self.dot.digits if self.dot else 1
        self._lanes = code.machine.target.vector_bytes // np.dtype(dtype).itemsize
        self.stride = round_up(groups * group, self._lanes)
        # A factor's load may bring its neighbours.
        size = self.items * self.digits * self.stride + self._lanes
        self._factors = code.scratch("factors", size, dtype)
        self._units = code.scratch("units", self.items, "float32") if self.dot else None

    def row(self, number: Index) -> Pointer:
        return self._factors + number * self.stride

    def prepare(self, item: Index, place: Index) -> None:
        """From `item` of the batch, which has this `place` among the rows."""
        code = self.code
        if not self._units:
            self._list(item, self.row(place))
            return
        values = code.scratch("values", self.stride, "float32")
        self._list(item, values)
        exponent = code.let(exponent_of(largest_magnitude(code, self.stride, values)))
        (self._units + place).store(Scale(code, exponent, self.op.bits).unit)
        scale = Scale(code, spread(exponent, self._lanes), self.op.bits)
        with code.steps(self.stride, self._lanes) as start:
            whole = code.let(cast("int16", scale.to_integers((values + start).load(self._lanes))))
            digits = [whole] if self.digits == 1 else [(whole + 128) >> 8, whole]
            for n, digit in enumerate(digits):
                (self.row(place * self.digits + n) + start).store(cast(self._factors.dtype, digit))

    def unit(self, place: Index) -> tirx.Expr | None:
        """What one unit of an integer factor stands for."""
        return self.code.let((self._units + place).load()) if self._units else None

    def _list(self, item: Index, to: Pointer) -> None:
        """Gather the inputs and, if zeros are skipped, keep only the others."""
        code, inputs = self.code, self.op.index.shape[1]
        # From a whole vector back, since the inputs overwrite the start.
        kept = 0 if self.op.skip_zeros else inputs // self._lanes * self._lanes
        if kept < self.stride:
            code.clear(self.stride - kept, to + kept)
        if not self.op.skip_zeros:
            self._gather(item, to)
            return
        gathered = code.scratch("gathered", inputs, "float32")
        self._gather(item, gathered)
        self.listed = code.scratch("listed", self.stride, "int32")
        self.count = code.variable(code.index(0))
        code.clear(self.stride, self.listed)

        def consider(row: Index) -> None:
            # No branch: a zero is written too, and the next input overwrites it.
            bits = code.let(view("int32", (gathered + row).load()))
            (to + self.count).store(view("float32", bits))
            (self.listed + self.count).store(code.index(row))
            code.assign(self.count, self.count + cast("int32", tirx.NE(bits << 1, code.index(0))))

        rounds, rest = divmod(inputs, 2 * UNROLLED)
        for row in range(rest):
            consider(row)
        with code.loop(rounds) as number:
            for row in range(rest, rest + 2 * UNROLLED):
                consider(number * (2 * UNROLLED) + row)

    def _gather(self, item: Index, to: Pointer) -> None:
        op, code = self.op, self.code
        items, inputs = op.index.shape
        steps = None if op.input_steps is None else code.constant("input_steps", op.input_steps)

        def scaled(value: tirx.Expr, position: Index, lanes: int) -> tirx.Expr:
            return value * (steps + position).load(lanes) if steps else value

        apart = int(op.index[-1, 0] - op.index[0, 0]) // max(items - 1, 1)
        are_alike = (np.diff(op.index, axis=0) == apart).all()
        data = code.data + (item * apart if are_alike else 0)
        first = op.index[0]
        run = int(np.append(np.diff(first) == 1, False).argmin()) + 1 if are_alike else 0
        run = run if run >= min(inputs, code.machine.word_lanes) else 0
        if run:
            start = data + int(first[0])
            code.copy(
                run,
                code.machine.float_lanes,
                to,
                lambda n, lanes: scaled((start + n).load(lanes), n, lanes),
            )
        if run < inputs:
            table = code.constant("index", first[run:] if are_alike else op.index)
            table += 0 if are_alike else item * inputs
            code.copy(
                inputs - run,
                1,
                to + run,
                lambda n, _: scaled((data + code.let((table + n).load())).load(), run + n, 1),
            )
