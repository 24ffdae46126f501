"""From a model's preprocessing to machine code, and what C must know of it."""

from dataclasses import dataclass

import tvm
from tvm import tirx

from tvmseg.compiler.codegen import machine_code
from tvmseg.compiler.lowering import lower_kernel
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.preparation.occupancy import grid_kernel
from tvmseg.compiler.preparation.tensors import normalise_kernel, resize_kernel
from tvmseg.encodings import BYTE_GRIDS, InputEncoding
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import Preprocessing


@dataclass(frozen=True)
class PreparationCode:
    module: tvm.runtime.Module
    constants: dict[str, object]
    """The macros of model.h. `templates/prepare.c` defines the functions that these announce."""


def preparation_code(
    preprocessing: Preprocessing, encoding: InputEncoding, machine: Machine, prefix: str
) -> PreparationCode | None:
    """None if the model takes tensors as they are."""
    shape, byte_grid = preprocessing.shape, BYTE_GRIDS.get(encoding)
    functions: dict[str, tirx.PrimFunc] = {}
    constants: dict[str, object] = {}

    def add(name: str, kernel: tirx.PrimFunc) -> int:
        lowered = lower_kernel(name, kernel, [False] * len(kernel.params), machine)
        symbol = f"{prefix}_{name}_kernel"
        functions[symbol] = lowered.function.with_attr("global_symbol", symbol)
        return lowered.local_bytes

    if (cell_size := preprocessing.cell_size) is not None:
        workspace = add("grid", grid_kernel(shape, cell_size, byte_grid, machine))
        constants |= {"GRID_ROWS": shape[0], "GRID_COLUMNS": shape[1]}
        constants |= {"GRID_CELL_METRES": f"{cell_size:.9e}f", "GRID_WORKSPACE_BYTES": workspace}
        constants |= {"GRID_TYPE": f"{byte_grid.dtype}_t" if byte_grid else "float"}
    if preprocessing.resize:
        add("resize", resize_kernel(len(shape), machine))
        constants |= {"RESIZE_RANK": len(shape), "RESIZE_SHAPE": f"{{{str([*shape])[1:-1]}}}"}
    if preprocessing.normalise:
        if byte_grid:
            raise TvmsegError(
                f"the model takes normalised values, which {encoding} bytes cannot hold; "
                "leave the input's encoding out"
            )
        add("normalise", normalise_kernel(preprocessing.cells, machine))
        constants |= {"NORMALISED_ELEMENTS": preprocessing.cells}
    return PreparationCode(machine_code(functions, machine), constants) if functions else None
