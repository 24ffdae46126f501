"""What each system's dynamic loader expects of model.so and of the C in it."""

from dataclasses import dataclass

from tvmseg.runtime.bundle import LIBRARY
from tvmseg.target import Target


@dataclass(frozen=True)
class Loader:
    callers: tuple[str, ...] = ("tvm_module",)
    """The templates whose entry points it has, beside those of model.h."""
    needed: tuple[str, ...] = ()
    """The libraries in which it must be told to look for imports."""
    needed_for_threads: tuple[str, ...] = ()
    c_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    extra_tag: tuple[int, int] | None = None
    """An entry of the dynamic section that LLD cannot write."""


DT_HEXAGON_VER = 0x70000001

# musl's loader takes these names to mean its own library.
LINUX = Loader(
    callers=("tvm_module", "python_entry"),
    needed=("libm.so.6", "libc.so.6"),
    needed_for_threads=("libpthread.so.0",),  # Until glibc 2.34.
)

ANDROID = Loader(
    # Bionic does not search a library merely because the process has loaded it.
    needed=("libtvm_ffi.so", "libm.so", "libc.so"),
    # x18 points to the shadow call stack.
    c_flags=("-mcpu=baseline+reserve_x18",),
    link_flags=("-soname", LIBRARY),
)


def _dsp(target: Target) -> Loader:
    """The loader in Qualcomm's FastRPC shell, given what the Hexagon SDK's linker would give it."""
    return Loader(
        # The library is marked with its newest part's version.
        c_flags=(f"-mcpu={target.cpu}",),
        link_flags=(
            # It protects whole pages: one segment of code and constants, then one of data.
            *("--no-rosegment", "-z", "norelro", "-z", "separate-loadable-segments"),
            "--hash-style=sysv",
            # The shell exports its heap only as __wrap_malloc and __wrap_free.
            *("--wrap=malloc", "--wrap=free"),
        ),
        extra_tag=(DT_HEXAGON_VER, 3),
    )


def loader_of(target: Target) -> Loader:
    if target.architecture == "hexagon":
        return _dsp(target)
    return ANDROID if "android" in target.triple else LINUX
