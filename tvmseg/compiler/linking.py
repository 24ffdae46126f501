"""Makes model.h, libmodel.a and model.so from the same object code."""

import hashlib
from pathlib import Path

from tvm_ffi import libinfo

from tvmseg.compiler.c_interface import write_c
from tvmseg.compiler.codegen import Code
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.shared_library import link_shared_library
from tvmseg.runtime.bundle import ARCHIVE
from tvmseg.runtime.interface import Interface
from tvmseg.runtime.manifest import Manifest
from tvmseg.toolchain import c_compiler, zig


def link(
    code: Code, machine: Machine, manifest: Manifest, interface: Interface, folder: Path
) -> None:
    """Write the three files, among others, into `folder`."""
    (folder / "weights.bin").write_bytes(code.weights)
    code.module.write_to_file(str(folder / "kernels.o"), "o")
    digest = hashlib.sha256(code.weights)
    digest.update((folder / "kernels.o").read_bytes() + manifest.model_dump_json().encode())
    write_c(manifest, interface, machine, digest.hexdigest()[:8], folder)

    flags = "-fPIC", "-ffreestanding", "-fno-stack-protector", "-fno-unwind-tables"
    headers = "-I", libinfo.find_include_path(), "-I", libinfo.find_dlpack_include_path()
    for name in ("model", "tvm_module"):
        files = "-c", f"{name}.c", "-o", f"{name}.o"
        zig(*c_compiler(machine.target), *flags, *headers, *files, folder=folder)
    objects = ["model.o", "kernels.o"]
    zig("ar", "rcsD", ARCHIVE, *objects, folder=folder)
    link_shared_library([*objects, "tvm_module.o"], machine.target, folder)
