"""The largest magnitude in a float tensor, found with integer instructions alone."""

from collections.abc import Callable
from math import prod

from tvm import s_tir, tirx
from tvm.tirx.script import builder as T

from tvmseg.compiler.kernels.builder import Kernel, KernelBuilder, overlapped
from tvmseg.compiler.machine import Machine, pieces, power_of_two_within
from tvmseg.compiler.ops import NotFinite, shape_of

MANTISSA_BITS = 23
NOT_FINITE_EXPONENT = 255
VECTORS_AT_A_TIME = 4


def peak_exponent(
    kernel: KernelBuilder,
    machine: Machine,
    lines: int,
    length: int,
    read: Callable[[tirx.Expr, tirx.Expr], tirx.Expr],
    result: tirx.Buffer,
) -> None:
    """Store in result[0] the largest biased exponent of read(line, position).

    Magnitudes order as their bits do, and NaN and infinity come out on top.
    """
    width = min(power_of_two_within(length), VECTORS_AT_A_TIME * machine.word_lanes)

    def vectorise(schedule: s_tir.Schedule, block: s_tir.schedule.SBlockRV) -> None:
        lane, line, piece = schedule.get_loops(block)
        schedule.reorder(line, piece, lane)
        schedule.vectorize(lane)
        schedule.decompose_reduction(block, line)

    with kernel.block("scope"):
        peaks = kernel.scratch("peaks", (width,), "int32", "local")
        reduce = lines, pieces(length, width)
        with kernel.block("peaks", (width,), reduce, vectorise) as (lane, line, piece):
            with T.init():
                T.buffer_store(peaks, 0, [lane])
            bits = T.reinterpret("int32", read(line, overlapped(piece, width, length) + lane))
            T.buffer_store(peaks, T.max(peaks[lane], bits & 0x7FFFFFFF), [lane])
        with kernel.block("peak", (1,), (width,)) as (only, lane):
            with T.init():
                T.buffer_store(result, 0, [only])
            T.buffer_store(result, T.max(result[only], peaks[lane] >> MANTISSA_BITS), [only])


def not_finite_kernel(op: NotFinite, machine: Machine) -> Kernel:
    size = prod(shape_of(op.data))
    kernel = KernelBuilder("check_finite", op, (size,))
    with kernel.body() as (data, out):
        exponent = kernel.scratch("exponent", (1,), "int32")
        peak_exponent(kernel, machine, 1, size, lambda _, position: data[position], exponent)
        with kernel.block("report"):
            T.buffer_store(out, T.cast(exponent[0] == NOT_FINITE_EXPONENT, "int32"), [0])
    return kernel.finish()
