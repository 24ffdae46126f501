"""A plain schedule for kernels that `stages.py` cannot read, such as those of symbolic shape."""

from contextlib import suppress

from tvm import s_tir, tirx
from tvm_ffi import structural_equal

from tvmseg.compiler.kernels.builder import dividing


def schedule_blocks(function: tirx.PrimFunc, lanes: int) -> tirx.PrimFunc:
    """Inline what one loop of the same extents reads, and vectorise each last spatial loop."""
    schedule = s_tir.Schedule(function, error_render_level="none")
    root = schedule.get_sblock(function.body.block.name_hint)

    def extents(block: s_tir.schedule.SBlockRV) -> list[tirx.Expr]:
        return [axis.dom.extent for axis in schedule.get(block).iter_vars]

    for block in schedule.get_child_blocks(root):
        # TVM refuses to inline reductions and outputs; those are blocks that should stay.
        with suppress(s_tir.ScheduleError):
            readers = schedule.get_consumers(block)
            if len(readers) == 1 and structural_equal(extents(block), extents(readers[0])):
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
    width = dividing(extent.value, lanes)
    if width > 1:
        _, lane = schedule.split(loops[spatial[-1]], [None, width])
        if reductions := loops[spatial[-1] + 1 :]:
            schedule.reorder(*reductions, lane)
        schedule.vectorize(lane)
