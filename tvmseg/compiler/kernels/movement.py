"""Kernels that only move elements."""

from math import prod

import numpy as np
from tvm import s_tir, tirx
from tvm.tirx.script import builder as T

from tvmseg.compiler.kernels.builder import (
    Kernel,
    KernelBuilder,
    consecutive,
    dividing,
    overlapped,
    vectorised,
)
from tvmseg.compiler.machine import Machine, pieces, power_of_two_within, round_up
from tvmseg.compiler.ops import ZERO, Select, Transpose, shape_of

COPIES_UNROLLED = 4


def select_kernel(op: Select, machine: Machine) -> Kernel:
    """Clear the output with vectors, then copy only the runs that are not known zeros."""
    run = _run(op.index.ravel())
    places = run * np.flatnonzero(op.index.ravel()[::run] != ZERO).astype(np.int32)
    # TIR has no empty buffers, and the last copy is repeated to fill an unrolled round.
    copies = round_up(len(places), COPIES_UNROLLED)
    pairs = np.resize(np.stack([op.index.ravel()[places], places], axis=1), (max(copies, 1), 2))
    kernel = KernelBuilder("select", op, (prod(shape_of(op.data)),), pairs)

    def unroll(schedule: s_tir.Schedule, block: s_tir.schedule.SBlockRV) -> None:
        schedule.unroll(schedule.split(schedule.get_loops(block)[0], [None, COPIES_UNROLLED])[1])

    size = op.index.size
    with kernel.body(out_shape=(size,)) as (data, table, out):
        if len(places) < size:
            with kernel.stage("clear", (size,), vectorised(dividing(size, machine.word_lanes))) as (
                n,
            ):
                T.buffer_store(out, tirx.const(0, "float32"), [n])
        if copies:
            lanes = power_of_two_within(min(run, machine.word_lanes))
            with kernel.stage("copy", (copies, pieces(run, lanes)), unroll) as (n, piece):
                source, place = (table[n, side] + overlapped(piece, lanes, run) for side in (0, 1))
                T.buffer_store(out, data[consecutive(source, lanes)], [consecutive(place, lanes)])
    return kernel.finish()


def _run(index: np.ndarray) -> int:
    """The longest pieces into which `index` divides that are each consecutive, or all ZERO."""
    expected = np.where(index[:-1] == ZERO, ZERO, index[:-1] + 1)
    return int(np.gcd.reduce(np.flatnonzero(index[1:] != expected) + 1, initial=index.size))


def transpose_kernel(op: Transpose, machine: Machine) -> Kernel:
    """Transpose square tiles in registers."""
    side = power_of_two_within(min(machine.word_lanes, op.columns, op.out_columns))
    row_extent = max(op.out_rows, side)
    kernel = KernelBuilder("transpose", op, (op.rows, op.columns))

    def lanes_of(dtype: str) -> str:
        return f"{dtype}x{side}" if side > 1 else dtype

    tiles = pieces(op.out_columns, side), pieces(row_extent, side)
    with kernel.body() as (data, out), kernel.block("tile", tiles) as (down, across):
        top, left = overlapped(down, side, op.out_columns), overlapped(across, side, row_extent)
        rows = [data[T.min(top + n, op.rows - 1), consecutive(left, side)] for n in range(side)]
        # As integers, since HVX cannot even shuffle floats.
        vectors = _transposed([T.Bind(T.reinterpret(lanes_of("int32"), row)) for row in rows])
        for n, vector in enumerate(vectors[: op.out_rows]):
            T.buffer_store(
                out, T.reinterpret(lanes_of("float32"), vector), [left + n, consecutive(top, side)]
            )
    return kernel.finish()


def _transposed(vectors: list[tirx.Expr]) -> list[tirx.Expr]:
    """Swap the off-diagonal blocks of every size; each swap is one shuffle instruction."""
    side, vectors = len(vectors), list(vectors)
    size = side // 2
    while size:
        upper = [side + lane - size if lane & size else lane for lane in range(side)]
        lower = [source + size for source in upper]
        for n in (n for n in range(side) if not n & size):
            pair = [vectors[n], vectors[n + size]]
            vectors[n], vectors[n + size] = (T.Bind(tirx.Shuffle(pair, s)) for s in (upper, lower))
        size //= 2
    return vectors
