"""What each instruction set offers the kernels: one file each, named as in the target files."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from tvm import tirx

from tvmseg.errors import TvmsegError

Features = frozenset[str]


@dataclass(frozen=True)
class Dot:
    """The instruction that multiplies 8-bit weights: each int32 lane gains `group` products."""

    lanes: int
    group: int
    factor_type: str
    """int16; or int8, and then each input is multiplied as two digits."""
    multiply_add: Callable[[tirx.Expr, tirx.Expr, tirx.Expr], tirx.Expr]
    """From the sums, the weights, and one group of factors repeated in every lane."""


@dataclass(frozen=True)
class Backend:
    architectures: tuple[str, ...]
    has_vector_floats: bool
    multiplies_by_lane: bool
    """Whether a multiply takes its factor from any lane, so that one load brings several."""
    multiplies_in_flight: int
    """How many independent accumulators keep the multipliers busy."""
    mask_run: int
    """How many cells of a mask are best packed into bytes and stored at once."""
    dot: Callable[[Features, int], Dot]
    """For vectors of so many bytes."""
    fraction: Callable[[Features, tirx.Expr, tirx.Expr], tirx.Expr | None]
    """Multiplies integers by signed fractions of their own width, and rounds; None if no
    instruction has that shape."""
    add_fraction: Callable[[Features, tirx.Expr, tirx.Expr, tirx.Expr, int], tirx.Expr | None] = (
        lambda *_: None
    )
    """The same, times a sign and added to a sum, if one instruction does it."""
    needed_features: tuple[str, ...] = ()
    """How the names start of the LLVM features without which the intrinsics cannot compile."""


def load_backend(instruction_set: str) -> Backend:
    known = [module.name for module in pkgutil.iter_modules(__path__)]
    if instruction_set not in known:
        raise TvmsegError(
            f"unknown instruction_set {instruction_set!r} in the target file; "
            f"choose one of {', '.join(known)}"
        )
    backend: Backend = importlib.import_module(f"{__name__}.{instruction_set}").BACKEND
    return backend
