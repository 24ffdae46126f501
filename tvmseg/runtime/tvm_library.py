"""libtvm_ffi.so and its headers: what a C++ program needs to load model.so on a Linux board."""

import hashlib
import os
import shutil
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from filelock import FileLock

from tvmseg.errors import TvmsegError
from tvmseg.files import cache_folder, check_folder, move_files, staging_folder, whole_file, writing
from tvmseg.progress import note, working
from tvmseg.target import Target, load_target
from tvmseg.toolchain import zig

GLIBC = "2.28"
ZIG_TARGETS = {
    ("x86_64", "gnu"): f"x86_64-linux-gnu.{GLIBC}",
    ("aarch64", "gnu"): f"aarch64-linux-gnu.{GLIBC}",
    ("armv7", "gnueabihf"): f"arm-linux-gnueabihf.{GLIBC}",
}
LIBRARY = "lib/libtvm_ffi.so"
MARK = "tvmseg-runtime.txt"
"""Tells a reader what the folder holds, and a later run that it may replace those files."""

# The core and the module loader. One translation unit parses their long headers only once.
SOURCES = (
    *("backtrace", "container", "custom_allocator", "dtype", "error", "function", "init_once"),
    *("object", "tensor", "extra/env_c_api", "extra/env_context", "extra/module"),
    *("extra/library_module", "extra/library_module_dynamic_lib"),
)
UNIT = "".join(f'#include "src/ffi/{source}.cc"\n' for source in SOURCES) + (
    # TVM's modules expect the runtime to have loaded libm, and Zig links it only where it is used.
    "#include <math.h>\n[[gnu::used, gnu::retain]] static float (*const uses_libm)(float) = erff;\n"
)
FLAGS = (
    *("-mcpu=baseline", "-std=c++17", "-Os", "-s", "-DNDEBUG", "-fPIC", "-fvisibility=hidden"),
    *("-DTVM_FFI_USE_LIBBACKTRACE=0", "-Iinclude", "-shared", "-Wl,-soname,libtvm_ffi.so"),
    *("-Wl,--version-script=exports.map", "-Wl,-Bsymbolic"),
)
# The library has a private C++ runtime, and the program has its own: libstdc++ or libc++. They
# must share no type information, and an exception thrown by one cannot be caught by the other.
EXPORTS = "{ global: TVMFFI*; _ZN3tvm3ffi9ModuleObj*Function*; local: *; };"
# So the program's headers make its calls through the C ABI, which hands errors back as values.
CPP_CALL = "this->cpp_call ? reinterpret_cast<FCall>(this->cpp_call) : CppCallDedirectToSafeCall;"
C_CALL = "CppCallDedirectToSafeCall;  // Changed by tvmseg: no exception may leave the library."
MODULE_END = "#endif  // TVM_FFI_EXTRA_MODULE_H_"
C_LOADER = """\
// Added by tvmseg: load through the C ABI, since no exception may leave the library.
inline tvm::ffi::Module tvm::ffi::Module::LoadFromFile(const String& file_name) {
  return Function::GetGlobalRequired("ffi.ModuleLoadFromFile")(file_name).cast<Module>();
}

"""


@dataclass(frozen=True)
class TvmRuntime:
    folder: Path
    library: Path
    library_bytes: int
    ffi_version: str
    zig_target: str
    """What `zig c++ -target` takes to build a program for the same system."""


