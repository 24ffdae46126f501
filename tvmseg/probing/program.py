"""Builds probe.c. It needs no C library, so this takes a moment even the first time."""

import shutil
from pathlib import Path

from tvm_ffi import libinfo

from tvmseg import compiler
from tvmseg.compiler.instruction_sets import NEEDS
from tvmseg.probing.findings import REPORT_BYTES
from tvmseg.runtime.devices.protocol import READY
from tvmseg.target import load_target
from tvmseg.toolchain import c_compiler, zig

SOURCES = (
    Path(__file__).with_name("probe.c"),
    Path(compiler.__file__).with_name("templates") / "processor.h",
)


def build_probe(architecture: str, folder: Path) -> Path:
    """It asks for each flag just as a bundle does before its first call."""
    for source in SOURCES:
        shutil.copyfile(source, folder / source.name)
    flags = " ".join(f'ASK("{need.flag}", {need.is_present})' for need in NEEDS[architecture])
    (folder / "asked.h").write_text(
        f'#define ARCHITECTURE "{architecture}"\n#define REPORT_BYTES {REPORT_BYTES}\n'
        f'#define READY_LINE "{READY.decode()}\\n"\n#define FLAGS(ASK) {flags}\n'
    )
    zig(
        *c_compiler(load_target("x86" if architecture == "x86_64" else architecture)),
        *("-fPIC", "-ffreestanding", "-fno-stack-protector", "-fno-unwind-tables"),
        *("-I", libinfo.find_include_path(), "-I", libinfo.find_dlpack_include_path()),
        *("-fvisibility=hidden", "-c", "probe.c", "-o", "probe.o"),
        folder=folder,
    )
    name = f"tvmseg-probe-{architecture}.so"
    flags_for_any_page = "-z", "max-page-size=65536"
    zig(
        *("ld.lld", "-shared", "--no-undefined", "--entry=_start", *flags_for_any_page),
        *("probe.o", "-o", name),
        folder=folder,
    )
    return folder / name
