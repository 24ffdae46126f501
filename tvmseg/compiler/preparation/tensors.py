"""Brings a tensor to a model's shape and scale, and a result back to the tensor's shape."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import reduce
from operator import add

from tvm import tirx

from tvmseg.compiler.kernels.builder import Pointer
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.preparation.routine import (
    Routine,
    bits_of,
    choose,
    each_lane,
    inverse_root,
    magnitude_bits,
    whole,
)
from tvmseg.compiler.statements import cast, spread, view
from tvmseg.runtime.interface import Status

BLOCK_VECTORS = 32
"""So many are summed in float32, and such sums in float64."""
CONSTANT_VARIANCE = 1e-12
"""Relative to the largest square. Less is rounding, which must not be blown up into a signal."""


def resize_kernel(rank: int, machine: Machine) -> tirx.PrimFunc:
    """Takes a tensor and its shape, then the result and its shape.

    The filter is a triangle. It widens as an axis shrinks, so that no cell is passed over.
    """
    code = Routine(machine)
    source, source_shape = code.argument("source", "float32"), code.argument("had", "int32")
    result, result_shape = code.argument("result", "float32"), code.argument("wanted", "int32")
    had = [code.let((source_shape + axis).load()) for axis in range(rank)]
    wanted = [code.let((result_shape + axis).load()) for axis in range(rank)]
    scales = [
        code.let(cast("float32", a) / cast("float32", b)) for a, b in zip(had, wanted, strict=True)
    ]
    widths = [code.let(tirx.max(scale, 1.0)) for scale in scales]
    with ExitStack() as cells:
        windows, place = [], code.index(0)
        for length, count, scale, width in zip(had, wanted, scales, widths, strict=True):
            cell = cells.enter_context(code.loop(count))
            place = code.let(place * count + cell)
            centre = code.let(code.let(cast("float32", cell) + 0.5) * scale - 0.5)
            first = code.let(whole(tirx.max(code.let(centre - width) + 1, 0.0)))
            end = code.let(whole(edge := code.let(centre + width)))
            end = tirx.min(end + (cast("float32", end) < edge).astype("int32"), length)
            windows.append((centre, first, code.let(end - first), code.let(1 / width)))
        total, weights = (code.variable(tirx.const(0, "float32")) for _ in range(2))
        with ExitStack() as taps:
            weight, offset = tirx.const(1, "float32"), code.index(0)
            for length, (centre, first, count, slope) in zip(had, windows, strict=True):
                tap = code.let(first + taps.enter_context(code.loop(count)))
                offset = code.let(offset * length + tap)
                distance = view("float32", magnitude_bits(cast("float32", tap) - centre))
                weight = code.let(weight * code.let(tirx.max(1 - distance * slope, 0.0)))
            code.assign(total, total + weight * (source + offset).load())
            code.assign(weights, weights + weight)
        (result + place).store(total / weights)
    return code.finish()


def normalise_kernel(cells: int, machine: Machine) -> tirx.PrimFunc:
    """Takes a tensor, which it brings to mean 0 and standard deviation 1, and a status."""
    code = Routine(machine)
    tensor, status = code.argument("tensor", "float32"), code.argument("status", "int32")
    largest = _reduce(code, tensor, cells, magnitude_bits, tirx.max, "int32", "int32")
    status.store(code.index(Status.INPUT_NOT_FINITE))
    with code.when(largest < bits_of(float("inf"))):
        # A power of two that brings the largest near 1 keeps squares within range, and is exact.
        exponent = tirx.max(
            bits_of(2.0**127) - (largest & bits_of(float("inf"))), bits_of(2.0**-126)
        )
        scale = code.let(view("float32", code.let(exponent)))

        def mean(term: Callable[[tirx.Expr], tirx.Expr]) -> tirx.Expr:
            total = _reduce(code, tensor, cells, term, add, "float32", "float64")
            return code.let(cast("float32", total) * (1 / cells))

        rough = mean(lambda values: values * scale)
        # What float32 cannot hold of the mean matters where the values differ little.
        rest = mean(lambda values: values * scale - rough)

        def centred(values: tirx.Expr) -> tirx.Expr:
            return code.let(code.let(values * scale - rough) - rest)

        variance = mean(lambda values: (each := centred(values)) * each)
        gain = code.let(choose(variance > CONSTANT_VARIANCE, inverse_root(code, variance), 0.0))
        for start, count, lanes in _stretches(cells, [code.lanes, 1]):
            with code.loop(count) as number:
                place = tensor + start + number * lanes
                place.store(centred(place.load(lanes)) * gain)
        status.store(code.index(Status.OK))
    return code.finish()


def _reduce(
    code: Routine,
    tensor: Pointer,
    cells: int,
    term: Callable[[tirx.Expr], tirx.Expr],
    combine: Callable[[tirx.Expr, tirx.Expr], tirx.Expr],
    dtype: str,
    total_type: str,
) -> tirx.Expr:
    total = code.variable(tirx.const(0, total_type))
    for start, count, size in _stretches(cells, [BLOCK_VECTORS * code.lanes, code.lanes, 1]):
        lanes = min(size, code.lanes)
        with code.loop(count) as block:
            partial = code.variable(spread(tirx.const(0, dtype), lanes))
            with code.loop(size // lanes) as number:
                values = (tensor + start + block * size + number * lanes).load(lanes)
                code.assign(partial, combine(partial, term(values)))
            code.assign(
                total, combine(total, cast(total_type, reduce(combine, each_lane(partial))))
            )
    return total


def _stretches(cells: int, sizes: list[int]) -> list[tuple[int, int, int]]:
    """The start, count and size of the pieces that cover `cells`, the largest first."""
    stretches, start = [], 0
    for size in sizes:
        if count := (cells - start) // size:
            stretches.append((start, count, size))
            start += count * size
    return stretches