def tvm_runtime(target: str | Path = "host", out: str | Path | None = None) -> TvmRuntime:
    """Write TVM's FFI for the target's architecture into `out`, as `lib/` and `include/`."""
    processor = load_target(target)
    zig_target = _zig_target(processor)
    folder = Path(out or f"build/tvm-runtime-{processor.name}")
    check_folder(folder)
    # Importing tvm_ffi to find its files would import PyTorch too.
    wheel = metadata.distribution("apache-tvm-ffi")
    package = Path(str(wheel.locate_file("tvm_ffi")))
    with staging_folder(folder) as staging, writing(folder):
        _write_headers(package, staging / "include")
        _write_notices(wheel, zig_target, staging)
        files = [str(path.relative_to(staging)) for path in staging.rglob("*") if path.is_file()]
        # The mark goes first and the library last, so a killed run can be repeated.
        names = [MARK, *sorted(set(files) - {MARK}), LIBRARY]
        _check_clashes(names, folder)
        (staging / LIBRARY).parent.mkdir()
        shutil.copy(_cached_library(package, wheel.version, zig_target), staging / LIBRARY)
        _check_clashes(names, folder)  # Again, since a build takes a while.
        move_files(names, staging, folder)
    library = folder / LIBRARY
    return TvmRuntime(folder, library, library.stat().st_size, wheel.version, zig_target)


def _zig_target(target: Target) -> str:
    system = target.architecture, target.triple.rpartition("-")[2]
    if system not in ZIG_TARGETS:
        raise TvmsegError(
            "TVM's runtime is built only for x86-64, AArch64 and ARMv7 Linux with glibc, and "
            f"{target.name} is {target.triple}; link the bundle's libmodel.a, which needs none"
        )
    return ZIG_TARGETS[system]


def _check_clashes(names: list[str], folder: Path) -> None:
    clashes = [name for name in names if os.path.lexists(folder / name)]
    if clashes and not (folder / MARK).is_file():
        raise TvmsegError(
            f"{folder / clashes[0]} was not written by tvmseg; move it, or choose another folder"
        )


def _write_headers(package: Path, include: Path) -> None:
    for name in ("tvm", "dlpack"):
        _copy_files(package / "include" / name, include / name)
    for name, old, new in (
        ("function.h", CPP_CALL, C_CALL),
        ("extra/module.h", MODULE_END, C_LOADER + MODULE_END),
    ):
        header = include / "tvm/ffi" / name
        header.write_bytes(header.read_bytes().replace(old.encode(), new.encode()))


def _write_notices(wheel: metadata.Distribution, zig_target: str, folder: Path) -> None:
    licences = folder / "licenses/tvm-ffi"
    licences.mkdir(parents=True)
    for file in wheel.files or ():
        if file.parent.name == "licenses":
            (licences / file.name).write_bytes(file.read_binary())
    (folder / MARK).write_text(
        f"Apache TVM FFI {wheel.version}, built by tvmseg for {zig_target}.\n"
        "Compile against include/: its function.h and extra/module.h are changed, so that\n"
        "the library's errors can be caught whichever C++ library the program uses.\n"
    )


def _copy_files(source: Path, destination: Path) -> None:
    """Contents alone: an installation may be read-only, and its copy must not be."""
    for path in filter(Path.is_file, source.rglob("*")):
        copy = destination / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def _cached_library(package: Path, version: str, zig_target: str) -> Path:
    recipe = repr((UNIT, FLAGS, EXPORTS, metadata.version("ziglang")))
    digest = hashlib.sha256(recipe.encode()).hexdigest()[:12]
    library = cache_folder("tvm-runtime") / f"{version}-{zig_target}-{digest}.so"
    lock = FileLock(library.with_suffix(".lock"))
    with working(f"Preparing TVM's FFI for {zig_target}"), writing(library), lock:
        if not library.is_file():
            note(f"Building TVM's FFI for {zig_target}, in a minute or two; it will be cached.")
            _build(package, zig_target, library)
    return library


def _build(package: Path, zig_target: str, library: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="tvmseg-") as name, whole_file(library) as result:
        folder = Path(name)
        for part in ("include", "src"):
            _copy_files(package / part, folder / part)
        (folder / "all.cc").write_text(UNIT)
        (folder / "exports.map").write_text(EXPORTS)
        zig("c++", "-target", zig_target, *FLAGS, "all.cc", "-o", "ffi.so", folder=folder)
        shutil.copy(folder / "ffi.so", result)
