"""The order of the passes. Importing this module registers them with Relax as "tvmseg"."""

from pathlib import Path

import tvm
from tvm import relax
from tvm.relax.backend.cpu_generic.pipeline import dataflow_lower_passes, finalize_passes

from tvmseg.call_options import PLAIN, CallOptions
from tvmseg.choices import Chooser, by_rule
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.passes.absorb_scales import absorb_scales
from tvmseg.compiler.passes.apply_choices import apply_choices
from tvmseg.compiler.passes.emit_kernels import emit_kernels
from tvmseg.compiler.passes.encode import encode
from tvmseg.compiler.passes.fold_constants import fold_constants
from tvmseg.compiler.passes.fold_symmetry import fold_symmetry
from tvmseg.compiler.passes.fuse_centring import fuse_centring
from tvmseg.compiler.passes.fuse_dense import fuse_dense
from tvmseg.compiler.passes.fuse_encodings import fuse_encodings
from tvmseg.compiler.passes.fuse_threshold import fuse_threshold
from tvmseg.compiler.passes.guard_input import guard_input
from tvmseg.compiler.passes.lift_linear_ops import lift_linear_ops
from tvmseg.compiler.passes.lower_encodings import lower_encodings
from tvmseg.compiler.passes.merge_transforms import merge_transforms
from tvmseg.compiler.passes.move_threshold import move_threshold
from tvmseg.compiler.passes.pack_weights import pack_weights
from tvmseg.compiler.passes.prune import prune
from tvmseg.compiler.passes.quantise import quantise
from tvmseg.compiler.passes.schedule_others import schedule_others
from tvmseg.compiler.passes.skip_columns import skip_columns
from tvmseg.compiler.passes.skip_zeros import skip_zeros
from tvmseg.compiler.passes.split_axes import split_axes
from tvmseg.compiler.passes.stack_items import stack_items
from tvmseg.compiler.passes.turn_bands import turn_bands
from tvmseg.compiler.tuning_log import model_key
from tvmseg.progress import note
from tvmseg.records.matching import Advice
from tvmseg.records.store import read_records
from tvmseg.target import Precision


def analysis_passes(precision: Precision = "f32") -> list[tvm.transform.Pass]:
    """Find the method in the graph and drop what its masks rule out, for any target."""
    return [
        relax.transform.DecomposeOpsForInference(),
        fold_constants(),
        lift_linear_ops(),
        move_threshold(),
        absorb_scales(precision),
        merge_transforms(),
        prune(),
        # What is left of a mask that keeps whole rows, or of a factor on the spectrum, is simpler.
        absorb_scales(precision),
        merge_transforms(),
    ]


def machine_passes(
    machine: Machine, *, guard: bool, options: CallOptions = PLAIN, choose: Chooser = by_rule
) -> list[tvm.transform.Pass]:
    """From there to scheduled kernels. With `guard`, functions also report input not finite."""
    return [
        *graph_passes(machine, guard, options, choose),
        apply_choices(machine, choose),
        *kernel_passes(machine, options),
    ]


def graph_passes(
    machine: Machine, guard: bool, options: CallOptions, choose: Chooser
) -> list[tvm.transform.Pass]:
    """Of the choices, these take only the order of the axes."""
    return [
        *([encode(options)] if options.is_encoded else []),
        # Do less work.
        fold_symmetry(),
        split_axes(machine, choose),
        turn_bands(),
        *([fuse_centring()] if machine.backend.has_vector_floats else []),
        fuse_dense(),
        skip_zeros(),
        *([stack_items(options.task_items)] if options.task_items > 1 else []),
        fuse_threshold(),
        *([fuse_encodings(machine)] if options.is_encoded else []),
        # The bound is made of floats, which HVX lacks.
        *([skip_columns()] if machine.backend.has_vector_floats else []),
        *([guard_input(options.byte_grid)] if guard else []),
        # Fit the constants to the machine.
        *([quantise(machine)] if machine.precision != "f32" else []),
    ]


def kernel_passes(machine: Machine, options: CallOptions) -> list[tvm.transform.Pass]:
    return [
        pack_weights(machine),
        *([lower_encodings()] if options.is_encoded else []),
        schedule_others(machine),
        emit_kernels(machine),
    ]


@relax.register_pipeline("tvmseg")
def pipeline(
    target: str | Path = "host", precision: str | None = None, records: str | Path | None = None
) -> tvm.transform.Pass:
    """Everything that `tvm.compile` needs to run a module on Relax's virtual machine."""
    machine, shelf = Machine.of(target, precision), read_records(records)

    def schedule(module: tvm.IRModule, _: tvm.transform.PassContext) -> tvm.IRModule:
        advice = Advice(shelf, machine.target, machine.precision, model_key(module, PLAIN))
        module = tvm.transform.Sequential(machine_passes(machine, guard=False, choose=advice))(
            module
        )
        if used := sum(use.source != "default" for use in advice.uses.values()):
            note(f"Tuning records apply to {used} of {len(advice.uses)} workloads.")
        return module

    return tvm.transform.Sequential(
        [
            *analysis_passes(machine.precision),
            tvm.transform.module_pass(schedule, opt_level=0, name="MachinePasses"),
            *dataflow_lower_passes(machine.tvm_target()),
            *finalize_passes(machine.tvm_target()),
        ],
        name="tvmseg",
    )


def tvm_target(target: str | Path = "host") -> tvm.target.Target:
    """The TVM target to build the pipeline's result for."""
    return Machine.of(target).tvm_target()
