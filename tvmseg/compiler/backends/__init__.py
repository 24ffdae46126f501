"""What each instruction set offers the kernels: one file each, named as in the target files."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from tvmseg.errors import TvmsegError


@dataclass(frozen=True)
class Backend:
    architectures: tuple[str, ...]
    has_vector_floats: bool
    scalar_registers: int
    """How many vector registers hold the scalar factors of a tile's multiplies."""
    multiplies_in_flight: int
    """How many independent accumulators keep the multipliers busy."""
    mask_run: int
    """How many cells of a mask are best packed into bytes and stored at once."""
    needed_features: tuple[str, ...] = ()
    """How the names start of the LLVM features without which the intrinsics cannot compile."""
    widening_multiply_add: Callable[[str, str], tuple[str, int]] | None = None
    """From the vector's integer type and the sum's memory scope to a tensor intrinsic for
    int32 += int16 × vector, and its lanes. Without one, LLVM picks the instructions."""


def load_backend(instruction_set: str) -> Backend:
    known = [module.name for module in pkgutil.iter_modules(__path__)]
    if instruction_set not in known:
        raise TvmsegError(
            f"unknown instruction_set {instruction_set!r} in the target file; "
            f"choose one of {', '.join(known)}"
        )
    backend: Backend = importlib.import_module(f"{__name__}.{instruction_set}").BACKEND
    return backend
