"""Which columns of a strip a contraction works on: all, or those that may reach its threshold."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import numpy as np
from tvm import tirx

from tvmseg.compiler.kernels.builder import KernelBuilder, dividing
from tvmseg.compiler.kernels.reductions import lane_sums
from tvmseg.compiler.kernels.scaling import magnitude_bits
from tvmseg.compiler.ops import Contract
from tvmseg.compiler.statements import Index, cast, instruction, spread, view

ROUNDING = 1 / 64
"""More than any precision's results can be above the true ones, as a share of their bound."""


@dataclass
class Columns:
    """All of them. Kernels count the columns that they work on from 0, without gaps."""

    code: KernelBuilder
    width: int
    """They come in groups of this many."""

    def steps(self, size: int) -> AbstractContextManager[Index]:
        """A loop over them; `size` divides `width`."""
        return self.code.steps(self.width, size)

    def place(self, column: Index) -> Index:
        """In the strip."""
        return column

    def others(self) -> Iterator[Index]:
        """A loop over the places of the runs that are left out."""
        return iter(())


class ReachingColumns(Columns):
    """The runs in which some column has Σ |spectrum[k]| × max |basis[k]| above the threshold."""

    def __init__(
        self,
        code: KernelBuilder,
        op: Contract,
        run: int,
        lanes: int,
        read: Callable[..., tirx.Expr],
    ) -> None:
        """`read(row, column, lanes)` gives the spectrum."""
        runs = op.strip // run
        vectors = code.machine.choices.tile_vectors or code.machine.registers // 8
        super().__init__(code, run * dividing(runs, max(1, vectors * lanes // run)))
        self._run, together = run, self.width // run
        self._listed, self._idle = (
            code.scratch(n, runs + together, "int32") for n in ("listed", "idle")
        )
        peaks = (np.abs(op.matrix).max(axis=1) * (1 + ROUNDING)).astype(np.float32)
        table, count = code.constant("peaks", peaks), code.variable(code.index(0))
        with code.loop(runs) as number:

            def term(row: Index) -> tirx.Expr:
                size = view("float32", magnitude_bits(read(row, number * run, run)))
                return size * spread((table + row).load(), run)

            reaches = lane_sums(code, len(peaks), term) > tirx.const(op.threshold, "float32")
            # No branch: a run is written to both lists, and overwritten in one.
            for place in (self._listed + count, self._idle + (number - count)):
                place.store(number * run)
            code.assign(
                count, count + cast("int32", instruction("vector.reduce.or", "bool", reaches))
            )
        last = code.let((self._listed + tirx.max(count - 1, 0)).load())
        for repeat in range(together - 1):
            (self._listed + count + repeat).store(last)
        self._groups = code.let((count + (together - 1)) // together)
        self._idle_count = code.let(runs - count)

    @contextmanager
    def steps(self, size: int) -> Iterator[Index]:
        with self.code.loop(self._groups * (self.width // size)) as number:
            yield number * size

    def place(self, column: Index) -> Index:
        return self.code.let((self._listed + column // self._run).load()) + column % self._run

    def others(self) -> Iterator[Index]:
        with self.code.loop(self._idle_count) as number:
            yield self.code.let((self._idle + number).load())
