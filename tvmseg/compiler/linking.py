"""Makes model.h, libmodel.a and model.so from the same object code."""

from math import prod
from pathlib import Path
from string import Template

import numpy as np
import tvm
from tvm.script.ir_builder import IRBuilder
from tvm.tirx.script import builder as T

from tvmseg.compiler.codegen import Code
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.memory import ALIGNMENT
from tvmseg.runtime.manifest import NOT_FINITE, TensorSpec
from tvmseg.toolchain import c_compiler, zig

TEMPLATES = Path(__file__).parent / "templates"
C_TYPES = {"bool": "uint8_t", "float16": "uint16_t", "float32": "float", "float64": "double"}


def link(
    code: Code, machine: Machine, source: TensorSpec, results: dict[str, TensorSpec], folder: Path
) -> None:
    """Write the three files, among others, into `folder`. `results` is keyed by entry point."""
    _write_c(code, source, results, folder)
    (folder / "weights.bin").write_bytes(code.weights)
    code.module.write_to_file(str(folder / "kernels.o"), "o")
    wrappers = {name: _tvm_entry(name, source, result) for name, result in results.items()}
    tvm.tirx.build(tvm.IRModule(wrappers), machine.tvm_target()).write_to_file(
        str(folder / "tvm.o"), "o"
    )
    for name in ("model", "allocating"):
        flags = "-fPIC", "-ffreestanding", "-fno-stack-protector", "-fno-unwind-tables"
        zig(
            *c_compiler(machine.target), *flags, "-c", f"{name}.c", "-o", f"{name}.o", folder=folder
        )
    zig("ar", "rcsD", "libmodel.a", "model.o", "kernels.o", folder=folder)
    zig(
        *("ld.lld", "-shared", "-o", "model.so", "model.o", "kernels.o", "allocating.o", "tvm.o"),
        # Without -Bsymbolic, a second bundle in one process could get the first one's kernels.
        *("-Bsymbolic", "--strip-debug", "-z", f"max-page-size={machine.target.page_bytes}"),
        folder=folder,
    )


def _write_c(code: Code, source: TensorSpec, results: dict[str, TensorSpec], folder: Path) -> None:
    constants: dict[str, object] = {}
    for name, spec in {"input": source, **results}.items():
        name = "OUTPUT" if name == "run" else name.upper()
        constants[f"{name}_SHAPE"] = f"{{{', '.join(map(str, spec.shape or (1,)))}}}"
        constants[f"{name}_ELEMENTS"] = prod(spec.shape)
        constants[f"{name}_BYTES"] = spec.bytes
    constants |= {"WORKSPACE_BYTES": code.workspace_bytes, "WORKSPACE_ALIGNMENT": ALIGNMENT}
    types = {name: C_TYPES.get(spec.dtype, f"{spec.dtype}_t") for name, spec in results.items()}
    fields = {
        "alignment": ALIGNMENT,
        "constants": "\n".join(f"#define TVMSEG_{key} {value}" for key, value in constants.items()),
        "declarations": "\n".join(
            f"int tvmseg_{name}(const float *input, {c_type} *output, void *workspace);"
            for name, c_type in types.items()
        ),
        "entries": "\n".join(f"ENTRY(tvmseg_{name}, {c_type})" for name, c_type in types.items()),
    }
    for name in ("model.h", "model.c", "allocating.c"):
        (folder / name).write_text(Template((TEMPLATES / name).read_text()).substitute(fields))


def _tvm_entry(name: str, source: TensorSpec, result: TensorSpec) -> tvm.tirx.PrimFunc:
    """TVM adds the checks of each argument's type, shape and strides."""
    with IRBuilder() as builder, T.prim_func(s_tir=True):
        T.func_attr({"global_symbol": name})
        tensors = [
            T.arg(label, T.buffer(spec.shape, spec.dtype, align=np.dtype(spec.dtype).itemsize))
            for label, spec in (("input", source), ("output", result))
        ]
        pointers = [tensor.data for tensor in tensors]
        status = T.Bind(T.call_extern("int32", f"tvmseg_{name}_allocating", *pointers))
        with T.Assert(status >= 0, "no memory for the workspace", "MemoryError"):
            pass
        with T.Assert(status == 0, NOT_FINITE, "ValueError"):
            pass
    return builder.get()
