"""What each kernel does in one call, from the build log and the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

from tvmseg.runtime.build_log import KernelCost, Operands


@dataclass(frozen=True)
class Work:
    name: str
    operands: Operands
    multiplies: int
    bytes: int
    """Its input, constants and output, each moved once."""

    @property
    def function(self) -> str:
        return f"tvmseg_{self.name}"


def kernel_work(kernels: Sequence[KernelCost], batch: int, active: Sequence[float]) -> list[Work]:
    """`active` is the share of its units that each ReLU leaves above zero, if that is known."""
    sparse = [number for number, kernel in enumerate(kernels) if "sparse" in kernel.name]
    shares = dict(zip(sparse, active, strict=True)) if len(sparse) == len(active) else {}
    totals: dict[str, Work] = {}
    for number, kernel in enumerate(kernels):
        share = shares.get(number, 1)
        # Among them, a batch's samples need nearly every weight.
        constants = kernel.constant_bytes * (share if batch == 1 else 1)
        # Layers of one shape are one function, whose calls cannot be told apart.
        before = totals.get(kernel.name, Work(kernel.name, kernel.operands, 0, 0))
        totals[kernel.name] = Work(
            kernel.name,
            kernel.operands,
            before.multiplies + round(batch * share * kernel.multiplies),
            before.bytes + round(constants + batch * (kernel.input_bytes + kernel.output_bytes)),
        )
    return [*totals.values()]
