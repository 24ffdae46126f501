"""Refuses a target file that LLVM would quietly misread, or abort on."""

import re

import tvm

from tvmseg.compiler.machine import Machine
from tvmseg.compiler.native_output import captured_warnings
from tvmseg.errors import TvmsegError

# LLVM only prints these, and carries on without the feature or with a generic processor.
COMPLAINTS = {
    "feature": re.compile(r"'([^']+)' is not a recognized feature"),
    "cpu": re.compile(r"-mcpu=([^` ]+)` is not valid"),
}


def check_target(machine: Machine) -> None:
    if problem := _problem(machine):
        raise TvmsegError(f"the target {machine.target.name} {problem}; see docs/targets.md")
    if machine.precision == "f16" and not machine.backend.has_vector_floats:
        raise TvmsegError(f"{machine.target.name} has no vectors of floats for f16; choose int8")


def _problem(machine: Machine) -> str | None:
    target, backend = machine.target, machine.backend
    if target.architecture not in backend.architectures:
        allowed = " or ".join(backend.architectures)
        return f"has {target.instruction_set}, so its triple must start with {allowed}"
    for start in backend.needed_features:
        if not any(feature.startswith(start) for feature in target.features):
            return f"has {target.instruction_set}, so it needs a feature that starts with {start}"
    with captured_warnings() as errors:
        tvm.target.codegen.llvm_get_cpu_features(machine.tvm_target())
        errors.seek(0)
        text = errors.read().decode(errors="replace")
    for kind, pattern in COMPLAINTS.items():
        if found := pattern.search(text):
            return (
                f"cannot be used, since LLVM has no {kind} {found[1]!r} for {target.architecture}"
            )
    return None
