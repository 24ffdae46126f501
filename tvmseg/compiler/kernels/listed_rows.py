"""A dense layer's product over only the listed inputs, which are not zero.

Their rows of weights are read whole, several at a time, so that skipping a row skips whole cache
lines and the processor sees a few long streams. A dot product takes a group of rows at once, so
those are interleaved as they are read.
"""

from collections.abc import Iterator

import numpy as np
from tvm import tirx

from tvmseg.compiler.backends import Dot
from tvmseg.compiler.kernels.arithmetic import Floats
from tvmseg.compiler.kernels.builder import LINE_BYTES, KernelBuilder, Pointer, dividing
from tvmseg.compiler.kernels.layer_inputs import LayerInputs
from tvmseg.compiler.kernels.tiles import MOST_VECTORS
from tvmseg.compiler.machine import Machine, pieces, power_of_two_within
from tvmseg.compiler.statements import Index, cast

STREAMS = 8
"""How many rows are read side by side; or half as many groups of rows."""


def streams_of(machine: Machine, group: int) -> int:
    return power_of_two_within(machine.choices.streams or (STREAMS if group == 1 else STREAMS // 2))


def as_rows(panels: np.ndarray, dot: Dot) -> np.ndarray:
    """Rearrange each [outputs, group] into the rows which, interleaved, give it back."""
    size = dot.group * dot.lanes
    places = list(np.arange(dot.group * size).reshape(dot.group, size))
    sources = dot.interleave(places, lambda a, b, order: np.append(a, b)[order])
    rows = panels.reshape(*panels.shape[:2], -1, dot.group * size)[..., np.argsort(sources, None)]
    rows = rows.reshape(*rows.shape[:3], dot.group, size).swapaxes(2, 3)
    return np.ascontiguousarray(rows).reshape(panels.shape)


def add_listed_rows(
    do: Floats, inputs: LayerInputs, weights: Pointer, width: int, totals: Pointer
) -> None:
    """`totals` gets a row of `width` for each digit."""
    code, digits, group = do.code, range(inputs.digits), do.factor_size
    streams, chosen = streams_of(code.machine, group), code.machine.choices
    fitting = code.machine.registers // 4 // do.registers // len(digits)
    vectors = dividing(
        width // do.lanes, max(chosen.tile_vectors or min(fitting, MOST_VECTORS), group)
    )
    step_bytes = vectors * do.lanes * np.dtype(weights.dtype).itemsize
    code.clear(len(digits) * width, totals)
    with code.loop(code.let((inputs.count + (streams * group - 1)) // (streams * group))) as number:
        first = number * streams
        factors = [[do.factor(inputs.row(d), first, n) for d in digits] for n in range(streams)]
        listed = ((inputs.listed + first * group + n).load() for n in range(streams * group))
        rows = [weights + code.let(row) * width for row in listed]
        if chosen.prefetch:
            following = code.let(tirx.min(first * group + len(rows), inputs.stride - len(rows)))
            for n in range(len(rows)):
                row = weights + code.let((inputs.listed + following + n).load()) * width
                _prefetch(row, 0, chosen.prefetch)
        with code.steps(width, vectors * do.lanes) as left:
            for row in rows if chosen.prefetch else ():
                _prefetch(row + left, chosen.prefetch or 0, pieces(step_bytes, LINE_BYTES))
            places = {
                (vector, digit): totals + digit * width + left + vector * do.lanes
                for digit in digits
                for vector in range(vectors)
            }
            sums = {key: code.let(place.load(do.lanes)) for key, place in places.items()}
            for stream, its_factors in enumerate(factors):
                its_rows = rows[stream * group : (stream + 1) * group]
                operands = _operands(code, inputs.dot, its_rows, left, vectors, do.lanes)
                for vector, operand in enumerate(operands):
                    for digit, factor in enumerate(its_factors):
                        sums[vector, digit] = do.add(sums[vector, digit], operand, factor)
            for key, place in places.items():
                place.store(sums[key])


def _prefetch(start: Pointer, first_line: int, lines: int) -> None:
    for line in range(first_line, first_line + lines):
        (start + line * LINE_BYTES // np.dtype(start.dtype).itemsize).prefetch()


def _operands(
    code: KernelBuilder, dot: Dot | None, rows: list[Pointer], left: Index, count: int, lanes: int
) -> Iterator[tirx.Expr]:
    size = len(rows) * lanes
    for column in range(0, count * lanes, size):
        vectors = [code.let((row + left + column).load(size)) for row in rows]
        if dot and dot.widens_first:
            vectors = [code.let(cast("int16", vector)) for vector in vectors]
        if dot:
            vectors = dot.interleave(vectors, lambda a, b, to: code.let(tirx.Shuffle([a, b], to)))
        yield from vectors
