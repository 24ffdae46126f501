"""Makes model.h, libmodel.a and model.so from the same object code."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from tvm_ffi import libinfo

from tvmseg.compiler.c_interface import write_c
from tvmseg.compiler.codegen import Code
from tvmseg.compiler.helpers import with_private_helpers
from tvmseg.compiler.loaders import loader_of
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.preparation.code import PreparationCode
from tvmseg.compiler.shared_library import link_shared_library
from tvmseg.runtime.bundle import ARCHIVE
from tvmseg.runtime.c_source import write_entries
from tvmseg.runtime.interface import Interface
from tvmseg.runtime.manifest import Manifest
from tvmseg.target import Target
from tvmseg.toolchain import c_compiler, zig


def link(
    code: Code,
    machine: Machine,
    manifest: Manifest,
    interface: Interface,
    folder: Path,
    more: Sequence[str] = (),
    preparation: PreparationCode | None = None,
) -> None:
    """Write the three files, among others, into `folder`. `more` names C files there, without
    their endings, which belong to the kernels."""
    (folder / "weights.bin").write_bytes(code.weights)
    modules = {folder / "kernels.o": code.module}
    if preparation:
        # In objects of their own, so that a program which calls none of them links none.
        modules[folder / "preparation.o"], more = preparation.module, [*more, "prepare"]
    digest = hashlib.sha256(code.weights + manifest.model_dump_json().encode())
    for path, module in modules.items():
        module.write_to_file(str(path), "o")
        digest.update(path.read_bytes())
    constants = preparation.constants if preparation else {}
    write_c(manifest, interface, machine, digest.hexdigest()[:8], constants, folder)

    sources = write_entries(interface, manifest, folder)
    callers = [*loader_of(machine.target).callers, *(Path(name).stem for name in sources)]
    for name in ("model", *more, *callers):
        compile_c(name, machine.target, folder)
    compile_c("helpers", machine.target, folder, "-fvisibility=hidden", "-ffunction-sections")
    helpers = (folder / "helpers.o").read_bytes()
    for path in modules:
        path.write_bytes(with_private_helpers(path.read_bytes(), helpers))
    objects = ["helpers.o", "model.o", *(f"{name}.o" for name in more), *(m.name for m in modules)]
    zig("ar", "rcsD", ARCHIVE, *objects, folder=folder)
    objects += [f"{name}.o" for name in callers]
    link_shared_library(objects, manifest, folder)


def compile_c(name: str, target: Target, folder: Path, *flags: str) -> None:
    zig(
        *(*c_compiler(target), *loader_of(target).c_flags, *flags),
        *("-fPIC", "-ffreestanding", "-fno-stack-protector", "-fno-unwind-tables"),
        *("-I", libinfo.find_include_path(), "-I", libinfo.find_dlpack_include_path()),
        *("-c", f"{name}.c", "-o", f"{name}.o"),
        folder=folder,
    )
