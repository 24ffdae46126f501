"""Links libmodel.a into a program that needs nothing but a Linux kernel."""

import shutil
from pathlib import Path

from tvmseg.progress import working
from tvmseg.runtime.bundle import ARCHIVE, HEADER, Bundle
from tvmseg.runtime.c_source import write_entries
from tvmseg.toolchain import c_compiler, zig

PROGRAMS = Path(__file__).with_name("programs")


def link_program(name: str, bundle: Bundle, folder: Path) -> Path:
    """Build `programs/<name>.c` in `folder`."""
    target = bundle.manifest.target
    for each in (ARCHIVE, HEADER):
        (folder / each).write_bytes(bundle.read(each))
    for each in (f"{name}.c", "calling.h", "no_debug.ld"):
        shutil.copyfile(PROGRAMS / each, folder / each)
    sources = write_entries(bundle.interface, bundle.manifest, folder)
    with working(f"Linking for {target.architecture} (about a minute the first time)"):
        files = f"{name}.c", *sources, ARCHIVE, "-lm", "-o", name
        zig(*c_compiler(target), "-static", "-Wl,-T,no_debug.ld", *files, folder=folder)
    return folder / name
