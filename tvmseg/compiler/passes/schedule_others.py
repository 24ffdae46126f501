"""Fuse and vectorise the operators that the other passes left, by general rules.

    sigmoid(x * a + b)  ->  call_tir(fused_multiply_add_sigmoid, ...), vectorised

TVM lowers and fuses them. Then each elementwise producer is inlined, and the last spatial loop of
what remains is vectorised, inside any reduction.
"""

from contextlib import suppress

import tvm
from tvm import relax, s_tir, tirx

from tvmseg.compiler.machine import Machine


def schedule_others(machine: Machine) -> tvm.transform.Pass:
    def schedule(
        function: tirx.PrimFunc, _module: tvm.IRModule, _context: tvm.transform.PassContext
    ) -> tirx.PrimFunc:
        if not isinstance(function.body, s_tir.SBlockRealize):
            return function
        return _schedule(function, machine.float_lanes)

    return tvm.transform.Sequential(
        [
            relax.transform.LegalizeOps(),
            relax.transform.AnnotateTIROpPattern(),
            relax.transform.FuseOps(),
            relax.transform.FuseTIR(),
            relax.transform.DeadCodeElimination(),
            tirx.transform.prim_func_pass(schedule, opt_level=0),
        ],
        name="ScheduleOthers",
    )


def _schedule(function: tirx.PrimFunc, lanes: int) -> tirx.PrimFunc:
    schedule = s_tir.Schedule(function, error_render_level="none")
    root = schedule.get_sblock(function.body.block.name_hint)
    for block in schedule.get_child_blocks(root):
        # TVM refuses to inline reductions and outputs; those are the blocks that should stay.
        with suppress(s_tir.ScheduleError):
            schedule.compute_inline(block)
    for block in schedule.get_child_blocks(root):
        with suppress(s_tir.ScheduleError):
            _vectorise(schedule, block, lanes)
    return schedule.mod["main"]


def _vectorise(schedule: s_tir.Schedule, block: s_tir.schedule.SBlockRV, lanes: int) -> None:
    loops, axes = schedule.get_loops(block), schedule.get(block).iter_vars
    if len(loops) != len(axes):
        return
    spatial = [n for n, axis in enumerate(axes) if axis.iter_type == tirx.IterVar.DataPar]
    if not spatial or not isinstance(extent := axes[spatial[-1]].dom.extent, tirx.IntImm):
        return
    width = max(n for n in range(1, lanes + 1) if extent.value % n == 0 and n.bit_count() == 1)
    if width > 1:
        _, lane = schedule.split(loops[spatial[-1]], [None, width])
        if reductions := loops[spatial[-1] + 1 :]:
            schedule.reorder(*reductions, lane)
        schedule.vectorize(lane)
