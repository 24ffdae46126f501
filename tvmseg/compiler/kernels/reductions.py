"""Sums and peaks. A peak of floats is found with integer instructions, which every target has."""

from collections.abc import Callable
from functools import reduce
from math import prod

from tvm import tirx

from tvmseg.compiler.kernels.builder import UNROLLED, Kernel, KernelBuilder, Pointer, Reader
from tvmseg.compiler.kernels.scaling import INFINITY, magnitude_bits
from tvmseg.compiler.machine import Machine, power_of_two_within
from tvmseg.compiler.ops import NotFinite, shape_of
from tvmseg.compiler.statements import Index, cast, lanes_of


def lane_peaks(code: KernelBuilder, count: int, read: Callable[[Index], tirx.Expr]) -> tirx.Expr:
    """The largest of read(0) to read(count - 1), in each lane."""
    peak, unrolled = code.variable(read(0)), min(count, 2 * UNROLLED)
    with code.steps(count, unrolled) as start:
        code.assign(
            peak, reduce(tirx.max, (code.let(read(start + n)) for n in range(unrolled)), peak)
        )
    return peak


def lane_sums(code: KernelBuilder, count: int, read: Callable[[Index], tirx.Expr]) -> tirx.Expr:
    """The sum of read(0) to read(count - 1), in each lane."""
    rounds, rest = divmod(count - 1, 4)
    total = code.variable(reduce(tirx.Add, map(read, range(rest + 1))))
    with code.loop(rounds) as n:
        a, b, c, d = (code.let(read(rest + 1 + 4 * n + k)) for k in range(4))
        code.assign(total, total + code.let(code.let(a + b) + code.let(c + d)))
    return total


def peak(code: KernelBuilder, size: int, lanes: int, read: Reader) -> tirx.Expr:
    """The largest of `size` values, as a scalar."""
    lanes = power_of_two_within(min(size, lanes))
    peaks = lane_peaks(code, size // lanes, lambda n: read(n * lanes, lanes))
    if size % lanes:
        peaks = code.let(tirx.max(peaks, read(size - lanes, lanes)))
    return across_lanes(code, peaks, tirx.max)


def across_lanes(
    code: KernelBuilder, vector: tirx.Expr, combine: Callable[[tirx.Expr, tirx.Expr], tirx.Expr]
) -> tirx.Expr:
    """A scalar from all the lanes. Rotations keep the vector whole, which HVX needs."""
    lanes = lanes_of(vector)
    for distance in (1 << n for n in range(lanes.bit_length() - 1)):
        rotated = tirx.Shuffle([vector], [(lane + distance) % lanes for lane in range(lanes)])
        vector = code.let(combine(vector, rotated))
    return code.let(tirx.Shuffle([vector], [0]) if lanes > 1 else vector)


def largest_magnitude(code: KernelBuilder, size: int, floats: Pointer) -> tirx.Expr:
    """As `magnitude_bits`."""
    lanes = code.machine.word_lanes
    return peak(code, size, lanes, lambda n, lanes: magnitude_bits((floats + n).load(lanes)))


def not_finite_kernel(op: NotFinite, machine: Machine) -> Kernel:
    kernel = KernelBuilder("check_finite", op, machine)
    largest = largest_magnitude(kernel, prod(shape_of(op.data)), kernel.data)
    kernel.out.store(cast("int32", largest >= INFINITY))
    return kernel.finish()
