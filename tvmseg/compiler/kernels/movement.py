"""Kernels that only move elements."""

from collections.abc import Iterator
from math import prod

import numpy as np
from tvm import tirx

from tvmseg.compiler.encoding_ops import PackBits
from tvmseg.compiler.kernels.builder import UNROLLED, Kernel, KernelBuilder
from tvmseg.compiler.machine import Machine, power_of_two_within
from tvmseg.compiler.ops import ZERO, Select, Transpose
from tvmseg.compiler.statements import Index, cast, joined, view

UNROLLED_CELLS = 512


def select_kernel(op: Select, machine: Machine) -> Kernel:
    """Clear the output with vectors, then copy only the runs that are not known zeros."""
    kernel, sources = KernelBuilder("select", op, machine), op.index.ravel()
    run = _run(sources)
    places = run * np.flatnonzero(sources[::run] != ZERO).astype(np.int32)
    table = kernel.constant("table", np.stack([sources[places], places], axis=1))
    if len(places) * run < sources.size:
        kernel.clear(sources.size, kernel.out)
    lanes, unrolled = power_of_two_within(min(run, machine.word_lanes)), min(len(places), UNROLLED)
    if unrolled:
        with kernel.steps(len(places), unrolled) as start:
            ends = [kernel.let((table + 2 * start + n).load()) for n in range(2 * unrolled)]
            with kernel.steps(run, lanes) as along:
                values = [kernel.let((kernel.data + at + along).load(lanes)) for at in ends[::2]]
                for place, value in zip(ends[1::2], values, strict=True):
                    (kernel.out + place + along).store(value)
    return kernel.finish()


def _run(sources: np.ndarray) -> int:
    """The longest pieces into which `sources` divides that are each consecutive, or all ZERO."""
    expected = np.where(sources[:-1] == ZERO, ZERO, sources[:-1] + 1)
    return int(np.gcd.reduce(np.flatnonzero(sources[1:] != expected) + 1, initial=sources.size))


def pack_bits_kernel(op: PackBits, machine: Machine) -> Kernel:
    """Shifts bring each four cells together in a byte, and then each two of those."""
    kernel, size = KernelBuilder("pack_bits", op, machine), prod(op.out_shape)
    lanes = power_of_two_within(min(size, machine.target.vector_bytes))

    def nibbles(start: Index, cells: int) -> tirx.Expr:
        words = kernel.let(view("uint32", cast("uint8", (kernel.data + start).load(cells))))
        words = kernel.let(words | (words >> 7))
        return words | (words >> 14)

    with kernel.steps(size, lanes) as start:
        cells = max(lanes, 4)
        parts = [nibbles(8 * start + n, cells) for n in range(0, 8 * lanes, cells)]
        pairs = kernel.let(view("uint16", cast("uint8", joined(parts))))
        (kernel.out + start).store(cast("uint8", pairs | (pairs >> 4)))
    return kernel.finish()


def transpose_kernel(op: Transpose, machine: Machine) -> Kernel:
    """Transpose square tiles in registers."""
    side = power_of_two_within(min(machine.word_lanes, op.columns, op.out_columns))
    kernel = KernelBuilder("transpose", op, machine)
    for top, left in _tiles(kernel, op.out_columns, max(op.out_rows, side), side):
        rows = (tirx.min(kernel.index(top + n), op.rows - 1) for n in range(side))
        # As integers, since HVX cannot even shuffle floats.
        vectors = [
            view("int32", (kernel.data + row * op.columns + left).load(side)) for row in rows
        ]
        for n, vector in enumerate(_transposed(kernel, vectors)[: op.out_rows]):
            (kernel.out + (left + n) * op.out_columns + top).store(view("float32", vector))
    return kernel.finish()


def _tiles(
    kernel: KernelBuilder, height: int, width: int, side: int
) -> Iterator[tuple[Index, Index]]:
    """A loop along the longer side; a short side is unrolled, for constant addresses."""
    short, long = sorted((height, width))
    with kernel.steps(long, side) as along:
        size = short if short * max(side, 8) <= UNROLLED_CELLS else side
        with kernel.steps(short, size) as first:
            for start in (first + min(n, size - side) for n in range(0, size, side)):
                yield (start, along) if height <= width else (along, start)


def _transposed(kernel: KernelBuilder, vectors: list[tirx.Expr]) -> list[tirx.Expr]:
    """Swap the off-diagonal blocks of every size; each swap is one shuffle instruction."""
    side, vectors = len(vectors), list(vectors)
    size = side // 2
    while size:
        upper = [side + lane - size if lane & size else lane for lane in range(side)]
        lower = [source + size for source in upper]
        for n in (n for n in range(side) if not n & size):
            pair = [vectors[n], vectors[n + size]]
            vectors[n], vectors[n + size] = (
                kernel.let(tirx.Shuffle(pair, sources)) for sources in (upper, lower)
            )
        size //= 2
    return vectors
