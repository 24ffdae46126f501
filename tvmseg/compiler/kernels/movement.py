"""Kernels that only move elements."""

from math import prod

import numpy as np
from tvm import s_tir, tirx
from tvm.tirx.script import builder as T

from tvmseg.compiler.kernels.builder import (
    Kernel,
    KernelBuilder,
    dividing,
    overlapped,
    vectorised,
)
from tvmseg.compiler.machine import Machine, pieces, power_of_two_within, round_up
from tvmseg.compiler.ops import ZERO, Select, Transpose, shape_of

COPIES_UNROLLED = 4


def select_kernel(op: Select, machine: Machine) -> Kernel:
    """Clear the output with vectors, then copy only the elements that are not known zeros."""
    places = np.flatnonzero(op.index != ZERO).astype(np.int32)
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
            with kernel.stage("copy", (copies,), unroll) as (n,):
                T.buffer_store(out, data[table[n, 0]], [table[n, 1]])
    return kernel.finish()


def transpose_kernel(op: Transpose, machine: Machine) -> Kernel:
    """Transpose square tiles in registers."""
    side = power_of_two_within(min(machine.word_lanes, op.columns, op.out_columns))
    row_extent = max(op.out_rows, side)
    kernel = KernelBuilder("transpose", op, (op.rows, op.columns))

    def run(start: tirx.Expr) -> tirx.Expr:
        return T.ramp(start, 1, side) if side > 1 else start

    def lanes_of(dtype: str) -> str:
        return f"{dtype}x{side}" if side > 1 else dtype

    tiles = pieces(op.out_columns, side), pieces(row_extent, side)
    with kernel.body() as (data, out), kernel.block("tile", tiles) as (down, across):
        top, left = overlapped(down, side, op.out_columns), overlapped(across, side, row_extent)
        rows = [data[T.min(top + n, op.rows - 1), run(left)] for n in range(side)]
        # As integers, since HVX cannot even shuffle floats.
        vectors = _transposed([T.Bind(T.reinterpret(lanes_of("int32"), row)) for row in rows])
        for n, vector in enumerate(vectors[: op.out_rows]):
            T.buffer_store(out, T.reinterpret(lanes_of("float32"), vector), [left + n, run(top)])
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
