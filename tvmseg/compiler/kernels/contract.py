"""A transform along one axis: how it is cut into strips and blocks, and in which arithmetic."""

from dataclasses import replace
from math import ceil, log2

import numpy as np
from tvm import tirx

from tvmseg.compiler.backends import ONE
from tvmseg.compiler.factoring import Factors, factorise
from tvmseg.compiler.kernels.arithmetic import Floats, Fractions
from tvmseg.compiler.kernels.builder import UNROLLED, Cut, Kernel, KernelBuilder, overlapped
from tvmseg.compiler.kernels.fixed_strips import MARGIN, FixedStrip, UnitStrip, unit_scale
from tvmseg.compiler.kernels.orbits import FastTransform
from tvmseg.compiler.kernels.strips import Strip, run_of
from tvmseg.compiler.machine import Machine, pieces, power_of_two_within, round_up
from tvmseg.compiler.ops import Contract

LEAST_TASK_CELLS = 32 * 1024
"""Fewer are done sooner than their results would reach another core."""
LEAST_BLOCK_CELLS = 16
"""Forward, for each byte of a value, since the sums are loaded and stored for every block."""
MOST_PART_BYTES = 128 * 1024
"""Keeps the workspace small where there are many frequencies."""


def tile_contract(op: Contract, machine: Machine) -> Contract:
    """Strips as wide as leave a block of orbits in half the cache: long runs are read fastest."""
    (frequencies, cells), size = op.matrix.shape, 2 if op.bits == 16 else 4
    backend, chosen, lanes = machine.backend, machine.choices, _lanes(op, machine)
    room = (chosen.cache_kib or backend.band_kib(machine.target.l1_kib)) * 1024 // size
    depth = min(cells, LEAST_BLOCK_CELLS * (1 if op.inverse else size))
    affordable = min(room // depth, MOST_PART_BYTES // size // frequencies)
    is_short = not op.inverse and cells < LEAST_BLOCK_CELLS * size
    usual = min(backend.widest_short_strip if is_short else backend.widest_strip, affordable)
    widest = max(lanes, min(op.inner, chosen.strip or usual))
    steps = pieces(cells, 1 << op.levels)
    block = pieces(steps, pieces(steps, chosen.block or max(1, room // widest >> op.levels)))
    if block > UNROLLED and not op.inverse:  # It is the depth of the sums, which are unrolled.
        block = round_up(block, UNROLLED)

    # Whether floats suit 16 bits is found for each strip, and must not depend on the threads.
    if not _tries_16_bits(op):
        widest = pieces(widest, pieces(_tasks(op, machine), op.outer * pieces(op.inner, widest)))
    run = min(run_of(op, lanes, machine), power_of_two_within(op.inner))
    strips = range(run, max(run, widest) + 1, run)
    strip = min(strips, key=lambda strip: pieces(op.inner, strip) * (strip + 2 * lanes))
    return replace(op, strip=strip, block=block)


def contract_kernel(op: Contract, machine: Machine) -> Kernel:
    name = ("inverse" if op.inverse else "forward") + ("" if op.threshold is None else "_threshold")
    strips = Cut(op.outer, op.inner, op.strip)
    kernel = KernelBuilder(name, op, machine, min(strips.jobs, _tasks(op, machine)))
    factors = factorise(op.matrix / np.float64(op.full or 1), op.levels, op.turns, op.inverse)
    with kernel.tasks(), kernel.share(strips) as (outer, strip):
        _write_strip(kernel, op, factors, outer, overlapped(strip, op.strip, op.inner))
    return kernel.finish("int16" if op.bits else "float32")


def _write_strip(
    code: KernelBuilder, op: Contract, factors: Factors, outer: tirx.Expr, left: tirx.Expr
) -> None:
    lanes = _lanes(op, code.machine)
    if not op.bits:
        FastTransform(factors, Strip(op, Floats(code, lanes), outer, left)).write()
        return
    kind: type[UnitStrip | FixedStrip]
    if op.bits == 16 and not op.inverse:
        capacity = ONE * (1 - 1 / MARGIN) / unit_scale(op) / (op.full or 1)
        scaled = factors.times(1 / unit_scale(op)).within(capacity, 1 / ONE)
        kind, gain = UnitStrip, np.abs(scaled.weights).sum(axis=1).max()
    else:
        kind, scaled, gain = FixedStrip, factors.times(-1), factors.gain()
    exponent = ceil(log2(gain * (1 + 1 / MARGIN) or 1))
    strip = kind(op, Fractions(code, lanes, f"int{op.bits}"), outer, left, exponent)
    FastTransform(scaled.times(2.0**-exponent), strip).write()
    if isinstance(strip, UnitStrip) and _tries_16_bits(op):
        with code.when(strip.failed()):
            _write_strip(code, replace(op, bits=0), factors, outer, left)


def _tries_16_bits(op: Contract) -> bool:
    return op.bits == 16 and not op.inverse and not op.full


def _lanes(op: Contract, machine: Machine) -> int:
    lanes = 8 * machine.target.vector_bytes // op.bits if op.bits else machine.float_lanes
    return min(lanes, power_of_two_within(op.inner))


def _tasks(op: Contract, machine: Machine) -> int:
    return machine.tasks(op.outer * op.matrix.shape[1] * op.inner, LEAST_TASK_CELLS)
