"""Zig, from pip: the one compiler driver, linker and archiver for every target."""

import os
import subprocess
import sys
from pathlib import Path

from tvmseg.errors import TvmsegError, first_line
from tvmseg.files import cache_folder
from tvmseg.target import Target

PLAINEST = {
    # The first Raspberry Pi's core, so that even it gets a message and not a trap.
    "armv7": ("arm-linux-musleabihf", "arm1176jzf_s"),
    "hexagon": ("hexagon-linux-musl", "hexagonv66"),
}


def zig(*arguments: str, folder: Path) -> None:
    """Run a Zig tool in `folder`. Arguments name files within it, so no user's path is parsed."""
    cache = os.environ.get("ZIG_GLOBAL_CACHE_DIR") or str(cache_folder("zig"))
    done = subprocess.run(
        [sys.executable, "-m", "ziglang", *arguments],
        cwd=folder,
        env=os.environ | {"ZIG_GLOBAL_CACHE_DIR": cache, "ZIG_LOCAL_CACHE_DIR": ".zig"},
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line] or [done.stderr]
        raise TvmsegError(
            f"`zig {arguments[0]}` failed ({first_line(errors[0])}); "
            "check the target file and the free disk space"
        )


def c_compiler(target: Target) -> list[str]:
    """Zig's arguments for C on the plainest processor of the target's kind.

    Zig builds its C library once for each such choice, which takes about a minute.
    """
    triple, cpu = PLAINEST.get(
        target.architecture, (f"{target.architecture}-linux-musl", "baseline")
    )
    return ["cc", "-target", triple, f"-mcpu={cpu}", "-O2", "-g0"]
