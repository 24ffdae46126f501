"""Walks the caller's points in chunks, so that vectors compute where scalars then scatter."""

from collections.abc import Iterator
from contextlib import contextmanager

from tvm import tirx

from tvmseg.compiler.kernels.builder import Pointer
from tvmseg.compiler.preparation.routine import Routine

CHUNK = 512
STREAMS = 8
"""Neighbouring points fall into the same place, and each would wait for the last one's store. So
the scatter takes turns among this many stretches of a chunk."""
PACKED_STRIDES = 3, 4


class Points:
    def __init__(self, code: Routine, values: Pointer, count: tirx.Expr, stride: tirx.Expr) -> None:
        self._code, self._values, self._count, self._stride = code, values, count, stride
        self.axes = [code.table(CHUNK) for _ in "xyz"]
        """The present chunk's."""

    @contextmanager
    def chunks(self) -> Iterator[None]:
        code = self._code
        with code.loop((self._count + CHUNK - 1) // CHUNK) as number:
            first = number * CHUNK
            is_staged = code.variable(code.index(0))
            for stride in PACKED_STRIDES:
                # Short of the last point, whose padding the caller need not have.
                with code.when(tirx.And(self._stride == stride, first + CHUNK < self._count)):
                    self._stage_packed(first, stride)
                    code.assign(is_staged, code.index(1))
            with code.when(is_staged == 0), code.loop(CHUNK) as slot:
                # Repeats of the last point fill the chunk, and change no minimum.
                point = self._values + tirx.min(first + slot, self._count - 1) * self._stride
                for offset, axis in enumerate(self.axes):
                    (axis + slot).store((point + offset).load())
            yield

    @contextmanager
    def vectors(self) -> Iterator[tuple[tirx.Expr, list[tirx.Expr]]]:
        """Within a chunk: each vector's place in it, and its x, y and z."""
        code = self._code
        with code.vectors(CHUNK) as slot:
            yield slot, [code.let((axis + slot).load(code.lanes)) for axis in self.axes]

    def slots(self) -> Iterator[tirx.Expr]:
        """Within a chunk: a loop over its places."""
        with self._code.loop(CHUNK // STREAMS) as step:
            yield from (step + start for start in range(0, CHUNK, CHUNK // STREAMS))

    def _stage_packed(self, first: tirx.Expr, stride: int) -> None:
        code, lanes = self._code, self._code.lanes
        with code.vectors(CHUNK) as slot:
            start = self._values + (first + slot) * stride
            mixed = [code.let((start + n * lanes).load(lanes)) for n in range(stride)]
            for offset, axis in enumerate(self.axes):
                (axis + slot).store(tirx.Shuffle(mixed, [*range(offset, stride * lanes, stride)]))


def lower(place: Pointer, value: tirx.Expr) -> None:
    place.store(tirx.min(place.load(), value))
