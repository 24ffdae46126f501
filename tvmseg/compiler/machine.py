"""A target at a chosen precision, as the kernels see it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import tvm

from tvmseg.choices import DEFAULT, Choices, Site
from tvmseg.compiler.backends import Backend, load_backend
from tvmseg.target import Precision, Target, load_target

LLVM_OPTIONS = (
    # The kernels unroll what should be. LLVM would unroll short sums too, then hoist their
    # operands out of the loop around them and spill them all.
    "-unroll-threshold-default:uint=0",
    "-unroll-threshold-aggressive:uint=0",
    # It would load a table's indices as a vector, only to extract each.
    "-slp-threshold:int=1000",
)


def pieces(extent: int, size: int) -> int:
    """How many pieces of `size` cover `extent`."""
    return -(-extent // size)


def round_up(value: int, multiple: int) -> int:
    return pieces(value, multiple) * multiple


def power_of_two_within(value: int) -> int:
    return 1 << (value.bit_length() - 1)


@dataclass(frozen=True)
class Machine:
    target: Target
    precision: Precision
    threads: int = 1
    """How many may share one kernel."""
    choices: Choices = DEFAULT
    """For the kernel at hand."""

    @staticmethod
    def of(target: str | Path | Target, precision: str | None = None) -> "Machine":
        target = load_target(target)
        return Machine(target, target.choose_precision(precision))

    def at(self, site: Site | None) -> "Machine":
        return replace(self, choices=site.choices) if site and site.choices.made else self

    @cached_property
    def backend(self) -> Backend:
        return load_backend(self.target.instruction_set)(self.tvm_target, self.target.vector_bytes)

    @property
    def fixed_point(self) -> bool:
        return self.precision == "int8"

    @property
    def registers(self) -> int:
        return self.choices.registers or self.target.vector_registers

    @property
    def word_lanes(self) -> int:
        """How many 32-bit integers fill a vector."""
        return self.target.vector_bytes // 4

    @property
    def float_lanes(self) -> int:
        return self.word_lanes if self.backend.has_vector_floats else 1

    @property
    def lanes(self) -> int:
        """How many columns a transform's multiply covers, at 32 bits each."""
        return self.word_lanes if self.fixed_point else self.float_lanes

    def tasks(self, work: int, least: int) -> int:
        """How many threads share a kernel, so that each gets at least `least` of its work."""
        return max(1, min(self.threads, work // least))

    def tvm_target(self) -> tvm.target.Target:
        target = self.target
        return tvm.target.Target(
            {"kind": "llvm", "mtriple": target.triple, "mcpu": target.cpu}
            | {"mattr": list(target.features)}
            | {"cl-opt": list(LLVM_OPTIONS)}
            | ({"mfloat-abi": "hard"} if target.triple.endswith("hf") else {})
        )
