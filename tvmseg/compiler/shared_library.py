"""Links model.so as the target's dynamic loader expects it."""

import shutil
import struct
from collections.abc import Sequence
from pathlib import Path

from tvmseg.compiler.loaders import loader_of
from tvmseg.runtime.bundle import LIBRARY
from tvmseg.runtime.manifest import Manifest
from tvmseg.toolchain import zig

PT_DYNAMIC, DT_FLAGS = 2, 30


def link_shared_library(objects: Sequence[str], manifest: Manifest, folder: Path) -> None:
    target, prefix, loader = manifest.target, manifest.prefix, loader_of(manifest.target)
    needed = loader.needed + loader.needed_for_threads * (manifest.threads > 1)
    if needed:
        _write_stand_ins(needed, objects[0], folder)
    (folder / "exports.map").write_text(f"{{ global: {prefix}_*; __tvm_ffi_*; local: *; }};")
    zig(
        *("ld.lld", "-shared", "-o", LIBRARY, *objects, *needed, *loader.link_flags),
        *("--version-script=exports.map", "--gc-sections", "--strip-debug"),
        # Without -Bsymbolic, a second bundle in one process could get the first one's kernels.
        *("-Bsymbolic", "-z", f"max-page-size={target.page_bytes}"),
        folder=folder,
    )
    if loader.extra_tag:
        _replace_flags(folder / LIBRARY, loader.extra_tag)


def _write_stand_ins(names: Sequence[str], any_object: str, folder: Path) -> None:
    """Libraries that export nothing: the linker records a dependency only on a file it is given."""
    (folder / "nothing.map").write_text("{ local: *; };")
    flags = "-shared", "--version-script=nothing.map", "--gc-sections"
    zig("ld.lld", *flags, any_object, "-o", "nothing.so", folder=folder)
    for name in names:
        shutil.copyfile(folder / "nothing.so", folder / name)


def _replace_flags(library: Path, entry: tuple[int, int]) -> None:
    """Overwrite DT_FLAGS in a 32-bit library. It only repeats -Bsymbolic, which is done with."""
    content = bytearray(library.read_bytes())
    table, count = struct.unpack_from("<28xI12xH", content)
    segments = struct.iter_unpack("<II8xI12x", content[table : table + 32 * count])
    start, size = next((start, size) for kind, start, size in segments if kind == PT_DYNAMIC)
    tags = [tag for tag, _ in struct.iter_unpack("<II", content[start : start + size])]
    struct.pack_into("<II", content, start + 8 * tags.index(DT_FLAGS), *entry)
    library.write_bytes(content)
