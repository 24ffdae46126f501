"""Fuse and vectorise the operators that the other passes left, by general rules.

    sigmoid(x * a + b)  ->  call_tir(fused_multiply_add_sigmoid, ...), one loop of vectors

TVM lowers and fuses them. The files in `general/` then read each kernel as formulas, inline those
that are not worth storing, and write vector loops for the rest. Only the rounding changes: sums
are taken in another order, and functions such as `exp` become polynomials.
"""

import tvm
from tvm import relax, s_tir, tirx

from tvmseg.compiler.general.formulas import FORMULAS
from tvmseg.compiler.general.loops import write_loops
from tvmseg.compiler.general.stages import read_stages
from tvmseg.compiler.general.symbolic import schedule_blocks
from tvmseg.compiler.machine import Machine


def schedule_others(machine: Machine) -> tvm.transform.Pass:
    def schedule(
        function: tirx.PrimFunc, _module: tvm.IRModule, _context: tvm.transform.PassContext
    ) -> tirx.PrimFunc:
        if not isinstance(function.body, s_tir.SBlockRealize):
            return function
        if stages := read_stages(function):
            return write_loops(function, stages, machine)
        return schedule_blocks(function, machine.float_lanes)

    return tvm.transform.Sequential(
        [
            relax.transform.LegalizeOps(FORMULAS),
            relax.transform.AnnotateTIROpPattern(),
            relax.transform.FuseOps(),
            relax.transform.FuseTIR(),
            relax.transform.DeadCodeElimination(),
            tirx.transform.prim_func_pass(schedule, opt_level=0),
        ],
        name="ScheduleOthers",
    )
